"""What a photo module is given: the photograph, the dialogs about it, and the learned parts."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from torch import Tensor

from corefnmn.families.photo import heads
from corefnmn.families.photo.discourse import Discourse
from corefnmn.families.photo.distribution import Distribution
from corefnmn.families.photo.own_answers import OwnAnswers
from corefnmn.families.photo.phrases import Phrase
from corefnmn.families.photo.reader import Reader
from corefnmn.families.photo.scene import Scene
from nmn_lang.backend.calls import Calls

Columns = Mapping[str, Tensor]  # features by name, each with a value for every candidate


class Call(NamedTuple):
    """One call of a module, in its dialog."""

    text: str
    discourse: Discourse
    step: int | None  # None for a Describe that Same makes of one region
    round: int | None  # the round that it ends, if it does

    @property
    def subject(self) -> Phrase:
        """The words of its first input."""
        if self.step is None:
            return Phrase()
        return self.discourse.phrase(self.discourse.dag.steps[self.step].inputs[0])


@dataclass(frozen=True, kw_only=True)
class DialogScene(Scene):
    """A scene during one run of a batch of dialogs. It shares the scene's caches."""

    discourses: Sequence[Discourse]
    reader: Reader
    weigher: Callable[[heads.Evidence, Columns], Tensor]  # gives each candidate's probability
    own_answers: OwnAnswers | None

    def weigh(
        self, evidence: heads.Evidence, call: Call | None, columns: Columns | None = None
    ) -> Distribution:
        """A head's probabilities. The call's dialog keeps the evidence, which fitting reads.

        `columns` are added to the evidence. In training, the gradient goes on through them.
        """
        columns = columns or {}
        for name, column in columns.items():
            for features, value in zip(evidence.candidates.values(), column.tolist(), strict=True):
                features[name] = value
        if call is not None and call.step is not None:
            # A repeated round shares its steps, and must not lend the first what was said since.
            call.discourse.evidence.setdefault((call.step, evidence.head), evidence)
        return Distribution(tuple(evidence.candidates), self.weigher(evidence, columns))

    def step_at(self, row: int) -> tuple[Discourse, int]:
        """A step of the batch, as its dialog and its number there."""
        dialog = bisect_right(self.first_steps, row) - 1
        return self.discourses[dialog], row - self.first_steps[dialog]

    @cached_property
    def first_steps(self) -> list[int]:
        return list(accumulate((len(d.dag.steps) for d in self.discourses), initial=0))

    @cached_property
    def first_rounds(self) -> list[int]:
        return list(accumulate((len(d.last_steps) for d in self.discourses), initial=0))


def scene_of(calls: Calls) -> DialogScene:
    assert isinstance(calls.images, DialogScene)
    return calls.images


def each_call(calls: Calls) -> list[Call]:
    scene, dialogs, found = scene_of(calls), calls.image.tolist(), []
    rows = [None] * len(dialogs) if calls.rows is None else calls.rows.tolist()
    for text, dialog, row in zip(calls.strings, dialogs, rows, strict=True):
        discourse, step, round_ = scene.discourses[dialog], None, None
        if row is not None and calls.ends_round:
            round_ = row - scene.first_rounds[dialog] + 1
            step = discourse.last_steps[round_ - 1]
        elif row is not None:
            step = row - scene.first_steps[dialog]
        found.append(Call(text or "", discourse, step, round_))
    return found
