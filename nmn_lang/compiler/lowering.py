"""A checked program to its DAG: Exclude rewritten, equal steps merged, the pool worked out.

The DAG is a few flat lists, which is all that the backend needs. `graph.py` turns the same lists
into a networkx graph. Lowering more statements only ever appends, so step numbers are stable as a
dialog grows.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from nmn_lang.signatures import BUILT_IN, Signature
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Caption, Expression, Let, Name, Statement, pop_inputs, postorder


class Step(NamedTuple):
    """One call of a module. Its inputs are earlier steps."""

    signature: Signature  # the form that its inputs' types select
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
    rounds: tuple[int, ...]  # each round's last step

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
    return Lowering().extend(program.statements)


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


_FIND, _NOT, _AND, _OR = (BUILT_IN[name] for name in ("Find", "Not", "And", "Or"))


class Lowering:
    """Builds a DAG, some statements at a time. Each step is merged with an equal earlier one."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._pool: list[Entry] = []
        self._turns: list[Turn] = []
        self._names: dict[str, int] = {}
        self._rounds: list[int] = []
        self._round, self._statements = 1, 0
        self._merged: dict[tuple[object, ...], int] = {}
        self._pooled: set[int] = set()
        self._walked: set[int] = set()  # the steps that rounds have used by name
        self._written: dict[int, None] = {}  # the steps of the last expression
        self._named: list[int] = []
        self._contexts: set[int] = set()  # the steps that give a context
        self._is_nested = False  # whether any step takes a context
        self._subjects: dict[int, int | None] = {}  # by step

    def copy(self) -> Self:
        """One that goes on from here, and leaves this one as it is."""
        other = copy(self)
        vars(other).update({name: copy(value) for name, value in vars(self).items()})
        return other

    def extend(self, statements: Iterable[Statement]) -> Dag:
        """Lower more statements, and return the DAG of all so far."""
        for statement in statements:
            if isinstance(statement, Let):
                self._names[statement.name] = self._add(statement.value)
            elif isinstance(statement, Caption):
                self._round = 0  # and so it is for the lets and peeks before it
                self._steps = [step._replace(round=0) for step in self._steps]
                self._turns = [turn._replace(round=0) for turn in self._turns]
                self._end_round("caption", self._add(statement.value))
            elif (root := self._add(statement)) in self._contexts:
                self._rounds.append(root)
                self._end_round("round", root)
            else:
                self._turns.append(Turn("peek", self._round, root, self._statements))
            self._statements += 1
        return Dag(
            steps=tuple(self._steps),
            pool=tuple(self._pool),
            turns=tuple(self._turns),
            names=tuple(self._names.items()),
            rounds=tuple(self._rounds),
        )

    def _add(self, expression: Expression) -> int:
        """Lower an expression, and return the step that gives its value."""
        self._written, self._named = {}, []
        stack: list[int] = []
        for node in postorder(expression):
            if isinstance(node, Name):
                stack.append(self._names[node.name])
                self._named.append(stack[-1])
                continue
            inputs = pop_inputs(stack, len(node.inputs)) if node.inputs else ()
            if node.module == "Exclude":  # Exclude[t](a) = Find[t] & ~a
                both = self._step(_FIND, node.text, ()), self._step(_NOT, None, inputs)
                stack.append(self._step(_AND, None, both))
                continue
            signature = node.signature
            if signature.takes_context or not self._contexts.isdisjoint(inputs):
                (signature,) = signature.forms_for([self._steps[i].signature.type for i in inputs])
                self._is_nested = True
            stack.append(self._step(signature, node.argument, inputs))
            if signature.output == "context":
                self._contexts.add(stack[-1])
        return stack[0]

    def _end_round(self, kind: Literal["caption", "round"], root: int) -> None:
        """Add the last expression's new Finds to the pool, and then its subject.

        A round that reads no map, such as `2 > 1`, adds nothing.
        """
        self._turns.append(Turn(kind, self._round, root, self._statements))
        written, named = tuple(self._written), tuple(self._named)
        subject = self._subject(root) if kind == "round" else root
        if subject is not None:
            entry = Entry(self._round, subject, True, written, named)
            for i in _in_order(self._steps, entry, self._walked):
                if self._steps[i].signature is _FIND and i not in self._pooled:
                    self._pooled.add(i)
                    self._pool.append(Entry(self._round, i, False, (i,)))
            self._pool.append(entry)
        self._round += 1

    def _subject(self, root: int) -> int | None:
        """The union of the maps that the context steps under `root` read, made of Or steps.

        Each step's union is worked out once, so a let costs nothing at its later uses. A module
        that reads several maps contributes its first.
        """
        if not self._is_nested:
            return next(iter(self._steps[root].inputs), None)
        subjects, waiting = self._subjects, [root]
        while waiting:
            inputs = self._steps[index := waiting[-1]].inputs
            if index not in subjects and (new := [i for i in inputs if i not in subjects]):
                waiting += reversed(new)
                continue
            if waiting.pop() in subjects:
                continue
            read = [i for i in inputs if i not in self._contexts] if index in self._contexts else []
            union = None
            for part in dict.fromkeys([*read[:1], *map(subjects.get, inputs)]):
                if part is not None:
                    union = part if union is None else self._step(_OR, None, (union, part))
            subjects[index] = union
        return subjects[root]

    def _step(self, signature: Signature, text: str | None, inputs: tuple[int, ...]) -> int:
        pool, when = (len(self._pool), self._round) if signature.reads_pool else (0, None)
        step = len(self._steps)
        if not signature.lacks(text):
            key = signature.operator or signature.name, text, inputs, when
            step = self._merged.setdefault(key, step)
        if step == len(self._steps):
            self._steps.append(Step(signature, text, inputs, self._round, pool))
        self._written[step] = None
        return step
