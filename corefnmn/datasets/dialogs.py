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
    """A question or a caption with its program and no image, to train the program generator."""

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
    """A batch's statements as parallel arrays, dialog after dialog.

    The first four index the tables of `Dialogs`, and are -1 where a statement has none.
    """

    program: Index
    answer: Index  # as it goes into the history of later rounds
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
        """Collate dialogs. `images` gives each one's index in the batch of images."""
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
        """The indices of the statements that are rounds, and not captions."""
        return np.flatnonzero(self.columns.is_round)

    @property
    def place(self) -> Index:
        """Each statement's position in its dialog, from 0."""
        return places_in_runs(self.dialog)

    def answer_ids(self, known: Sequence[str]) -> Index:
        """Each round's answer as an index into a model's `known` answers, or -1 if absent."""
        places = {answer: place for place, answer in enumerate(known)}
        table = np.array([places.get(answer, -1) for answer in self.answers])
        ids: Index = table[self.columns.answer[self.rounds]]
        return ids

    def only(self, kept: NDArray[np.bool_]) -> "Dialogs":
        """Keep the statements that `kept` marks, and drop the dialogs that are left empty."""
        dialog = self.dialog[kept]
        first, number = numbered(dialog)
        columns = Columns(*(column[kept] for column in self.columns))
        return replace(self, image=self.image[dialog[first]], dialog=number, columns=columns)

    def without_refer(self) -> "Dialogs":
        """The same dialogs with Find in place of each Refer, for a plain NMN."""
        return replace(self, statement=lambda number: without_refer(self.statement(number)))

    def records(self, indices: Sequence[int]) -> Iterator[dict[str, object]]:
        """Yield each round's fields for reports. `indices` are the images' indices in the split.

        It is for the dialogs that are scored, and not for practice dialogs.
        """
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
    """The statement with Find in place of each Refer."""
    if isinstance(statement, Caption):
        return statement
    assert isinstance(statement, Node)
    return rewritten(
        statement, lambda _, n: ("Find" if n.module == "Refer" else n.module, n.argument)
    )
