"""GQA (Hudson and Manning 2019).

`official.py` reads its question files, `programs.py` translates their programs, and `prepare.py`
writes both as JSON Lines.
"""
