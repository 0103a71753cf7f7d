"""Converts a round to and from its RPN tokens, as a program generator writes them."""

from collections.abc import Iterable

from nmn_lang.compiler.checker import diagnose
from nmn_lang.errors import NmnError, Source, raise_errors
from nmn_lang.syntax.parser import read
from nmn_lang.syntax.printers import rpn_tokens
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Expression, Name, Node


def from_tokens(tokens: Iterable[str]) -> Expression:
    """The tree of a round's RPN tokens, in any spelling. Raises `NmnError` if it is ill-typed."""
    reading = read(Source(tokens if isinstance(tokens, str) else " ".join(tokens), "<tokens>"))
    raise_errors(diagnose(reading.statements, need_pool=False))
    tree, *more = reading.statements
    if more or reading.comments or not isinstance(tree, Node):
        raise NmnError("the tokens must spell one expression")
    return tree


def to_tokens(round_: Expression | Program) -> list[str]:
    """The RPN tokens of a tree, or of a program of one, such as `["Find[red]", "Count"]`."""
    tree, *more = (round_.statements or (None,)) if isinstance(round_, Program) else (round_,)
    if more or not isinstance(tree, Node | Name):
        raise NmnError("to_tokens takes one round: a tree, or a program of just that")
    return rpn_tokens(tree)
