"""Accuracies, overall and by group."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Evaluation:
    """Accuracies are fractions. Those of programs are None where no program was predicted."""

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
    def __init__(self) -> None:
        self._asked: Counter[tuple[str, Any]] = Counter()
        self._right: Counter[tuple[str, Any]] = Counter()

    def add(self, record: Mapping[str, Any]) -> None:
        """One line of a predictions file."""
        distance, right = record["distance"], record["prediction"] == record["answer"]
        groups = [("all", None), ("type", record["type"]), ("round", record["round"])]
        if distance is not None:
            groups += [("distance", distance), ("distant", distance > 1)]
        self._asked.update(groups)
        if right:
            self._right.update(groups)

    def check(self, name: str, holds: bool) -> None:
        self._asked[name, None] += 1
        self._right[name, None] += holds

    def evaluation(self, programs: str, history: str) -> Evaluation:
        def shares(kind: str) -> dict[Any, float]:
            keys = sorted(key for key in self._asked if key[0] == kind)
            return {key[1]: self._right[key] / self._asked[key] for key in keys}

        return Evaluation(
            self._asked["all", None],
            shares("all")[None],
            shares("type"),
            shares("round"),
            shares("distance"),
            shares("distant").get(True),
            shares("program").get(None),
            shares("layout").get(None),
            self._right["invalid", None],
            self._right["unread", None],
            programs,
            history,
        )
