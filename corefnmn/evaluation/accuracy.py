"""The evaluation loop."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TextIO, cast, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from corefnmn.api import Model, load, refuse_photo
from corefnmn.core.model_folder import files_in
from corefnmn.datasets.dialogs import Dialogs
from corefnmn.datasets.split import Split
from corefnmn.datasets.visdial import store
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.evaluation.scores import Evaluation, Tally
from corefnmn.families.classifier.compiled_batch import true_answers
from corefnmn.families.classifier.prediction import Predictions, Predictor, Programs
from corefnmn.families.classifier.splits import files_of, open_split
from corefnmn.families.visdial.evaluation import Ranking, rank
from corefnmn.families.visdial.network import VisDialModel
from corefnmn.io import files
from corefnmn.io.progress import Advance, progress
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.arrays import Index, numbered
from nmn_lang.backend.calls import Images
from nmn_lang.errors import NmnError
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Statement

# Images in a batch, and in one pass of the CNN, which on a CPU should stay within its cache.
_SIZES = {"cpu": (512, 16), "cuda": (2048, 1024)}


def evaluate(
    data: str | Path,
    model: Model | str | Path = "digits",
    *,
    split: str = "test",
    programs: str | None = None,
    own_history: bool = False,
    mask: bool = True,
    max_images: int | None = None,
    predictions: str | Path | None = None,
    ranks_out: str | Path | None = None,
    device: str | torch.device = "auto",
    force: bool = False,
    show_progress: bool = False,
) -> Evaluation | Ranking:
    """Score a model's answers to a split's questions.

    `programs` is `predicted` (the default, given a generator and questions), `soft` or `gold`.
    The pool hears the true answers to earlier rounds, or with `own_history` the model's own; the
    result's `other_history` has the other case. Without `mask`, the generator may write anything.
    `predictions` names a JSON Lines file to write, with one line for each round. `device` is where
    a model given by name or folder is loaded.
    VisDial is ranked on its true history alone; `ranks_out` names a file for its challenge.
    """
    if max_images is not None and max_images < 1:
        raise NmnError("max_images must be at least 1")
    if programs not in (None, *get_args(Programs)):
        raise NmnError(f"unknown programs '{programs}'", hint="they are predicted, soft or gold")
    outputs = [None if path is None else Path(path) for path in (predictions, ranks_out)]
    used = [*files_of(data), *files_in(model.name if isinstance(model, Model) else model)]
    for output in filter(None, outputs):
        files.refuse_as_output(output, used)
        used.append(output)
        files.refuse_to_overwrite(output, force)
    refuse_photo(model, "scored")
    model = model if isinstance(model, Model) else load(model, device)
    if store.is_at(data):
        if not isinstance(model, VisDialModel):
            raise NmnError(f"{model.name} is not a VisDial model", hint="name one with --model")
        if own_history or not mask:
            raise NmnError("VisDial is ranked on its true history, and with the mask")
        dialogs, kind = VisDial(data, split), programs or "predicted"
        count = min(len(dialogs), max_images or len(dialogs))
        return rank(dialogs, model, kind, count, outputs[0], outputs[1], show_progress)
    if ranks_out is not None:
        raise NmnError(f"only VisDial has ranks to write, and {data} is not a folder of that")
    examples = open_split(data, split, model.config)
    programs = programs or ("predicted" if model.generator and examples.has_questions else "gold")
    if programs == "gold" and not mask:
        raise NmnError("the mask can be turned off only where programs are predicted")
    predictor = Predictor(model, cast(Programs, programs), masked=mask)
    examples = examples.for_scoring(model, gold=programs == "gold")
    count = min(len(examples), max_images or len(examples))
    histories = own_history, not own_history
    with (
        progress("evaluating", count, shown=show_progress) as advance,
        files.text_file(predictions) as file,
    ):
        tallies = tally(model, predictor, examples, range(count), histories, advance, file)
    first, second = (
        t.evaluation("none" if model.baseline else programs, "own" if own else "true")
        for t, own in zip(tallies, histories, strict=True)
    )
    return replace(first, other_history=second)


def tally(
    model: Model,
    predictor: Predictor,
    examples: Split,
    indices: range,
    histories: Sequence[bool] = (False,),
    advance: Advance | None = None,
    file: TextIO | None = None,
) -> list[Tally]:
    """Score these images, on true history (False) or the model's own (True), in turn.

    `file` gets a line for each round, on the first of the histories.
    """
    tallies = [Tally() for _ in histories]
    size, at_once = _SIZES.get(model.device.type, _SIZES["cpu"])
    for start in range(0, len(indices), size):
        some = indices[start : start + size]
        dialogs = examples.dialogs(some)
        dialogs = dialogs if model.config.refer else dialogs.without_refer()
        with model.inference_mode():
            parts = torch.split(examples.fetch(some).to(model.device), at_once)
            features = torch.cat([model.see(examples.render(part)).features for part in parts])
        for total, own in zip(tallies, histories, strict=True):
            said = predictor(Images(features, model.encoder.boxes), dialogs, own)
            right = _are_right(said.answer, dialogs, model.vocabulary)
            _count_answers(total, dialogs, right & (said.answer >= 0))
            _count_programs(total, dialogs, said, predictor)
            if file is not None and total is tallies[0]:
                _write(file, dialogs.records(some), said, model, predictor)
        if advance:
            advance(len(some))
    return tallies


def _are_right(said: Index, dialogs: Dialogs, vocabulary: Vocabulary) -> NDArray[np.bool_]:
    """Without a program, the data cannot tell a count from a digit: six is then 6."""
    numerals = {word: str(n) for n, word in enumerate(vocabulary.counts)}
    ours, theirs = (
        np.array([numerals.get(answer, answer) for answer in answers])
        for answers in (vocabulary.answers, dialogs.answers)
    )
    right: NDArray[np.bool_] = said == true_answers(dialogs, vocabulary)
    loose = np.flatnonzero(dialogs.columns.program < 0)
    right[loose] = ours[said[loose]] == theirs[dialogs.columns.answer[loose]]
    return right


def _count_answers(total: Tally, dialogs: Dialogs, right: NDArray[np.bool_]) -> None:
    distance = dialogs.columns.distance
    total.check("all", right)
    total.add("type", right, dialogs.columns.type, dialogs.types)
    total.add("round", right, dialogs.place + 1)
    total.add("distance", right[distance > 0], distance[distance > 0])
    if (distance > 1).any():
        total.check("distant", right[distance > 1])


def _count_programs(total: Tally, dialogs: Dialogs, said: Predictions, by: Predictor) -> None:
    if said.reading is None:
        return

    def checks(program: int, number: int) -> tuple[bool, ...]:
        gold, reading = dialogs.statement(program) if program >= 0 else None, said.readings[number]
        run = by.program(reading)
        return (
            _written(reading.program) == _written(gold),
            _layout(reading.layout if run is None else run) == _layout(gold),
            reading.layout is None,
            reading.layout is not None and run is None,
        )

    program = dialogs.columns.program
    first, which = numbered((program + 1) * len(said.readings) + said.reading)
    held = np.array(list(map(checks, program[first].tolist(), said.reading[first].tolist())))
    for name, holds in zip(("program", "layout", "invalid", "unread"), held[which].T, strict=True):
        holds = holds[program >= 0] if name in ("program", "layout") else holds
        if len(holds):
            total.check(name, holds)


def _write(
    file: TextIO,
    records: Iterator[dict[str, object]],
    said: Predictions,
    model: Model,
    by: Predictor,
) -> None:
    rounds = zip(records, said.answer.tolist(), said.confidence.tolist(), strict=True)
    for row, (record, answer, confidence) in enumerate(rounds):
        record["prediction"] = model.vocabulary.answers[answer] if answer >= 0 else None
        record["confidence"] = round(confidence, 4) if answer >= 0 else None
        if said.reading is not None:
            record["predicted_program"] = _written(by.program(said.readings[said.reading[row]]))
        file.write(json.dumps(record) + "\n")


@lru_cache(maxsize=4096)
def _written(program: Statement | None) -> str | None:
    return None if program is None else infix(program)


@lru_cache(maxsize=4096)
def _layout(program: Statement | None) -> str | None:
    return None if program is None else Program([program]).layout().to_rpn()
