"""Module libraries: the networks behind the modules of the language."""
