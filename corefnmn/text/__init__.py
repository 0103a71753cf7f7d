"""What a model makes of text. Nothing here needs torch."""
