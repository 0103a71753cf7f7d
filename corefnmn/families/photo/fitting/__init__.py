"""Trains every learned part of the photo model from public files. See docs/photo.md."""
