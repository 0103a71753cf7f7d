"""Accuracies, overall and by group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmn_lang.backend.arrays import Index


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` gives for a model that classifies its answers.

    Accuracies are fractions. Those of programs are None where no program was predicted.
    """

    questions: int
    accuracy: float
    by_type: dict[str, float]
    by_round: dict[int, float] = field(default_factory=dict)
    by_distance: dict[int, float] = field(default_factory=dict)  # rounds back to the referent
    distant_accuracy: float | None = None  # where the referent is not the previous round
    program_accuracy: float | None = None  # the gold program, texts and all
    layout_accuracy: float | None = None
    invalid: int = 0  # ill-typed outputs; there are none with the masks on
    unread: int = 0  # well-typed outputs that `ask` would not have run
    programs: str = "gold"
    history: str = "true"
    other_history: "Evaluation | None" = None  # the same, on the other kind of history


class Tally:
    """Counts right answers and programs over batches, to make an `Evaluation`."""

    def __init__(self) -> None:
        self._asked: Counter[tuple[str, Any]] = Counter()
        self._right: Counter[tuple[str, Any]] = Counter()

    def add(
        self, kind: str, right: NDArray[np.bool_], group: Index, names: Sequence[Any] | None = None
    ) -> None:
        """Count rounds by their `group`, which is a number or an index into `names`."""
        asked, good = np.bincount(group), np.bincount(group, right)
        for number in np.flatnonzero(asked).tolist():
            key = kind, number if names is None else names[number]
            self._asked[key] += int(asked[number])
            self._right[key] += int(good[number])

    def check(self, kind: str, holds: NDArray[np.bool_]) -> None:
        """Count the rounds for which the ungrouped measure `kind` holds."""
        self.add(kind, holds, np.zeros(len(holds), np.int64), names=[None])

    def counts(self) -> tuple[int, int]:
        """How many answers were right, and of how many."""
        return self._right["all", None], self._asked["all", None]

    def evaluation(self, programs: str, history: str) -> Evaluation:
        """The accuracies so far. The arguments say which programs and history were used."""

        def shares(kind: str) -> dict[Any, float]:
            keys = sorted(key for key in self._asked if key[0] == kind)
            return {key[1]: self._right[key] / self._asked[key] for key in keys}

        return Evaluation(
            questions=self._asked["all", None],
            accuracy=shares("all")[None],
            by_type=shares("type"),
            by_round=shares("round"),
            by_distance=shares("distance"),
            distant_accuracy=shares("distant").get(None),
            program_accuracy=shares("program").get(None),
            layout_accuracy=shares("layout").get(None),
            invalid=self._right["invalid", None],
            unread=self._right["unread", None],
            programs=programs,
            history=history,
        )
