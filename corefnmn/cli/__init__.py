"""The `nmn` command line. A command parses its options, calls the library and prints.

`app.py` lists the commands. Each imports heavy libraries only when it runs.
"""
