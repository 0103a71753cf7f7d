"""The weak labeller: rules that write a program for each caption and question of a dialog.

Its programs supervise the program generator (section 4.2 of the paper). A text passes through
`tagging` (spaCy's tags), `phrases` (noun phrases), `discourse` (coreference) and `layouts` (the
program). `conversation` does this for one dialog, and `labeller` is the entry.
"""
