"""The table of one statement by itself. Statements that differ only in words share a lowering."""

from dataclasses import dataclass, field
from functools import lru_cache

from nmn_lang.backend.table import Table, shared_argument, tabulate
from nmn_lang.compiler.lowering import lower
from nmn_lang.errors import NmnError, shortened
from nmn_lang.signatures import Signature
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Caption, Node, Statement, is_context, postorder, value_of

_KEPT = 65536


@dataclass(frozen=True, slots=True)
class _Shape:
    """A layout that also says which of its texts are equal, since those steps are merged."""

    tokens: tuple[
        Signature | int, ...
    ]  # in RPN, each module and then the place of its text in `texts`
    texts: list[str | None] = field(compare=False)
    statement: Statement = field(compare=False)


@lru_cache(maxsize=_KEPT)
def piece(statement: Statement) -> Table:
    """Of a round or a caption, for `join.link`. The last module's type tells the two apart."""
    if not (is_context(statement) or isinstance(statement, Caption)):
        raise NmnError(f"{shortened(infix(statement))} is neither a round nor a caption")
    places: dict[str | None, int] = {None: 0}
    tokens: list[Signature | int] = []
    for node in postorder(value_of(statement)):
        if not isinstance(node, Node):
            raise NmnError(f"the name {node.name} has no meaning in a statement by itself")
        tokens += node.signature, places.setdefault(node.argument, len(places))
    texts = list(places)
    t, used = _tabulated(_Shape(tuple(tokens), texts, statement))
    arguments = tuple([shared_argument(signature, texts[place]) for signature, place in used])
    return Table(arguments, t.steps, t.inputs, t.entries, t.mentions, t.rounds)


@lru_cache(maxsize=_KEPT)
def _tabulated(shape: _Shape) -> tuple[Table, list[tuple[Signature, int]]]:
    """The table of the first statement with this shape, and where its arguments' texts stand."""
    table = tabulate(lower(Program([shape.statement])))
    return table, [(signature, shape.texts.index(text)) for signature, text in table.arguments]
