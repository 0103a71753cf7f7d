"""The `photo` model: any photograph and any noun phrase, on pretrained networks."""
