"""English to programs.

`interface.py` is what every question parser does. The paper's program generator, with its two
parsers and its loss, is one way to do it; the weak labeller in `labelling/` is the other.
"""
