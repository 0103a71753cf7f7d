"""One function per built-in module, to write trees in Python as one writes them in infix."""

# ruff: noqa: N802

from nmn_lang.syntax.tree import Expression, Node


def Find(text: str | None = None) -> Node:
    return Node("Find", (), text)


def Refer(text: str | None = None) -> Node:
    return Node("Refer", (), text)


def Relocate(text: str | None, a: Expression) -> Node:
    return Node("Relocate", (a,), text)


def Exclude(text: str | None, a: Expression) -> Node:
    return Node("Exclude", (a,), text)


def Not(a: Expression) -> Node:
    return Node("Not", (a,))


def And(a: Expression, b: Expression) -> Node:
    return Node("And", (a, b))


def Or(a: Expression, b: Expression) -> Node:
    return Node("Or", (a, b))


def Exist(a: Expression, *, text: str | None = None) -> Node:
    return Node("Exist", (a,), text)


def Count(a: Expression, *, text: str | None = None) -> Node:
    return Node("Count", (a,), text)


def Describe(text: str | None, a: Expression) -> Node:
    return Node("Describe", (a,), text)
