"""The evaluation loop."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch

from corefnmn import files
from corefnmn.data.batch import Split
from corefnmn.data.mnist_dialog.split import MnistDialog
from corefnmn.model import Model, load
from corefnmn.progress import Advance, progress
from nmn_lang.errors import NmnError

_BATCH_SIZE = 64  # images


@dataclass(frozen=True)
class Evaluation:
    """Accuracies are fractions."""

    questions: int
    accuracy: float
    by_type: dict[str, float]


def evaluate(
    data: str | Path,
    model: Model | str | Path = "digits",
    *,
    split: str = "test",
    own_history: bool = False,
    max_images: int | None = None,
    predictions: str | Path | None = None,
    device: str | torch.device = "auto",
    force: bool = False,
    show_progress: bool = False,
) -> Evaluation:
    """Score a model's answers to a split's gold programs.

    The pool hears the true answers to earlier rounds, or with `own_history` the model's own.
    `predictions` names a JSON Lines file to write, with one line for each round. `device` is where
    a model given by name or folder is loaded.
    """
    if max_images is not None and max_images < 1:
        raise NmnError("max_images must be at least 1")
    if predictions is not None:
        files.refuse_to_overwrite(Path(predictions), force)
    model = model if isinstance(model, Model) else load(model, device)
    examples = MnistDialog(data, split)
    count = min(len(examples), max_images or len(examples))
    with ExitStack() as stack:
        advance = stack.enter_context(progress("evaluating", count, shown=show_progress))
        records = predict(model, examples, count, own_history, advance)
        if predictions is not None:
            records = _written(records, stack.enter_context(files.replacing(Path(predictions))))
        return score(records)


def predict(
    model: Model,
    examples: Split,
    count: int,
    own_history: bool = False,
    advance: Advance | None = None,
) -> Iterator[dict[str, object]]:
    """The record of each round about the first `count` images, with the model's answer added."""
    for start in range(0, count, _BATCH_SIZE):
        indices = range(start, min(count, start + _BATCH_SIZE))
        with model.inferring():
            best, ids = model(examples.batch(indices), own_history=own_history).max(1)
        answers = (model.vocabulary.answers[i] for i in ids.tolist())
        rows = zip(examples.records(indices), answers, best.exp().tolist(), strict=True)
        for record, answer, confidence in rows:
            yield record | {"prediction": answer, "confidence": round(confidence, 4)}
        if advance:
            advance(len(indices))


def score(records: Iterator[dict[str, object]]) -> Evaluation:
    asked: Counter[str] = Counter()
    right: Counter[str] = Counter()
    for record in records:
        asked[str(record["type"])] += 1
        right[str(record["type"])] += record["prediction"] == record["answer"]
    by_type = {kind: right[kind] / asked[kind] for kind in sorted(asked)}
    return Evaluation(asked.total(), right.total() / asked.total(), by_type)


def _written(records: Iterator[dict[str, object]], path: Path) -> Iterator[dict[str, object]]:
    with path.open("w", encoding="utf-8") as file:
        for record in records:
            file.write(json.dumps(record) + "\n")
            yield record
