"""Compiles a data set's dialogs to the tensors that the network runs on. It works on the host."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from corefnmn.datasets.dialogs import Dialogs
from corefnmn.parsing.layouts import open_piece
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.vocabulary import is_most
from nmn_lang.backend.arrays import Index, numbered
from nmn_lang.backend.join import link
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.backend.pieces import piece
from nmn_lang.backend.plan import Plan
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import Argument
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Statement


class CompiledBatch(NamedTuple):
    """A batch of dialogs, compiled to a plan and the indices of its text arguments.

    An argument is either a written word, or open: the word attention of one token of one of the
    generator's targets.
    """

    plan: Plan
    answers: Tensor | None  # [rounds] for the pool to hear; None if it hears the model's own
    words: Tensor  # [arguments] rows of the embedding
    sources: Tensor  # [arguments, 2] an open argument's target and token, or -1 twice
    target: Tensor  # [rounds] each one's target, or -1
    strings: tuple[str | None, ...]  # [arguments] as written, or empty


def compile_batch(
    dialogs: Dialogs,
    vocabulary: ClosedVocabulary,
    *,
    own_history: bool = False,
    target: Index | None = None,
    padding: Padding = UNPADDED,
    with_strings: bool = False,
) -> CompiledBatch:
    """`target` [statements] is the target whose attention gives a statement's texts, or -1.

    Strings differ from batch to batch, which a CUDA graph forbids, so only plug-ins get them,
    and batches that use Most.
    """
    program = dialogs.columns.program
    target = np.full_like(program, -1) if target is None else target
    first, which = numbered(np.where(target < 0, program, program.max() + 1 + target))
    pieces, sources, opened = [], [], []
    for number, row in zip(program[first].tolist(), target[first].tolist(), strict=True):
        statement = dialogs.statement(number)
        table, tokens = (piece(statement), ()) if row < 0 else open_piece(statement)
        pieces.append(table)
        sources += [(row, token) for token in tokens]
        opened.append((statement, tokens))
    joined = link(pieces, which, dialogs.dialog, dialogs.image)
    plan = schedule(joined, in_turn=own_history, padding=padding)
    source_table = np.full((len(joined.arguments), 2), -1)
    if sources:
        source_table[[argument.is_open for argument in joined.arguments]] = sources
    answers = None if own_history else dialogs.answer_ids(vocabulary.answers)
    with_strings |= any(is_most(g.signature.name) for stage in plan.stages for g in stage.groups)
    gold, arguments = _texts_of(opened), joined.arguments if with_strings else ()
    return CompiledBatch(
        plan=plan,
        answers=None if answers is None else lengthened(answers, plan.rounds),
        words=padding.rows(
            "arguments", word_ids(joined.arguments, vocabulary), len(vocabulary.words)
        ),
        sources=padding.rows("arguments", source_table, -1),
        target=lengthened(target[dialogs.rounds], plan.rounds, -1),
        strings=tuple(next(gold) if a.is_open else a.text for a in arguments),
    )


def _texts_of(opened: Iterable[tuple[Statement, Sequence[int]]]) -> Iterator[str | None]:
    """The texts that these tokens of each statement were written with."""
    for statement, tokens in opened:
        nodes = list(Program([statement]).nodes()) if tokens else []
        yield from (nodes[token].argument for token in tokens)


def word_ids(arguments: Sequence[Argument], vocabulary: ClosedVocabulary) -> Index:
    """Each argument's row of the embedding. One without a word gets the row after the last."""
    words = (text and vocabulary.read(signature.name, text) for signature, text in arguments)
    return np.array([vocabulary.word_ids.get(w or "", len(vocabulary.words)) for w in words])
