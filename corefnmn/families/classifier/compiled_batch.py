"""Dialogs as the tensors that the network runs on. They are made on the host."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from torch import Tensor

from corefnmn.datasets.dialogs import Dialogs
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.arrays import Index, numbered
from nmn_lang.backend.join import link
from nmn_lang.backend.padding import Padding, lengthened
from nmn_lang.backend.pieces import piece
from nmn_lang.backend.plan import Plan
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import Argument, Table, shared_argument
from nmn_lang.syntax.tree import Caption, Node, rewritten


class Work(NamedTuple):
    """A text is written, and so a word; or it is spoken, by a token of one of the lessons."""

    plan: Plan
    answers: Tensor | None  # [rounds] for the pool to hear; None if it hears the model's own
    words: Tensor  # [arguments]
    seats: Tensor  # [arguments, 2] a lesson and a token, or -1 twice
    lesson: Tensor  # [rounds] or -1


def work_for(
    dialogs: Dialogs,
    vocabulary: Vocabulary,
    own_history: bool,
    lesson: Index | None,
    padding: Padding,
) -> Work:
    """`lesson` [statements] is the lesson that speaks a statement's texts, or -1."""
    program = dialogs.columns.program
    lesson = np.full_like(program, -1) if lesson is None else lesson
    first, which = numbered(np.where(lesson < 0, program, program.max() + 1 + lesson))
    pieces, spoken = [], []
    for number, row in zip(program[first].tolist(), lesson[first].tolist(), strict=True):
        statement = dialogs.statement(number)
        table, tokens = (piece(statement), ()) if row < 0 else open_piece(statement)
        pieces.append(table)
        spoken += [(row, token) for token in tokens]
    batch = link(pieces, which, dialogs.dialog, dialogs.image)
    plan = schedule(batch, in_turn=own_history, padding=padding)
    seats = np.full((len(batch.arguments), 2), -1)
    if spoken:
        seats[[argument.is_open for argument in batch.arguments]] = spoken
    return Work(
        plan,
        None if own_history else lengthened(true_answers(dialogs, vocabulary), plan.rounds),
        padding.rows("arguments", word_ids(batch.arguments, vocabulary), len(vocabulary.words)),
        padding.rows("arguments", seats, -1),
        lengthened(lesson[dialogs.rounds], plan.rounds, -1),
    )


def word_ids(arguments: Sequence[Argument], vocabulary: Vocabulary) -> Index:
    """Of the words between the brackets. A module that reads none gets the row after the last."""
    words = (text and vocabulary.read(signature.name, text) for signature, text in arguments)
    return np.array([vocabulary.word_ids[w] if w else len(vocabulary.words) for w in words])


def true_answers(dialogs: Dialogs, vocabulary: Vocabulary) -> Index:
    """Each round's answer, by the model's numbers; -1 for one that it lacks."""
    given = dialogs.columns.answer[dialogs.rounds]
    ids: Index = np.array([vocabulary.answer_ids.get(a, -1) for a in dialogs.answers])[given]
    return ids


@lru_cache(maxsize=16384)
def open_piece(root: Node, is_caption: bool = False) -> tuple[Table, tuple[int, ...]]:
    """A statement's table with its texts left open, and the token that each belongs to."""
    # Each text is replaced by where it stands, so that no two calls are merged.
    marked = rewritten(root, lambda i, n: (n.module, str(i) if n.signature.reads_text else None))
    table = piece(Caption(marked) if is_caption else marked)
    arguments = tuple(shared_argument(signature, None) for signature, _ in table.arguments)
    return replace(table, arguments=arguments), tuple(int(t) for _, t in table.arguments if t)
