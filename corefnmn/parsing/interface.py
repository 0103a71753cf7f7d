"""The interface between the dialog loop and whatever turns English into programs."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from nmn_lang.compiler.lowering import Step
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Caption, Node


@dataclass(frozen=True, eq=False, kw_only=True)
class Utterance:
    """A question or a caption in English, with the program that a parser gave it."""

    text: str
    program: Node | None  # None if the parser declined it; for a caption, an attention
    is_caption: bool = False
    words: tuple[str, ...]
    attention: NDArray[np.float32] = field(repr=False)  # [RPN tokens, words]
    probability: float | None = None  # of this program; None if rules made it
    warnings: tuple[str, ...] = ()

    @property
    def statements(self) -> Program:
        """Its statement, or none if it was declined."""
        if self.program is None:
            return Program()
        return Program([Caption(self.program) if self.is_caption else self.program])

    @property
    def run_inputs(self) -> Hashable:
        """All that its answer depends on. A round is run again only if this changes."""
        return self.program


class WrittenTurn(NamedTuple):
    """A round or a caption that the user gave as a program."""

    steps: Mapping[int, Step]  # by id, inputs first
    is_caption: bool


History = TypeVar("History")
Parsed = TypeVar("Parsed", bound=Utterance)


class QuestionParser(Protocol[History, Parsed]):
    """Writes a question's program, given the dialog so far. It never sees the image.

    A history is whatever the parser wants to keep of a dialog, and is never changed in place.
    """

    def empty_history(self) -> History: ...

    def parse(self, questions: Sequence[str], histories: Sequence[History]) -> list[Parsed]:
        """Each question, as the round after its history. One that is declined has a warning."""

    def readings(self, question: str, history: History, width: int) -> list[Parsed]:
        """The programs that a search of this width finds for a question, the likeliest first.

        They may repeat, and include ones that `parse` would decline. Each has its probability.
        """

    def parse_caption(self, caption: str) -> Parsed:
        """Raises `NmnError` if it cannot, since all that follows may rest on the caption."""

    def remember(self, history: History, turn: Parsed | WrittenTurn, answer: str | None) -> History:
        """The history after a turn. A caption has no answer, and a round's may not be known yet."""
