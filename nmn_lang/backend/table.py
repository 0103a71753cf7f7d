"""One dialog's DAG as integer arrays. A table is small and fixed, so callers can cache it."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmn_lang.lowering import Dag
from nmn_lang.signatures import Signature

Ints = NDArray[np.int32]


class Argument(NamedTuple):
    """A module and the text that it is called with."""

    signature: Signature
    text: str | None

    def __hash__(self) -> int:
        return hash((self.signature.name, self.text))

    @property
    def is_open(self) -> bool:
        """Whether its text is yet to be given, as a vector."""
        return self.text is None and self.signature.reads_text


_shared = lru_cache(maxsize=65536)(Argument)  # cached tables then hold few distinct objects


class StepColumn(IntEnum):
    ARGUMENT = 0  # its place in Table.arguments
    FIRST_INPUT = 1  # where its inputs start in Table.inputs
    ROUND = 2
    POOL = 3  # how many entries it reads
    STAGE = 4  # the round of the latest Refer that it depends on, or 0
    DEPTH = 5  # the longest path to it within its stage


_WHEN = slice(StepColumn.STAGE, None)


class EntryColumn(IntEnum):
    ROUND = 0
    STEP = 1
    IS_SUBJECT = 2


_STEP_COLUMNS, _ENTRY_COLUMNS = len(StepColumn), len(EntryColumn)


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
    places: dict[tuple[str, str | int | None], int] = {}
    rows: list[tuple[int, ...]] = []
    inputs: list[int] = []
    for index, (signature, text, sources, round_, pool) in enumerate(dag.steps):
        key = signature.name, index if signature.lacks(text) else text
        place = places.setdefault(key, len(arguments))
        if place == len(arguments):
            arguments.append(_shared(signature, text))
        if sources:
            stage, depth = max([rows[source][_WHEN] for source in sources])
        else:
            stage, depth = round_ * signature.reads_pool, -1
        rows.append((place, len(inputs), round_, pool, stage, depth + 1))
        inputs += sources
    mentions = [(i, step) for i, entry in enumerate(dag.pool) for step in entry.mentions]
    return Table(
        tuple(arguments),
        np.array(rows, np.int32).reshape(-1, _STEP_COLUMNS),
        np.array(inputs, np.int32),
        np.array([entry[:3] for entry in dag.pool], np.int32).reshape(-1, _ENTRY_COLUMNS),
        np.array(mentions, np.int32).reshape(-1, 2),
        np.array([turn.step for turn in dag.turns if turn.kind == "round"], np.int32),
    )
