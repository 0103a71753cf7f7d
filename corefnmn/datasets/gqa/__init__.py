"""GQA (Hudson and Manning 2019)."""
