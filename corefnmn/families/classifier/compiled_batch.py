"""Compiles a data set's dialogs to the tensors that the network runs on. It works on the host."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from corefnmn.datasets.dialogs import Dialogs
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.phrase_vocabulary import PhraseVocabulary
from corefnmn.text.vocabulary import is_most
from nmn_lang.backend.arrays import Index, numbered
from nmn_lang.backend.join import link
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.backend.pieces import Pieces, lower_apart
from nmn_lang.backend.plan import Plan
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import Argument
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Statement

NewTexts = tuple[tuple[int, str, str], ...]  # each as its argument's row, its module and itself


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
    new_texts: NewTexts  # those that the embedding has no word for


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
    statements = list(map(dialogs.statement, program[first].tolist()))
    every_entry = own_history or bool(padding.spare)  # a Refer that is padding reads one
    pieces = lower_apart(statements, is_open=target[first] >= 0, every_entry=every_entry)
    joined = link(pieces.tables, which, dialogs.dialog, dialogs.image)
    # A subject's key follows from its statement and its answer.
    alike = (which * (len(dialogs.answers) + 1) + dialogs.columns.answer + 1)[dialogs.rounds]
    plan = schedule(
        joined, in_turn=own_history, padding=padding, every_key=own_history, alike=alike, mixed=True
    )
    sources = np.full((len(joined.arguments), 2), -1)
    opened = slice(len(sources) - len(pieces.token), None)
    sources[opened] = np.stack([target[first][pieces.statement], pieces.token], 1)
    answers = None if own_history else dialogs.answer_ids(vocabulary.answers)
    with_strings |= any(is_most(g.signature.name) for stage in plan.stages for g in stage.groups)
    gold, arguments = _open_texts(statements, pieces), joined.arguments if with_strings else ()
    return CompiledBatch(
        plan=plan,
        answers=None if answers is None else lengthened(answers, plan.rounds),
        words=padding.rows(
            "arguments", word_ids(joined.arguments, vocabulary), len(vocabulary.words)
        ),
        sources=padding.rows("arguments", sources, -1),
        target=lengthened(target[dialogs.rounds], plan.rounds, -1),
        strings=tuple(next(gold) if a.is_open else a.text for a in arguments),
        new_texts=new_texts(joined.arguments, vocabulary),
    )


def _open_texts(statements: Sequence[Statement], pieces: Pieces) -> Iterator[str | None]:
    """The text that each open argument was written with."""
    for place, token in zip(pieces.statement.tolist(), pieces.token.tolist(), strict=True):
        yield list(Program([statements[place]]).nodes())[token].argument


def word_ids(arguments: Sequence[Argument], vocabulary: ClosedVocabulary) -> Index:
    """Each argument's row of the embedding. One without a word gets the row after the last."""
    return np.array([vocabulary.word_id(*argument) for argument in arguments])


def new_texts(arguments: Sequence[Argument], vocabulary: ClosedVocabulary) -> NewTexts:
    """The arguments that are to be read by their phrase vectors."""
    if not isinstance(vocabulary, PhraseVocabulary):
        return ()
    phrases = (vocabulary.new_phrase(signature.name, text) for signature, text in arguments)
    return tuple((row, arguments[row].signature.name, p) for row, p in enumerate(phrases) if p)
