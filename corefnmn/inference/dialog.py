"""One dialog about one image, a round at a time, in programs or in English."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from corefnmn.core.results import Result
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


class _Snapshot(NamedTuple):
    """A dialog after one change, which `undo` can go back to."""

    state: DialogState
    result: Result  # of the whole dialog
    turns: tuple[ProgramLike | Utterance, ...] = ()  # all that was given, for `intervene` to replay

    def followed_by(
        self, turn: ProgramLike | Utterance, state: DialogState, result: Result
    ) -> "_Snapshot":
        return _Snapshot(state, asking.merged(self.result, result), (*self.turns, turn))


class Dialog:
    """A dialog about one image, which is encoded once. Get one from `Model.dialog`."""

    def __init__(self, image: EncodedImage, build_parser: Callable[[], asking.Parser]) -> None:
        self._build_parser = build_parser
        self._snapshots = [_Snapshot(DialogState(image), image.empty_result())]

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
            utterance = state.utterances[max(state.utterances)]
            self._snapshots.append(now.followed_by(utterance, state, result))
        return result

    def caption(self, text: str) -> Result:
        """Fill the pool before the first round, from English or from an attention's program."""
        return self._add(asking.read_caption(text, self._build_parser))

    def intervene(self, maps: Maps) -> Result:
        """Put these maps in the place of steps' own, run on from there, and return the whole.

        Questions keep the programs that they were given. Later rounds see the new maps too.
        """
        first, now = self._snapshots[0], self._snapshots[-1]
        shape = now.state.image.encoding.map_shape
        replaced = {**now.state.maps, **intervention.by_step(maps, now.state.program.dag, shape)}
        replayed = first._replace(state=replace(first.state, maps=replaced))
        for turn in now.turns:
            state, result = asking.run_pending(replayed.state.with_turn(turn))
            replayed = replayed.followed_by(turn, state, result)
        self._snapshots.append(replayed)
        return replayed.result

    def undo(self) -> None:
        """Take back the last `run`, `ask`, `caption` or `intervene` that changed the dialog."""
        if len(self._snapshots) == 1:
            raise NmnError("there is nothing to undo")
        self._snapshots.pop()

    def _repr_html_(self) -> str:
        return self.result._repr_html_()

    def _add(self, turn: ProgramLike | Utterance) -> Result:
        now = self._snapshots[-1]
        state, result = asking.run_pending(now.state.with_turn(turn))
        self._snapshots.append(now.followed_by(turn, state, result))
        return result
