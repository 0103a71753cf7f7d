"""What a probe found."""

import math
from dataclasses import asdict, dataclass
from typing import Any

_Z = 2.58  # of a 99% interval


@dataclass(frozen=True)
class Group:
    name: str
    cases: int
    accuracy: float
    fails: bool


@dataclass(frozen=True)
class Case:
    """A call that went wrong."""

    image: int  # its index in the split
    round: int
    program: str  # of that round
    step: str  # as in "#3 Find[4]"
    error: float  # from 0 to 1: in the worst cell, or the doubt in the true answer
    fault: str
    name: str  # of the image: its file, if it has one
    trace: str | None = None  # the page that was written


@dataclass(frozen=True)
class ModuleScore:
    cases: int
    accuracy: float  # the share of calls with every cell right, or with the right answer
    by: str  # what the groups are
    groups: tuple[Group, ...]
    worst: tuple[Case, ...]


@dataclass(frozen=True)
class Probe:
    images: int
    threshold: float
    suspects: tuple[str, ...]  # the modules that fail, as a whole or in some group
    modules: dict[str, ModuleScore]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def fails(right: int, cases: int, threshold: float) -> bool:
    """Whether even the top of Wilson's interval is under it, so a rare miss names nothing."""
    spread = _Z * math.sqrt(right * (cases - right) / cases + _Z**2 / 4)
    return right < cases and (right + _Z**2 / 2 + spread) / (cases + _Z**2) < threshold
