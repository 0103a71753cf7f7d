"""Data of one's own, as JSON Lines. docs/own-data.md gives the format."""
