"""One dialog about one image, a round at a time, in programs or in English."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from corefnmn.core.bound_program import BoundProgram, caption_program, prepare
from corefnmn.core.results import Result
from corefnmn.families.classifier.network import Network
from corefnmn.inference import intervention, utterances
from corefnmn.inference.intervention import Maps
from corefnmn.inference.reporting import report
from corefnmn.inference.utterances import Utterance
from corefnmn.io.images import Picture
from corefnmn.parsing.mentions import History, mentions
from corefnmn.parsing.prompts import Sentence
from corefnmn.parsing.word_parser import reader_for
from nmn_lang.backend.calls import Trace
from nmn_lang.backend.table import Table, tabulate
from nmn_lang.compiler.checker import ProgramLike
from nmn_lang.compiler.lowering import lower
from nmn_lang.errors import NmnError
from nmn_lang.syntax.program import Program


@dataclass(frozen=True)
class _State:
    """Never changed, so an error loses nothing, and `undo` has only to drop one."""

    result: Result  # of the whole dialog
    maps: dict[int, NDArray[np.float32]]  # that replace steps' own
    script: BoundProgram = BoundProgram(Program(), lower(Program()), 0, ())  # noqa: RUF009
    done: tuple[Table, Trace] | None = None
    history: History = History()  # noqa: RUF009
    said: tuple[tuple[ProgramLike, Utterance | None], ...] = ()
    asked: tuple[Sentence | None, ...] = ()  # the words of the caption and of each round


class Dialog:
    """A dialog about one image, which is encoded once. Get one from `Model.dialog`."""

    def __init__(self, network: Network, picture: Picture) -> None:
        self._network, self._picture = network, picture
        self._images = network.look([picture])
        self._states = [_State(network.blank(picture, self._images), {})]

    @property
    def program(self) -> Program:
        """All that has been run. Running it whole gives the same answers, but for `intervene`."""
        return self._states[-1].script.program

    @property
    def result(self) -> Result:
        """Of all that has been run."""
        return self._states[-1].result

    def run(self, program: ProgramLike) -> Result:
        """Run more statements, and return their result. An error leaves the dialog as it was."""
        return self._go_on(program, None)

    def ask(self, question: str) -> Result:
        """Predict a question's program and run it.

        A question that cannot be read has no answer and a warning, and leaves the dialog as it was.
        """
        utterance = self._question(question)
        if utterance.reading.program is None:
            return utterances.with_words(self._states[0].result, [utterance])
        return self._go_on(utterance.program, utterance)

    def caption(self, text: str) -> Result:
        """Fill the pool before the first round, from English or from an attention's program."""
        if (program := caption_program(text)) is not None:
            return self.run(program)
        utterance = self._caption(text)
        return self._go_on(utterance.program, utterance)

    def intervene(self, maps: Maps) -> Result:
        """Put these maps in the place of steps' own, run on from there, and return the whole.

        Questions keep the programs that they were given. Later rounds see the new maps too.
        """
        now = self._states[-1]
        given = intervention.by_step(maps, now.script.dag, self._network.map_shape(self._images))
        state = replace(self._states[0], maps=now.maps | given)
        for program, utterance in now.said:
            state, _ = self._after(state, program, utterance)
        self._states.append(state)
        return state.result

    def undo(self) -> None:
        """Take back the last `run`, `ask`, `caption` or `intervene` that changed the dialog."""
        if len(self._states) == 1:
            raise NmnError("there is nothing to undo")
        self._states.pop()

    def _repr_html_(self) -> str:
        return self.result._repr_html_()

    def _question(self, text: str) -> Utterance:
        return utterances.read_question(reader_for(self._network), text, self._states[-1].history)

    def _caption(self, text: str) -> Utterance:
        return utterances.read_caption(reader_for(self._network), text)

    def _go_on(self, program: ProgramLike, utterance: Utterance | None) -> Result:
        state, result = self._after(self._states[-1], program, utterance)
        self._states.append(state)
        return result

    def _after(
        self, state: _State, program: ProgramLike, utterance: Utterance | None
    ) -> tuple[_State, Result]:
        network, history = self._network, state.history
        script = prepare(
            program, network.vocabulary, after=state.script, modules=network.module_names
        )
        script = replace(script, warnings=()) if utterance else script  # it has its own
        table, given = tabulate(script.dag), None
        if state.maps:
            given = intervention.as_table(state.maps, script.dag, self._images.features.shape[1])
        words = utterance.reading.prompt.words if utterance else None
        turns = script.dag.turns[script.first_turn :]
        asked = (*state.asked, *(words for turn in turns if turn.kind != "peek"))
        with network.inference_mode():
            trace = network.trace([table], self._images, state.done, given, asked=asked)
            result = next(report(network, script, [self._picture], self._images, trace, state.maps))
        for round_ in result.turns:
            if network.generator is not None and round_.kind != "peek":
                found = mentions({step.id: step for step in round_.steps}, network.vocabulary)
                heard = words or network.stand_in((s.module, s.text) for s in round_.steps)
                history = history.after(network, heard, found, round_.answer)
        result = utterances.with_words(result, [utterance]) if utterance else result
        whole = replace(
            result,
            warnings=list(dict.fromkeys([*state.result.warnings, *result.warnings])),
            caption=state.result.caption or result.caption,
            rounds=[*state.result.rounds, *result.rounds],
        )
        said = (*state.said, (program, utterance))
        return _State(whole, state.maps, script, (table, trace), history, said, asked), result
