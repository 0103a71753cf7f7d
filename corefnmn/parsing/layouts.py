"""Layouts: the generator's programs, whose texts are still word attention and not yet words."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from corefnmn.parsing.prompts import Start
from nmn_lang.backend.pieces import piece
from nmn_lang.backend.table import Table, shared_argument
from nmn_lang.signatures import Signature
from nmn_lang.syntax.tree import Caption, Expression, Node, pop_inputs, rewritten


def layout_of(modules: Sequence[Signature], start: Start) -> Node | None:
    """The tree of RPN tokens, if they are one well-typed statement that can stand at `start`."""
    stack: list[Expression] = []
    for place, module in enumerate(modules, 1):
        wanted = start.goal if place == len(modules) else "attention"
        if module.arity > len(stack) or module.output != wanted:
            return None
        if module.reads_pool and start is not Start.LATER_ROUND:
            return None
        stack.append(Node(module.name, pop_inputs(stack, module.arity)))
    return stack[0] if len(stack) == 1 and isinstance(stack[0], Node) else None


@lru_cache(maxsize=16384)
def open_piece(root: Node, is_caption: bool = False) -> tuple[Table, tuple[int, ...]]:
    """A statement's table with its texts left open, and the token that each belongs to."""
    # Each text is replaced by where it stands, so that no two calls are merged.
    marked = rewritten(root, lambda i, n: (n.module, str(i) if n.signature.reads_text else None))
    table = piece(Caption(marked) if is_caption else marked)
    arguments = tuple(shared_argument(signature, None) for signature, _ in table.arguments)
    return replace(table, arguments=arguments), tuple(int(t) for _, t in table.arguments if t)
