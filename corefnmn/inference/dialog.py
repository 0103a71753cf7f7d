"""One dialog about one image, a round at a time, in programs or in English."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corefnmn.core.results import Result, RunnerUp
from corefnmn.inference import asking, intervention
from corefnmn.inference.encoded_images import EncodedImage
from corefnmn.inference.intervention import Maps
from corefnmn.inference.runners_up import checked_top
from corefnmn.inference.state import DialogState
from corefnmn.parsing.interface import Utterance
from corefnmn.text.lexicon import checked_words
from nmn_lang.compiler.checker import ProgramLike
from nmn_lang.errors import NmnError
from nmn_lang.syntax.program import Program

_KEPT = 16  # snapshots; each is as large as its dialog, so `undo` makes older ones anew


class _Snapshot(NamedTuple):
    """A dialog after one change."""

    state: DialogState
    result: Result  # of the whole dialog

    def followed_by(self, state: DialogState, result: Result) -> "_Snapshot":
        return _Snapshot(state, asking.merged(self.result, result))


class _Change(NamedTuple):
    """All that a snapshot follows from: how many turns were given, and the replaced maps."""

    turns: int
    maps: Mapping[int, NDArray[np.float32]]
    runners_up: tuple[RunnerUp, ...] | None = None  # of an `ask`; a replay does not search again


class Dialog:
    """A dialog about one image, which is encoded once. Get one from `Model.dialog`."""

    def __init__(self, image: EncodedImage, build_parser: Callable[[], asking.Parser]) -> None:
        self._image, self._build_parser = image, build_parser
        self._turns: list[ProgramLike | Utterance] = []  # all that was given
        self._changes = [_Change(turns=0, maps={})]
        self._snapshots = deque(self._replayed(self._changes[0]), _KEPT)  # of the latest changes

    @property
    def program(self) -> Program:
        """All that has been run. Running it whole gives the same answers, but for `intervene`."""
        return self._snapshots[-1].state.program.program

    @property
    def result(self) -> Result:
        """The result of all that has been run."""
        return self._snapshots[-1].result

    def run(self, program: ProgramLike) -> Result:
        """Run more statements, and return their result. An error leaves the dialog as it was."""
        return self._add(program)

    def ask(self, question: str, *, top: int = 1) -> Result:
        """Predict a question's program and run it. `top` is as in `Model.ask`.

        A question that cannot be read has no answer and a warning, and leaves the dialog as it was.
        """
        now, parser = self._snapshots[-1], self._build_parser()
        checked_words(question)
        ((state, result),) = asking.continue_dialogs(
            parser, [now.state], [[question]], checked_top(top)
        )
        if state is not now.state:
            self._record(state.utterances[max(state.utterances)], state, result)
        return result

    def caption(self, text: str) -> Result:
        """Fill the pool before the first round, from English or from an attention's program."""
        return self._add(asking.read_caption(text, self._build_parser))

    def intervene(self, maps: Maps) -> Result:
        """Put these maps in the place of steps' own, run on from there, and return the whole.

        Questions keep the programs that they were given. Later rounds see the new maps too.
        """
        state = self._snapshots[-1].state
        given = intervention.by_step(maps, state.program.dag, self._image.encoding.map_shape)
        change = _Change(len(self._turns), {**state.maps, **given})
        self._snapshots += deque(self._replayed(change), 1)
        self._changes.append(change)
        return self.result

    def undo(self) -> None:
        """Take back the last `run`, `ask`, `caption` or `intervene` that changed the dialog."""
        if len(self._changes) == 1:
            raise NmnError("there is nothing to undo")
        before = self._changes[-2]
        if len(self._snapshots) == 1:  # one replay restores all changes since the last `intervene`
            alike = sum(change.maps is before.maps for change in self._changes[-1 - _KEPT : -1])
            self._snapshots = deque(deque(self._replayed(before), alike), _KEPT)
        else:
            self._snapshots.pop()
        del self._changes[-1], self._turns[before.turns :]

    def _repr_html_(self) -> str:
        return self.result._repr_html_()

    def _add(self, turn: ProgramLike | Utterance) -> Result:
        state, result = asking.run_pending(self._snapshots[-1].state.with_turn(turn))
        self._record(turn, state, result)
        return result

    def _record(self, turn: ProgramLike | Utterance, state: DialogState, result: Result) -> None:
        self._snapshots.append(self._snapshots[-1].followed_by(state, result))
        self._turns.append(turn)
        runners_up = result.rounds[-1].runners_up if result.rounds else None
        self._changes.append(_Change(len(self._turns), state.maps, runners_up))

    def _replayed(self, change: _Change) -> Iterator[_Snapshot]:
        """Run the dialog anew with a change's maps: its start, and then each turn up to that."""
        now = _Snapshot(DialogState(self._image, maps=change.maps), self._image.empty_result())
        yield now
        # Runners-up that were run with other maps no longer hold.
        found = {c.turns: c.runners_up for c in self._changes if c.maps is change.maps}
        for number, turn in enumerate(self._turns[: change.turns], 1):
            state, result = asking.run_pending(now.state.with_turn(turn))
            if (runners_up := found.get(number)) is not None:
                result = replace(result, rounds=[replace(result.rounds[0], runners_up=runners_up)])
            now = now.followed_by(state, result)
            yield now
