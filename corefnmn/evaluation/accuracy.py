"""Scores a batch of predicted answers and programs against a data set's."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from corefnmn.datasets.dialogs import Dialogs
from corefnmn.evaluation.scores import Tally
from corefnmn.parsing.generator_parser import Generated
from corefnmn.text.answers import answer_key
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.arrays import Index, numbered
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Statement


class Predictions(NamedTuple):
    """A model's output for each round of a batch of dialogs."""

    answer: Index  # [rounds] places in the vocabulary's answers; -1 if no program was run
    confidence: NDArray[np.float32]  # [rounds]
    parse: Index | None = None  # [rounds] places in `parses`, unless the programs were gold
    parses: Sequence[Generated] = ()


def score(
    total: Tally,
    dialogs: Dialogs,
    predicted: Predictions,
    vocabulary: Vocabulary,
    *,
    any_spelling: bool = False,
) -> None:
    """Add a batch to the tally. With `any_spelling`, "six" and "6" are one answer in all rounds."""
    right = _are_right(predicted.answer, dialogs, vocabulary, any_spelling)
    right &= predicted.answer >= 0
    distance = dialogs.columns.distance
    total.check("all", right)
    total.add("type", right, dialogs.columns.type, dialogs.types)
    total.add("round", right, dialogs.place + 1)
    total.add("distance", right[distance > 0], distance[distance > 0])
    total.check("distant", right[distance > 1])
    if predicted.parse is not None:
        _count_programs(total, dialogs, predicted.parse, predicted.parses)


def _are_right(
    predicted: Index, dialogs: Dialogs, vocabulary: Vocabulary, any_spelling: bool
) -> NDArray[np.bool_]:
    """Whether each answer is right.

    Without a program, the data cannot tell a count from a digit, so "six" then matches "6".
    """
    model_answers, data_answers = (
        np.array(list(map(answer_key, answers)))
        for answers in (vocabulary.answers, dialogs.answers)
    )
    right: NDArray[np.bool_] = predicted == dialogs.answer_ids(vocabulary.answers)
    loose = np.flatnonzero((dialogs.columns.program < 0) | any_spelling)
    right[loose] = model_answers[predicted[loose]] == data_answers[dialogs.columns.answer[loose]]
    return right


def _count_programs(
    total: Tally, dialogs: Dialogs, places: Index, parses: Sequence[Generated]
) -> None:
    """Compare each round's parse, `parses[places[round]]`, with its gold program."""

    def checks(program: int, number: int) -> tuple[bool, ...]:
        gold, parse = dialogs.statement(program) if program >= 0 else None, parses[number]
        run = parse.program
        return (
            _written(parse.worded) == _written(gold),
            _layout(parse.layout if run is None else run) == _layout(gold),
            parse.sketch is None,
            parse.sketch is not None and run is None,
        )

    program = dialogs.columns.program
    first, which = numbered((program + 1) * len(parses) + places)
    held = np.array(list(map(checks, program[first].tolist(), places[first].tolist())))
    same_program, same_layout, invalid, unread = held[which].T
    total.check("program", same_program[program >= 0])
    total.check("layout", same_layout[program >= 0])
    total.check("invalid", invalid)
    total.check("unread", unread)


def write_predictions(
    file: TextIO,
    records: Iterator[dict[str, object]],
    predicted: Predictions,
    vocabulary: Vocabulary,
) -> None:
    """A JSON line for each round: the data set's record of it, with the prediction."""
    rounds = zip(records, predicted.answer.tolist(), predicted.confidence.tolist(), strict=True)
    for row, (record, answer, confidence) in enumerate(rounds):
        record["prediction"] = vocabulary.answers[answer] if answer >= 0 else None
        record["confidence"] = round(confidence, 4) if answer >= 0 else None
        if predicted.parse is not None:
            record["predicted_program"] = _written(predicted.parses[predicted.parse[row]].program)
        file.write(json.dumps(record) + "\n")


@lru_cache(maxsize=4096)
def _written(program: Statement | None) -> str | None:
    return None if program is None else infix(program)


@lru_cache(maxsize=4096)
def _layout(program: Statement | None) -> str | None:
    return None if program is None else Program([program]).layout().to_rpn()
