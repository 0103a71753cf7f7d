"""A checked program to its DAG: Exclude rewritten, equal steps merged, the pool worked out.

The DAG is a few flat lists, which is all that the backend needs. `graph.py` turns the same lists
into a networkx graph. Lowering more statements only ever appends, so step numbers are stable as a
dialog grows.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from nmn_lang.program import Program
from nmn_lang.signatures import Signature, lookup
from nmn_lang.tree import Caption, Expression, Let, Name, is_context, pop_inputs, postorder


class Step(NamedTuple):
    """One call of a module. Its inputs are earlier steps."""

    signature: Signature
    text: str | None
    inputs: tuple[int, ...]
    round: int  # the round that it first serves; a let or a peek counts with the next round
    pool: int  # how many of the pool's entries it reads: 0 for all but Refer

    @property
    def module(self) -> str:
        return self.signature.name


class Entry(NamedTuple):
    """One map in the pool: a Find from its first mention, or a round's subject."""

    round: int
    step: int
    is_subject: bool
    mentions: tuple[int, ...]  # the steps whose text makes up the key, as the round writes them


class Turn(NamedTuple):
    """A statement that shows something: any but a `let`."""

    kind: Literal["caption", "round", "peek"]
    round: int
    step: int
    statement: int  # its place in the program


@dataclass(frozen=True)
class Dag:
    steps: tuple[Step, ...]
    pool: tuple[Entry, ...]
    turns: tuple[Turn, ...]
    names: tuple[tuple[str, int], ...]  # each let's name and step

    def steps_of(self, turn: Turn) -> list[int]:
        """Every step that a turn uses, inputs first, those shared with earlier turns too."""
        return _reached(self.steps, turn.step)


def lower(program: Program) -> Dag:
    """The DAG of a program that the checker has accepted."""
    builder = _Builder(0 if any(isinstance(s, Caption) for s in program.statements) else 1)
    turns = []
    for index, statement in enumerate(program.statements):
        if isinstance(statement, Let):
            builder.names[statement.name] = builder.add(statement.value)
        elif isinstance(statement, Caption):
            root = builder.add(statement.value)
            turns.append(Turn("caption", 0, root, index))
            builder.end_round(root, subject=root)
        elif is_context(statement):
            root = builder.add(statement)
            turns.append(Turn("round", builder.round, root, index))
            builder.end_round(root, subject=builder.steps[root].inputs[0])
        else:
            turns.append(Turn("peek", builder.round, builder.add(statement), index))
    return Dag(
        tuple(builder.steps), tuple(builder.pool), tuple(turns), tuple(builder.names.items())
    )


def _reached(steps: tuple[Step, ...] | list[Step], root: int) -> list[int]:
    seen, waiting = {root}, [root]
    while waiting:
        for step in steps[waiting.pop()].inputs:
            if step not in seen:
                seen.add(step)
                waiting.append(step)
    return sorted(seen)


def _built_in(name: str) -> Signature:
    signature = lookup(name)
    assert signature is not None
    return signature


_FIND, _NOT, _AND = map(_built_in, ("Find", "Not", "And"))


class _Builder:
    def __init__(self, first_round: int) -> None:
        self.steps: list[Step] = []
        self.pool: list[Entry] = []
        self.names: dict[str, int] = {}
        self.round = first_round
        self._merged: dict[tuple[object, ...], int] = {}
        self._pooled: set[int] = set()
        self._written: dict[int, int] = {}  # where each step first stands in the last expression

    def add(self, expression: Expression) -> int:
        self._written = {}
        stack: list[int] = []
        for node in postorder(expression):
            if isinstance(node, Name):
                stack.append(self.names[node.name])
                continue
            inputs = pop_inputs(stack, len(node.inputs))
            if node.module == "Exclude":  # Exclude[t](a) = Find[t] & ~a
                both = self._step(_FIND, node.text, ()), self._step(_NOT, None, inputs)
                stack.append(self._step(_AND, None, both))
            else:
                stack.append(self._step(node.signature, node.argument, inputs))
        return stack[0]

    def end_round(self, root: int, subject: int) -> None:
        steps = self.steps
        worded = (i for i in _reached(steps, root) if steps[i].signature.text != "none")
        mentions = tuple(sorted(worded, key=lambda i: self._written.get(i, -1)))
        for i in mentions:
            if steps[i].signature is _FIND and i not in self._pooled:
                self._pooled.add(i)
                self.pool.append(Entry(self.round, i, False, (i,)))
        self.pool.append(Entry(self.round, subject, True, mentions))
        self.round += 1

    def _step(self, signature: Signature, text: str | None, inputs: tuple[int, ...]) -> int:
        pool = len(self.pool) if signature.reads_pool else 0  # grows with every round
        step = len(self.steps)
        if not signature.lacks(text):
            step = self._merged.setdefault((signature.name, text, inputs, pool), step)
        if step == len(self.steps):
            self.steps.append(Step(signature, text, inputs, self.round, pool))
        self._written.setdefault(step, len(self._written))
        return step
