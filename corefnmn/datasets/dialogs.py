"""Dialogs and lone questions, as data sets give them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corefnmn.core.sketch import Sketch
from nmn_lang.backend.arrays import Index, numbered, places_in_runs
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Caption, Node, Statement, rewritten

_infix = lru_cache(maxsize=4096)(infix)


class Wording(NamedTuple):
    """A question or a caption without an image, to teach the generator."""

    text: str
    program: Node | Sketch | None  # None if no program means it
    is_caption: bool = False
    has_pool: bool = False


class Line(NamedTuple):
    """One round of a dialog, or its caption."""

    statement: Statement | None  # None if the data has only the question
    answer: str | None = None
    question: str | None = None
    type: str | None = None


class Columns(NamedTuple):
    """One item for each statement, dialog after dialog. The first four are -1 for none."""

    program: Index
    answer: Index  # as later rounds are to hear it
    question: Index
    type: Index
    distance: Index  # rounds back to the referent, or 0
    scored: Index  # 0 for a caption, and for a round that has no one true answer
    is_round: Index


@dataclass(frozen=True)
class Dialogs:
    """A batch of dialogs as arrays of numbers, so that nothing is done in Python for each round."""

    image: Index  # [dialogs] places in the batch of images
    dialog: Index  # [statements]
    columns: Columns
    statement: Callable[[int], Statement]  # these four say what the columns' numbers stand for
    answers: Sequence[str]
    questions: Sequence[str]
    types: Sequence[str]

    @staticmethod
    def of(dialogs: Sequence[Sequence[Line]], images: Sequence[int]) -> "Dialogs":
        lines = [line for dialog in dialogs for line in dialog]
        columns, tables = [], []
        for values in zip(*lines, strict=True):
            tables.append([value for value in dict.fromkeys(values) if value is not None])
            numbers = {value: number for number, value in enumerate(tables[-1])}
            columns.append(np.array([numbers.get(value, -1) for value in values]))
        is_round = np.array([not isinstance(line.statement, Caption) for line in lines], np.int64)
        columns += [np.zeros_like(is_round), is_round * (columns[1] >= 0), is_round]
        dialog = np.repeat(np.arange(len(dialogs)), list(map(len, dialogs)))
        statements, *words = tables
        return Dialogs(np.array(images), dialog, Columns(*columns), statements.__getitem__, *words)

    @property
    def rounds(self) -> Index:
        """The statements that are rounds."""
        return np.flatnonzero(self.columns.is_round)

    @property
    def place(self) -> Index:
        """Of each statement in its dialog, from 0."""
        return places_in_runs(self.dialog)

    def answer_ids(self, known: Sequence[str]) -> Index:
        """Each round's answer as a place in a model's `known` answers; -1 if it lacks it."""
        places = {answer: place for place, answer in enumerate(known)}
        table = np.array([places.get(answer, -1) for answer in self.answers])
        ids: Index = table[self.columns.answer[self.rounds]]
        return ids

    def only(self, kept: NDArray[np.bool_]) -> "Dialogs":
        """These statements, in the dialogs that have any."""
        dialog = self.dialog[kept]
        first, number = numbered(dialog)
        columns = Columns(*(column[kept] for column in self.columns))
        return replace(self, image=self.image[dialog[first]], dialog=number, columns=columns)

    def without_refer(self) -> "Dialogs":
        """For a plain NMN, which looks in the image for whatever is spoken of."""
        return replace(self, statement=lambda number: without_refer(self.statement(number)))

    def records(self, indices: Sequence[int]) -> Iterator[dict[str, object]]:
        """What reports say of each round of scored dialogs about the images `indices`."""
        where = self.image[self.dialog], places_in_runs(self.image)[self.dialog], self.place + 1
        rows = np.stack([*where, *self.columns[:5]], 1).tolist()
        for image, dialog, number, program, answer, question, kind, distance in rows:
            yield {
                "image": indices[image],
                "dialog": dialog,
                "round": number,
                "type": self.types[kind],
                "question": self.questions[question] if question >= 0 else None,
                "program": _infix(self.statement(program)) if program >= 0 else None,
                "distance": distance or None,
                "answer": self.answers[answer],
            }


@lru_cache(maxsize=65536)
def without_refer(statement: Statement) -> Statement:
    if isinstance(statement, Caption):
        return statement
    assert isinstance(statement, Node)
    return rewritten(
        statement, lambda _, n: ("Find" if n.module == "Refer" else n.module, n.argument)
    )
