"""What splits are called."""

from nmn_lang.errors import NmnError

SPLITS = ("train", "valid", "test")


def split_named(name: str) -> str:
    """Check a split's name, and return it with `val` spelled `valid`."""
    if name not in (*SPLITS, "val"):
        raise NmnError(f"unknown split '{name}'", hint=f"the splits are {', '.join(SPLITS)}")
    return "valid" if name == "val" else name
