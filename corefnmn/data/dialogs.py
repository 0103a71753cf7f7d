"""Dialogs and lone questions, as data sets give them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from nmn_lang.backend.table import Argument, Table, tabulate
from nmn_lang.lowering import lower
from nmn_lang.printers import infix
from nmn_lang.program import Program
from nmn_lang.tree import Caption, Expression, Name, Node, Statement, pop_inputs, postorder

_infix = lru_cache(maxsize=4096)(infix)


class Wording(NamedTuple):
    """A question or a caption without an image, to teach the generator."""

    text: str
    program: Node | None  # None if no program means it
    is_caption: bool = False
    has_pool: bool = False


@dataclass(frozen=True)
class Example:
    """One dialog. The other fields have one item for each round, or none."""

    statements: tuple[Statement, ...]
    answers: tuple[str, ...] = ()  # as later rounds are to hear them
    questions: tuple[str, ...] = ()  # with these, every statement is a round
    unscored: frozenset[int] = frozenset()  # rounds, from 0, that have no one true answer
    types: tuple[str, ...] = ()
    distances: tuple[int | None, ...] = ()  # rounds back to the referent

    @cached_property
    def table(self) -> Table:
        return tabulate(lower(Program(self.statements)))

    @cached_property
    def open_table(self) -> tuple[Table, list[tuple[int, int]]]:
        """The table with its texts left open, and the round and token that each belongs to."""
        table = tabulate(lower(Program(map(_numbered, self.statements, range(len(self.answers))))))
        numbered = [a.text for a in table.arguments if a.signature.reads_text]
        arguments = tuple(_opened(a.signature) for a in table.arguments)
        return replace(table, arguments=arguments), [_seat(text or "") for text in numbered]

    def without_refer(self) -> "Example":
        """For a plain NMN, which looks in the image for whatever is spoken of."""
        return replace(self, statements=tuple(map(without_refer, self.statements)))


def records(image: int, dialogs: Sequence[Example]) -> Iterator[dict[str, object]]:
    """What reports say of each round about an image."""
    for index, d in enumerate(dialogs):
        rounds = zip(d.types, d.questions, d.statements, d.distances, d.answers, strict=True)
        for number, (kind, question, program, distance, answer) in enumerate(rounds, 1):
            yield {
                "image": image,
                "dialog": index,
                "round": number,
                "type": kind,
                "question": question,
                "program": _infix(program),
                "distance": distance,
                "answer": answer,
            }


def rewritten(root: Node, change: Callable[[int, Node], tuple[str, str | None]]) -> Node:
    """The same tree, with the module and text that `change` gives for each RPN token."""
    stack: list[Expression] = []
    for place, node in enumerate(postorder(root)):
        if isinstance(node, Name):
            stack.append(node)
            continue
        module, text = change(place, node)
        stack.append(Node(module, pop_inputs(stack, len(node.inputs)), text))
    assert isinstance(stack[0], Node)
    return stack[0]


@lru_cache(maxsize=65536)
def without_refer(statement: Statement) -> Statement:
    if isinstance(statement, Caption):
        return statement
    assert isinstance(statement, Node)
    return rewritten(
        statement, lambda _, n: ("Find" if n.module == "Refer" else n.module, n.argument)
    )


@lru_cache(maxsize=65536)
def _numbered(root: Node, round_: int) -> Node:
    """Each text replaced by where it stands, so that no two calls are merged."""
    return rewritten(
        root, lambda place, n: (n.module, f"{round_} {place}" if n.signature.reads_text else None)
    )


@lru_cache(maxsize=4096)
def _seat(text: str) -> tuple[int, int]:
    round_, place = text.split()
    return int(round_), int(place)


_opened = lru_cache(maxsize=None)(lambda signature: Argument(signature, None))
