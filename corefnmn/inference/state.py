"""A dialog as a value: its image, its statements, and how far they have been run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from corefnmn.core.bound_program import EMPTY, BoundProgram, bind
from corefnmn.core.results import Candidate
from corefnmn.inference.encoded_images import EncodedImage
from corefnmn.inference.network import AnswerReader, DialogInputs, Network, Subject
from corefnmn.parsing.interface import QuestionParser, Utterance, WrittenTurn
from nmn_lang.backend.calls import Trace
from nmn_lang.backend.table import Table
from nmn_lang.compiler.checker import ProgramLike
from nmn_lang.syntax.program import Program

Binder = Callable[[Network, BoundProgram, Program], BoundProgram]


def bind_parsed(network: Network, earlier: BoundProgram, program: Program) -> BoundProgram:
    """Bind a parser's program. Its warnings are dropped, since the parser has given its own."""
    whole = bind(program, network.config, network.vocabulary, after=earlier)
    return replace(whole, warnings=earlier.warnings)


class Progress(NamedTuple):
    """The part of a dialog that has been run."""

    program: BoundProgram = EMPTY
    answers: tuple[str | None, ...] = ()  # of the caption, which is None, and of each round
    values: tuple[Table, Trace] | None = None  # to go on from; kept only if it ran alone
    reader: AnswerReader | None = None  # of its last run
    pool: Sequence[Candidate] = ()  # as it was reported; later rounds may have added to its end
    subjects: tuple[Subject, ...] = ()


class Remembered(NamedTuple):
    """A parser's history of a dialog's first turns."""

    history: Any
    turns: int
    answers: int  # how many of those turns are no peeks


@dataclass(frozen=True, eq=False)
class DialogState:
    """Never changed, so an error loses nothing, and `undo` has only to drop the last."""

    image: EncodedImage
    program: BoundProgram = EMPTY  # all statements, run or not; its warnings are still to be shown
    utterances: Mapping[int, Utterance] = field(default_factory=dict)  # by statement, if English
    maps: Mapping[int, NDArray[np.float32]] = field(default_factory=dict)  # to replace steps' own
    told: Sequence[str | None] | None = None  # as in `DialogInputs`, one for each round
    maps_are_true: bool = False  # whether `maps` are still of what their steps' words say
    done: Progress = field(default_factory=Progress)
    remembered: Remembered | None = None  # so that `history` need not start anew

    @property
    def has_work(self) -> bool:
        return len(self.program.program.statements) > len(self.done.program.program.statements)

    @property
    def inputs(self) -> DialogInputs:
        """What the network is told. A turn that was written has None for its English."""
        turns = (turn for turn in self.program.dag.turns if turn.kind != "peek")
        utterances = (self.utterances.get(turn.statement) for turn in turns)
        questions = [utterance.text if utterance else None for utterance in utterances]
        replaced = () if self.maps_are_true else self.maps.keys()
        return DialogInputs(self.program.dag, questions, replaced, self.told)

    @property
    def pending_utterances(self) -> list[Utterance]:
        """Those that have not been run."""
        done = len(self.done.program.program.statements)
        return [utterance for place, utterance in self.utterances.items() if place >= done]

    def with_turn(self, turn: ProgramLike | Utterance) -> Self:
        """With a written program or a parsed utterance added, but not yet run."""
        if isinstance(turn, Utterance):
            return self.with_utterances([turn])
        network = self.image.network
        whole = bind(turn, network.config, network.vocabulary, after=self.program)
        return replace(self, program=whole)

    def with_utterances(
        self, utterances: Sequence[Utterance], binder: Binder = bind_parsed
    ) -> Self:
        """With their programs added, but not yet run. One that was declined leaves no trace.

        A batch passes a cached `binder`, so that dialogs with equal programs share the work.
        """
        parsed = [utterance for utterance in utterances if utterance.program is not None]
        if not parsed:
            return self
        program = Program(s for utterance in parsed for s in utterance.statements.statements)
        first = len(self.program.program.statements)
        return replace(
            self,
            program=binder(self.image.network, self.program, program),
            utterances={**self.utterances, **dict(enumerate(parsed, first))},
        )

    def history(self, parser: QuestionParser[Any, Any]) -> Any:
        """The dialog so far, in the parser's terms."""
        history, first_turn, heard = self.remembered or (parser.empty_history(), 0, 0)
        answers = iter(self.done.answers[heard:])
        for turn in self._turns(first_turn):
            history = parser.remember(history, turn, next(answers, None))
        return history

    def remembering(self, earlier: "DialogState", history: Any) -> Self:
        """With the `history` of an earlier state of this dialog at hand, if that had been run."""
        if earlier.has_work or earlier is self:
            return self
        turns, answers = len(earlier.program.dag.turns), len(earlier.done.answers)
        return replace(self, remembered=Remembered(history, turns, answers))

    def _turns(self, first: int) -> Iterator[Utterance | WrittenTurn]:
        dag = self.program.dag
        for turn in dag.turns[first:]:
            if turn.statement in self.utterances:
                yield self.utterances[turn.statement]
            elif turn.kind != "peek":
                steps = {index: dag.steps[index] for index in dag.steps_of(turn)}
                yield WrittenTurn(steps, is_caption=turn.kind == "caption")
