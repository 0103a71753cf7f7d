"""One function per built-in module, to write trees in Python as one writes them in infix."""

# ruff: noqa: N802

from nmn_lang.errors import NmnError
from nmn_lang.signatures import MAX_NUMBER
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
    """Everything but the attention `a`, or the opposite of the truth `a`."""
    return Node("Not", (a,))


def And(a: Expression, b: Expression) -> Node:
    """What is in both attentions, or whether both truths hold."""
    return Node("And", (a, b))


def Or(a: Expression, b: Expression) -> Node:
    """What is in either attention, or whether either truth holds."""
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


def Scene() -> Node:
    """Everything in the image."""
    return Node("Scene")


def Filter(text: str | None, a: Expression) -> Node:
    """Those of `a` that `text` names. Unlike a Find, it adds nothing to the pool."""
    return Node("Filter", (a,), text)


def Same(text: str | None, a: Expression) -> Node:
    """What is outside `a`, and shares its attribute `text` with something in `a`."""
    return Node("Same", (a,), text)


def Most(text: str | None, a: Expression) -> Node:
    """Those of `a` furthest left, right, top or bottom, or most large or small."""
    return Node("Most", (a,), text)


def Number(value: int) -> Node:
    """A whole number. The comparisons take a plain `int` too."""
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= MAX_NUMBER:
        raise NmnError(f"a number in a program is a whole one, from 0 to {MAX_NUMBER:,}")
    return Node(str(value))


def Equal(x: Expression | int, y: Expression | int) -> Node:
    """Whether two truths, two numbers or two attributes are the same."""
    return _comparison("==", x, y)


def Greater(x: Expression | int, y: Expression | int) -> Node:
    """Whether the number `x` is larger than `y`."""
    return _comparison(">", x, y)


def Less(x: Expression | int, y: Expression | int) -> Node:
    """Whether the number `x` is smaller than `y`."""
    return _comparison("<", x, y)


def _comparison(operator: str, *operands: Expression | int) -> Node:
    return Node(operator, tuple(Number(x) if isinstance(x, int) else x for x in operands))
