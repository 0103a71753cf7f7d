"""Makes the data set: scenes drawn at random, dialogs about them, and the file."""

from functools import cache
from pathlib import Path
from random import Random

import numpy as np

from corefnmn.datasets import mnist
from corefnmn.datasets.mnist import Digits
from corefnmn.datasets.mnist_dialog import practice, questions, store
from corefnmn.datasets.mnist_dialog.store import Arrays
from corefnmn.datasets.mnist_dialog.truth import Scene
from corefnmn.datasets.split_names import SPLITS
from corefnmn.io import files, hdf5
from corefnmn.io.progress import Advance, progress
from corefnmn.text.digits import ANSWERS, ATTRIBUTES, CELLS
from nmn_lang.errors import NmnError
from nmn_lang.syntax.printers import infix

DIALOGS = 3  # for each image
_VALID_SHARE = 12  # one in so many of MNIST's training digits is kept for the valid split

_infix = cache(infix)


def generate(
    out: Path,
    mnist_folder: Path | None = None,
    *,
    seed: int = 0,
    sizes: tuple[int, int, int] = (30_000, 10_000, 10_000),
    force: bool = False,
    show_progress: bool = False,
) -> Path:
    """Write the set into the folder `out`, and return its file. `sizes` are train, valid, test."""
    if min(sizes) < 1:
        raise NmnError("each split needs at least one image")
    path = out / store.FILE_NAME
    files.refuse_to_overwrite(path, force)
    source = mnist.load(mnist_folder)
    images, labels = source.train.images, source.train.labels
    cut = len(labels) - len(labels) // _VALID_SHARE
    digits = Digits(images[:cut], labels[:cut]), Digits(images[cut:], labels[cut:]), source.test
    tables = _Tables()
    arrays: Arrays = {}
    with (
        hdf5.writing(path) as file,
        progress("generating", sum(sizes), shown=show_progress) as advance,
    ):
        for number, split in enumerate(SPLITS):
            scenes = _scenes(digits[number], sizes[number], np.random.default_rng([seed, number]))
            dialogs = _dialogs(scenes["cells"].tolist(), f"{seed} {split}", split, tables, advance)
            arrays |= {f"{split}/{name}": array for name, array in (scenes | dialogs).items()}
        strings = {
            "programs": list(tables.programs),
            "questions": list(tables.questions),
            "answers": list(ANSWERS),
            "types": list(questions.TYPES),
        }
        store.write(file, strings, arrays, seed)
    return path


def _scenes(digits: Digits, count: int, rng: np.random.Generator) -> Arrays:
    """Every attribute is uniform; the handwriting is then drawn from the digit's class."""
    cells = rng.integers([len(words) for words in ATTRIBUTES.values()], size=(count, CELLS, 4))
    handwriting = np.zeros((count, CELLS), np.int32)
    for number in range(10):
        wanted = cells[..., 0] == number
        handwriting[wanted] = rng.choice(np.flatnonzero(digits.labels == number), wanted.sum())
    used, places = np.unique(handwriting, return_inverse=True)
    return {
        "digits": digits.images[used],
        "handwriting": places.reshape(count, CELLS).astype(np.int32),
        "cells": cells.astype(np.uint8),
    }


class _Tables:
    """Numbers each distinct program and question."""

    def __init__(self) -> None:
        self.programs: dict[str, int] = {}
        self.questions: dict[str, int] = {}
        self._answers: dict[str | None, int] = {a: i for i, a in enumerate(ANSWERS)}
        self._answers[None] = -1

    def exchange(self, exchange: questions.Exchange) -> tuple[int, ...]:
        question = exchange.question
        return (
            self.programs.setdefault(_infix(question.program), len(self.programs)),
            self._answers[exchange.answer],
            self.questions.setdefault(question.text, len(self.questions)),
            questions.TYPES.index(question.type),
            exchange.distance,
        )

    def drill(self, drill: practice.Drill) -> tuple[int, ...]:
        program = self.programs.setdefault(_infix(drill.statement), len(self.programs))
        return program, self._answers[drill.answer], drill.scored


def _dialogs(
    scenes: list[list[list[int]]],
    seed: str,
    split: str,
    tables: _Tables,
    advance: Advance,
) -> Arrays:
    rng, practice_rng = Random(seed), Random(f"{seed} practice")
    asked, drilled = [], []
    for cells in scenes:
        scene = Scene(cells)
        dialogs = [questions.dialog(scene, rng) for _ in range(DIALOGS)]
        asked.append(np.array([[tables.exchange(e) for e in d] for d in dialogs], np.int32))
        if split == "train":
            drills = practice.dialog(scene, practice_rng)
            drilled.append(np.array([[tables.drill(drill) for drill in drills]], np.int32))
        advance()
    arrays = dict(zip(store.DIALOG_COLUMNS, np.moveaxis(np.stack(asked), -1, 0), strict=True))
    if drilled:
        arrays |= zip(store.PRACTICE_COLUMNS, np.moveaxis(np.stack(drilled), -1, 0), strict=True)
    return arrays
