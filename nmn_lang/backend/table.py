"""One dialog's DAG as integer arrays. A table is small and fixed, so callers can cache it."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmn_lang.compiler.lowering import Dag
from nmn_lang.signatures import BUILT_IN, Signature

Ints = NDArray[np.int32]


class Argument(NamedTuple):
    """A module and the text that it is called with."""

    signature: Signature
    text: str | None

    @property
    def is_open(self) -> bool:
        """Whether its text is yet to be given, as a vector."""
        return self.text is None and self.signature.reads_text


def names_things(signature: Signature) -> bool:
    """Whether a module's text says what a round is about, as Find's does."""
    return signature.name == "Find" or signature == BUILT_IN["Filter"]


def answer_enters_key(last: Signature) -> bool:
    """Whether the answer of a round that ends in this module is part of its subject's key.

    A comparison's is not. A Refer learns from Exist that "no" means an empty subject, and would
    pass over the round.
    """
    return not last.gives_value


shared_argument = lru_cache(maxsize=65536)(Argument)  # cached tables then hold few distinct objects


class StepColumn(IntEnum):
    ARGUMENT = 0  # its place in Table.arguments
    FIRST_INPUT = 1  # where its inputs start in Table.inputs
    ROUND = 2
    POOL = 3  # how many entries it reads


class EntryColumn(IntEnum):
    ROUND = 0
    STEP = 1
    IS_SUBJECT = 2


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    arguments: tuple[Argument, ...]  # each that lacks needed text is listed by itself
    steps: Ints  # [steps, StepColumn]
    inputs: Ints  # every step's inputs, one step after the other
    entries: Ints  # [entries, EntryColumn]
    mentions: Ints  # [mentions, 2]: an entry, and a step whose text is in its key
    rounds: Ints  # the last step of each round


def tabulate(dag: Dag, after: Table | None = None) -> Table:
    """`after` is the table of the DAG's start, if that is at hand. Only the rest is then read."""
    start = after or _EMPTY
    arguments, inputs = list(start.arguments), list[int]()
    places: dict[tuple[int, str | int | None], int] = {}
    steps: list[int] = []
    for signature, text, sources, round_, pool in dag.steps[len(start.steps) :]:
        key = id(signature), len(steps) if signature.lacks(text) else text
        place = places.setdefault(key, len(arguments))
        if place == len(arguments):
            arguments.append(shared_argument(signature, text))
        steps += place, len(start.inputs) + len(inputs), round_, pool
        inputs += sources
    entries: list[int] = []
    mentions: list[int] = []
    for place, entry in enumerate(dag.pool[len(start.entries) :], len(start.entries)):
        entries += entry[:3]
        for step in dag.mentions(entry):
            mentions += place, step
    rounds = list(dag.rounds[len(start.rounds) :])
    return Table(
        tuple(arguments),
        _appended(start.steps, steps),
        _appended(start.inputs, inputs),
        _appended(start.entries, entries),
        _appended(start.mentions, mentions),
        _appended(start.rounds, rounds),
    )


def _appended(rows: Ints, numbers: list[int]) -> Ints:
    return np.concatenate([rows, np.array(numbers, np.int32).reshape(-1, *rows.shape[1:])])


_EMPTY = Table(
    arguments=(),
    steps=np.zeros((0, len(StepColumn)), np.int32),
    inputs=np.zeros(0, np.int32),
    entries=np.zeros((0, len(EntryColumn)), np.int32),
    mentions=np.zeros((0, 2), np.int32),
    rounds=np.zeros(0, np.int32),
)
