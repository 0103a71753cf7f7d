"""A whole family in one folder, to show that it needs no more. It counts an image's stripes."""
