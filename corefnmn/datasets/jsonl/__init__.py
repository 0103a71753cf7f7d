"""A user's own data set, in a JSON Lines file. docs/formats.md gives the format.

`records.py` reads the file, `split.py` serves it as a `Split`, and `words.py` derives its
vocabulary.
"""
