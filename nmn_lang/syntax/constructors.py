"""One function per built-in module, to write trees in Python as one writes them in infix."""

# ruff: noqa: N802

from nmn_lang.syntax.tree import Expression, Node


def Find(text: str | None = None) -> Node:
    """The things that `text` names."""
    return Node("Find", (), text)


def Refer(text: str | None = None) -> Node:
    """What an earlier round spoke of."""
    return Node("Refer", (), text)


def Relocate(text: str | None, a: Expression) -> Node:
    """What stands in the relation `text` to `a`."""
    return Node("Relocate", (a,), text)


def Exclude(text: str | None, a: Expression) -> Node:
    """What `text` names, less `a`."""
    return Node("Exclude", (a,), text)


def Not(a: Expression) -> Node:
    """Everything but `a`."""
    return Node("Not", (a,))


def And(a: Expression, b: Expression) -> Node:
    """What is in both `a` and `b`."""
    return Node("And", (a, b))


def Or(a: Expression, b: Expression) -> Node:
    """What is in `a` or in `b`."""
    return Node("Or", (a, b))


def Exist(a: Expression, *, text: str | None = None) -> Node:
    """Whether `a` holds anything."""
    return Node("Exist", (a,), text)


def Count(a: Expression, *, text: str | None = None) -> Node:
    """How many things `a` holds."""
    return Node("Count", (a,), text)


def Describe(text: str | None, a: Expression) -> Node:
    """The attribute `text` of `a`."""
    return Node("Describe", (a,), text)
