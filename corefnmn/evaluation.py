"""The evaluation loop."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TextIO, cast, get_args

import torch

from corefnmn import files
from corefnmn.data.dialogs import records
from corefnmn.data.splits import Split, open_split
from corefnmn.model import Model, load
from corefnmn.prediction import Prediction, Predictor, Programs
from corefnmn.progress import Advance, progress
from corefnmn.scores import Evaluation, Tally
from nmn_lang.errors import NmnError
from nmn_lang.printers import infix
from nmn_lang.program import Program
from nmn_lang.tree import Statement

_BATCH_SIZE = 64  # images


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
    device: str | torch.device = "auto",
    force: bool = False,
    show_progress: bool = False,
) -> Evaluation:
    """Score a model's answers to a split's questions.

    `programs` is `predicted` (the default, if the model has a generator), `soft` or `gold`. The
    pool hears the true answers to earlier rounds, or with `own_history` the model's own; the
    result's `other_history` has the other case. Without `mask`, the generator may write anything.
    `predictions` names a JSON Lines file to write, with one line for each round. `device` is where
    a model given by name or folder is loaded.
    """
    if max_images is not None and max_images < 1:
        raise NmnError("max_images must be at least 1")
    if programs not in (None, *get_args(Programs)):
        raise NmnError(f"unknown programs '{programs}'", hint="they are predicted, soft or gold")
    if predictions is not None:
        files.refuse_to_overwrite(Path(predictions), force)
    model = model if isinstance(model, Model) else load(model, device)
    programs = programs or ("predicted" if model.generator else "gold")
    if programs == "gold" and not mask:
        raise NmnError("the mask can be turned off only where programs are predicted")
    predictor = Predictor(model, cast(Programs, programs), masked=mask)
    examples = open_split(data, split)
    count = min(len(examples), max_images or len(examples))
    histories = own_history, not own_history
    with ExitStack() as stack:
        advance = stack.enter_context(progress("evaluating", count, shown=show_progress))
        file = None
        if predictions is not None:
            path = stack.enter_context(files.replacing(Path(predictions)))
            file = stack.enter_context(path.open("w", encoding="utf-8"))
        tallies = tally(model, predictor, examples, count, histories, advance, file)
    first, second = (
        t.evaluation("none" if model.baseline else programs, "own" if own else "true")
        for t, own in zip(tallies, histories, strict=True)
    )
    return replace(first, other_history=second)


def tally(
    model: Model,
    predictor: Predictor,
    examples: Split,
    count: int,
    histories: Sequence[bool] = (False,),
    advance: Advance | None = None,
    file: TextIO | None = None,
) -> list[Tally]:
    """Score the first `count` images, on true history (False) or the model's own (True), in turn.

    `file` gets a line for each round, on the first of the histories.
    """
    tallies = [Tally() for _ in histories]
    for start in range(0, count, _BATCH_SIZE):
        indices = range(start, min(count, start + _BATCH_SIZE))
        about = [examples.dialogs(index) for index in indices]
        if not model.config.refer:
            about = [[dialog.without_refer() for dialog in dialogs] for dialogs in about]
        dialogs = [dialog for some in about for dialog in some]
        image_of = [row for row, some in enumerate(about) for _ in some]
        facts = [r for i, some in zip(indices, about, strict=True) for r in records(i, some)]
        gold = [statement for dialog in dialogs for statement in dialog.statements]
        with model.inferring():
            images = model.see(examples.pixels(indices))
        for total, own in zip(tallies, histories, strict=True):
            rounds = (r for dialog in predictor(images, dialogs, image_of, own) for r in dialog)
            for fact, wanted, said in zip(facts, gold, rounds, strict=True):
                record = _counted(total, fact, wanted, said)
                if file is not None and total is tallies[0]:
                    file.write(json.dumps(record) + "\n")
        if advance:
            advance(len(indices))
    return tallies


def _counted(
    total: Tally, facts: dict[str, object], gold: Statement, said: Prediction
) -> dict[str, object]:
    confidence = None if said.confidence is None else round(said.confidence, 4)
    record = facts | {"prediction": said.answer, "confidence": confidence}
    total.add(record)
    if (reading := said.reading) is not None:
        record["predicted_program"] = _written(said.program)
        layout = reading.layout if said.program is None else said.program
        total.check("program", _written(reading.program) == _written(gold))
        total.check("layout", _layout(layout) == _layout(gold))
        total.check("invalid", reading.layout is None)
        total.check("unread", reading.layout is not None and said.program is None)
    return record


@lru_cache(maxsize=4096)
def _written(program: Statement | None) -> str | None:
    return None if program is None else infix(program)


@lru_cache(maxsize=4096)
def _layout(program: Statement | None) -> str | None:
    return None if program is None else Program([program]).layout().to_rpn()
