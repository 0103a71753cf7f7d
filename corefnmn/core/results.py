"""What a run gives back, and its JSON form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nmn_lang.signatures import Type

_DECIMALS = 4


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, _DECIMALS)


def _distribution(answers: Sequence[str], chances: NDArray[np.float32] | None) -> dict[str, float]:
    if chances is None:
        return {}
    order = np.argsort(-chances, kind="stable").tolist()
    return {answers[i]: float(chances[i]) for i in order if chances[i] > 0}


@dataclass(frozen=True)
class Candidate:
    """One entry of the pool, with the weight that a Refer gave it."""

    round: int
    step: int
    text: str  # a Find's text, or what the round asked and answered
    weight: float
    kind: Literal["find", "subject"]
    size: int = field(default=0, compare=False, repr=False)  # the cells or regions in its map

    def to_json(self) -> dict[str, Any]:
        entry = {"round": self.round, "step": self.step, "text": self.text}
        return entry | {"weight": round(self.weight, _DECIMALS), "kind": self.kind}


@dataclass(frozen=True, eq=False)
class Step:
    """One module's call. A step that rounds share is listed in each, under one id.

    Its map is [rows, columns] over a grid, or [N] over the result's regions.
    """

    id: int
    module: str
    text: str | None
    inputs: tuple[int, ...]
    attention: NDArray[np.float32] | None = field(repr=False)  # None for a context
    membership: NDArray[np.float32] | None = field(repr=False)  # the map as a set, from 0 to 1
    weights: NDArray[np.float32] | None = field(repr=False)  # a Refer's, for each entry it reads
    _entries: Sequence[Candidate] = field(repr=False)  # the dialog's whole pool, without weights
    words: tuple[tuple[str, float], ...] | None = field(default=None, repr=False)  # α, if asked
    replaced: bool = False  # whether its map was given, and is not the module's own
    type: Type = "attention"
    answer: str | None = None  # a context's, as if it ended the round
    confidence: float | None = None
    _answers: Sequence[str] = field(default=(), repr=False)
    _chances: NDArray[np.float32] | None = field(default=None, repr=False)
    referent: str | None = None  # which of the things that its pool entry names a Refer chose

    @property
    def distribution(self) -> dict[str, float]:
        """For a context, the probability of each answer that it can give, likeliest first."""
        return _distribution(self._answers, self._chances)

    @property
    def pool(self) -> tuple[Candidate, ...] | None:
        """The pool entries that a Refer read, with its weights; None for other modules.

        They are made on demand, since a long dialog has very many in all.
        """
        return None if self.weights is None else self._weighted(range(len(self.weights)))

    def referents(self, least: float) -> tuple[Candidate, ...]:
        """A Refer's heaviest entry, then any others that weigh at least `least`."""
        if self.weights is None:
            return ()
        order = np.argsort(-self.weights, kind="stable")
        return self._weighted(order[: max(1, int((self.weights >= least).sum()))].tolist())

    def _weighted(self, places: Iterable[int]) -> tuple[Candidate, ...]:
        assert self.weights is not None
        return tuple(replace(self._entries[i], weight=float(self.weights[i])) for i in places)

    def to_json(self) -> dict[str, Any]:
        step: dict[str, Any] = {"id": self.id, "module": self.module, "text": self.text}
        step["inputs"] = [*self.inputs]
        step["type"] = self.type
        if self.attention is not None:
            step["attention"] = self.attention.astype(float).round(_DECIMALS).tolist()
        if self.answer is not None:
            step |= {"answer": self.answer, "confidence": _rounded(self.confidence)}
        if self.replaced:
            step["replaced"] = True
        if (pool := self.pool) is not None:
            step["pool"] = [candidate.to_json() for candidate in pool]
        if self.referent is not None:
            step["referent"] = self.referent
        if self.words is not None:
            step["words"] = [[word, round(weight, _DECIMALS)] for word, weight in self.words]
        return step


@dataclass(frozen=True)
class RunnerUp:
    """Another program for a question, with the answer that it gives at that point of the dialog."""

    program: str
    probability: float  # the generator's, as in `Round.program_confidence`
    answer: str | None
    confidence: float | None

    def to_json(self) -> dict[str, Any]:
        """The probability is rounded to significant digits, since it is often tiny."""
        return {
            "program": self.program,
            "probability": float(f"{self.probability:.{_DECIMALS}g}"),
            "answer": self.answer,
            "confidence": _rounded(self.confidence),
        }


@dataclass(frozen=True, eq=False)
class Round:
    """A round, a peek, the caption, or a question that was not read. Only a round has an answer."""

    kind: Literal["round", "peek", "caption", "unread"]
    number: int | None  # 0 for the caption, None for a peek or an unread question
    program: str  # infix, with the lets that came before it
    steps: tuple[Step, ...] = field(repr=False)  # inputs first; the last is the statement's value
    answer: str | None = None
    confidence: float | None = None
    count: int | None = None  # the answer as an integer, if it is a number
    question: str | None = None  # or the caption's English
    program_confidence: float | None = None  # the generator's, in its reading; rules have none
    _answers: Sequence[str] = field(default=(), repr=False)
    _chances: NDArray[np.float32] | None = field(default=None, repr=False)
    runners_up: tuple[RunnerUp, ...] | None = field(default=None, repr=False)  # if `top` is over 1

    @property
    def distribution(self) -> dict[str, float]:
        """The probability of each answer that the last module can give, likeliest first."""
        return _distribution(self._answers, self._chances)

    def to_json(self) -> dict[str, Any]:
        asked = {"question": self.question, "program_confidence": _rounded(self.program_confidence)}
        others = [other.to_json() for other in self.runners_up or ()]
        return {
            "round": self.number,
            **({} if self.question is None else asked),
            "program": self.program,
            "answer": self.answer,
            "confidence": _rounded(self.confidence),
            **({} if self.count is None else {"count": self.count}),
            **({} if self.runners_up is None else {"runners_up": others}),
            "steps": [step.to_json() for step in self.steps],
        }


@dataclass(frozen=True, eq=False)
class Result:
    """The answers and steps of a program or a dialog on one image, as `run` and `ask` return."""

    image: str | None  # its path, if it came from a file
    model: str
    warnings: list[str]
    caption: Round | None
    rounds: list[Round]  # rounds and peeks, in order
    pixels: NDArray[np.uint8] = field(repr=False)  # [H, W, 3] as the encoder saw them, or scaled
    pool: tuple[Candidate, ...] = field(default=(), repr=False)  # at the end; its weights are 0
    # For a model over regions. They are [N, 4]: x0, y0, x1, y1 in pixels of the upright image.
    regions: NDArray[np.float32] | None = field(default=None, repr=False)
    region_names: tuple[str, ...] | None = field(default=None, repr=False)  # for display only
    size: tuple[int, int] | None = field(default=None, repr=False)  # that image's width and height

    @property
    def turns(self) -> list[Round]:
        """The caption, if there is one, and then `rounds`."""
        return [self.caption, *self.rounds] if self.caption else list(self.rounds)

    @property
    def answer(self) -> str | None:
        """The last round's answer; None if that was a question which could not be read."""
        return next((r.answer for r in reversed(self.rounds) if r.kind != "peek"), None)

    def to_json(self) -> dict[str, Any]:
        """The object that `nmn run --json` and `nmn ask --json` print."""
        return {
            "image": self.image,
            "model": self.model,
            "warnings": list(self.warnings),
            **self._regions_json(),
            "caption": self.caption.to_json() if self.caption else None,
            "rounds": [round_.to_json() for round_ in self.rounds],
        }

    def _regions_json(self) -> dict[str, Any]:
        if self.regions is None:
            return {}
        return {
            "regions": self.regions.astype(float).round(1).tolist(),
            "region_names": None if self.region_names is None else list(self.region_names),
        }

    def save_trace(self, path: str | Path, *, force: bool = False) -> None:
        """Draw every step, as `--trace` does: a .html page, or a .png, .pdf or .svg figure."""
        from corefnmn.views import traces

        traces.write([self], Path(path), force=force)

    def _repr_html_(self) -> str:
        from corefnmn.views import page

        return page.fragment(self)
