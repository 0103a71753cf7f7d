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
    STAGE = 4  # the round of the latest Refer that it depends on, or 0
    HEIGHT = 5  # the longest path from it to another step of its stage and phase
    PHASE = 6


class Phase(IntEnum):
    """When a step runs. Each round's last step also gets a call of its own, in the last phase."""

    MAPS = 0  # a map, or a context that a map depends on
    VALUES = 1  # any other context whose value is kept, because another step reads it
    ROUNDS = 2  # a context that only ends rounds, or a number that is written out


class EntryColumn(IntEnum):
    ROUND = 0
    STEP = 1
    IS_SUBJECT = 2


@dataclass(frozen=True, slots=True)
class Table:
    arguments: tuple[Argument, ...]  # distinct, but for those that lack needed text
    steps: Ints  # [steps, StepColumn]
    inputs: Ints  # every step's inputs, one step after the other
    entries: Ints  # [entries, EntryColumn]
    mentions: Ints  # [mentions, 2]: an entry, and a step whose text is in its key
    rounds: Ints  # the last step of each round


def tabulate(dag: Dag) -> Table:
    arguments: list[Argument] = []
    places: dict[tuple[int, str | int | None], int] = {}
    rows: list[tuple[int, ...]] = []
    stages: list[int] = []
    inputs: list[int] = []
    for index, (signature, text, sources, round_, pool) in enumerate(dag.steps):
        key = id(signature), index if signature.lacks(text) else text
        place = places.setdefault(key, len(arguments))
        if place == len(arguments):
            arguments.append(shared_argument(signature, text))
        stages.append(max(map(stages.__getitem__, sources), default=round_ * signature.reads_pool))
        rows.append((place, len(inputs), round_, pool))
        inputs += sources
    mentions = [(i, step) for i, entry in enumerate(dag.pool) for step in dag.mentions(entry)]
    return Table(
        tuple(arguments),
        np.array([*zip(*rows, strict=True), stages, *_order(dag, stages)], np.int32).T,
        np.array(inputs, np.int32),
        np.array([entry[:3] for entry in dag.pool], np.int32).reshape(-1, len(EntryColumn)),
        np.array(mentions, np.int32).reshape(-1, 2),
        np.array([turn.step for turn in dag.turns if turn.kind == "round"], np.int32),
    )


def _order(dag: Dag, stages: list[int]) -> tuple[list[int], list[int]]:
    """Each step's height and phase.

    Waves go by height, since programs of different depths end alike more often than they start so.
    Contexts wait until all maps are done, if no map needs them, and then have few waves.
    """
    maps, values, rounds = map(int, Phase)
    heights = [0] * len(stages)
    phases = [maps if step.signature.output == "attention" else rounds for step in dag.steps]
    for index, (signature, _, sources, _, _) in reversed([*enumerate(dag.steps)]):
        if phases[index] == maps:
            for source in sources:
                phases[source] = maps
                if stages[source] == stages[index]:
                    heights[source] = max(heights[source], heights[index] + 1)
        elif signature.takes_context:
            for source in sources:
                if dag.steps[source].signature.output == "context":
                    phases[source] = min(phases[source], values)
                    heights[source] = max(heights[source], heights[index] + 1)
        if signature.gives_value and signature.type == "number":
            # A library's context may have no place for it, so a computed one is always kept.
            phases[index] = min(phases[index], values) if signature.number is None else rounds
    return heights, phases
