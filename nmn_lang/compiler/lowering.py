"""A checked program to its DAG: Exclude rewritten, equal steps merged, the pool worked out.

The DAG is a few flat lists, which is all that the backend needs. `graph.py` turns the same lists
into a networkx graph. Lowering more statements only ever appends, so step numbers are stable as a
dialog grows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nmn_lang.signatures import Signature, lookup
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Caption, Expression, Let, Name, is_context, pop_inputs, postorder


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
    written: tuple[int, ...]  # the steps that its statement spells out, in that order
    named: tuple[int, ...] = ()  # those that it uses by a let's name


class Turn(NamedTuple):
    """A statement that shows something: any but a `let`."""

    kind: Literal["caption", "round", "peek"]
    round: int
    step: int
    statement: int  # its place in the program


@dataclass(frozen=True)
class Dag:
    """A compiled program: its module calls, its pool, and what each statement shows."""

    steps: tuple[Step, ...]
    pool: tuple[Entry, ...]
    turns: tuple[Turn, ...]
    names: tuple[tuple[str, int], ...]  # each let's name and step

    def steps_of(self, turn: Turn) -> list[int]:
        """Every step that a turn uses, inputs first, those shared with earlier turns too."""
        return sorted(_reached(self.steps, [turn.step], set()))

    def mentions(self, entry: Entry) -> list[int]:
        """The steps whose text makes up a pool entry's key.

        They are found on demand: storing them would repeat a let's steps at each of its uses.
        """
        used = _in_order(self.steps, entry, set())
        return [i for i in used if self.steps[i].signature.text != "none"]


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
            builder.end_round(subject=root)
        elif is_context(statement):
            root = builder.add(statement)
            turns.append(Turn("round", builder.round, root, index))
            builder.end_round(subject=builder.steps[root].inputs[0])
        else:
            turns.append(Turn("peek", builder.round, builder.add(statement), index))
    return Dag(
        tuple(builder.steps), tuple(builder.pool), tuple(turns), tuple(builder.names.items())
    )


def _reached(steps: Sequence[Step], roots: Iterable[int], seen: set[int]) -> list[int]:
    """The roots and every step that they depend on, skipping `seen` and adding to it."""
    found, waiting = [], list(roots)
    while waiting:
        if (step := waiting.pop()) not in seen:
            seen.add(step)
            found.append(step)
            waiting += steps[step].inputs
    return found


def _in_order(steps: Sequence[Step], entry: Entry, seen: set[int]) -> Sequence[int]:
    """The steps of an entry's statement: those that its names bring in, then those written."""
    if not entry.named:
        return entry.written
    return *sorted({*_reached(steps, entry.named, seen)} - {*entry.written}), *entry.written


def _built_in(name: str) -> Signature:
    signature = lookup(name)
    assert signature is not None
    return signature


_FIND, _NOT, _AND = map(_built_in, ("Find", "Not", "And"))


class _Builder:
    """Appends steps to a DAG, merging each with an equal earlier one."""

    def __init__(self, first_round: int) -> None:
        self.steps: list[Step] = []
        self.pool: list[Entry] = []
        self.names: dict[str, int] = {}
        self.round = first_round
        self._merged: dict[tuple[object, ...], int] = {}
        self._pooled: set[int] = set()
        self._walked: set[int] = set()  # the steps that rounds have used by name
        self._written: dict[int, None] = {}  # the steps of the last expression
        self._named: list[int] = []

    def add(self, expression: Expression) -> int:
        """Lower an expression, and return the step that gives its value."""
        self._written, self._named = {}, []
        stack: list[int] = []
        for node in postorder(expression):
            if isinstance(node, Name):
                stack.append(self.names[node.name])
                self._named.append(stack[-1])
                continue
            inputs = pop_inputs(stack, len(node.inputs))
            if node.module == "Exclude":  # Exclude[t](a) = Find[t] & ~a
                both = self._step(_FIND, node.text, ()), self._step(_NOT, None, inputs)
                stack.append(self._step(_AND, None, both))
            else:
                stack.append(self._step(node.signature, node.argument, inputs))
        return stack[0]

    def end_round(self, subject: int) -> None:
        """Add the last expression's new Finds to the pool, and then its subject."""
        entry = Entry(self.round, subject, True, tuple(self._written), tuple(self._named))
        for i in _in_order(self.steps, entry, self._walked):
            if self.steps[i].signature is _FIND and i not in self._pooled:
                self._pooled.add(i)
                self.pool.append(Entry(self.round, i, False, (i,)))
        self.pool.append(entry)
        self.round += 1

    def _step(self, signature: Signature, text: str | None, inputs: tuple[int, ...]) -> int:
        pool = len(self.pool) if signature.reads_pool else 0  # grows with every round
        step = len(self.steps)
        if not signature.lacks(text):
            step = self._merged.setdefault((signature.name, text, inputs, pool), step)
        if step == len(self.steps):
            self.steps.append(Step(signature, text, inputs, self.round, pool))
        self._written[step] = None
        return step
