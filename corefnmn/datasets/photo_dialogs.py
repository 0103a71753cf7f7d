"""Dialogs about photos as plain text and paths, for a model that reads the images themselves.

for dialogs in PhotoDialogs("data/gqa", "val").by_image():
    photo = dialogs[0].image  # encode it once, for all of them
"""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corefnmn.datasets import image_folders, locations
from corefnmn.datasets.image_folders import Missing
from corefnmn.datasets.jsonl import records
from corefnmn.datasets.split_names import split_named
from corefnmn.datasets.visdial import official, store
from corefnmn.io import hdf5
from nmn_lang.errors import NmnError
from nmn_lang.syntax.printers import infix


@dataclass(frozen=True)
class PhotoRound:
    """A question with whatever the data says about it."""

    question: str | None
    answer: str | None
    program: str | None = None  # gold, with its let names inlined; never VisDial's weak label
    type: str | None = None  # its group in an evaluation
    options: tuple[str, ...] | None = None  # the answers to rank
    truth: int | None = None  # the answer's place among the options
    relevance: NDArray[np.float64] | None = None  # VisDial's dense label for each option


@dataclass(frozen=True)
class PhotoDialog:
    """The rounds about one photo that share a history."""

    image: Path
    image_id: int | None  # VisDial's
    caption: str | None  # English, or a program, as `--caption` takes it
    rounds: tuple[PhotoRound, ...]


class PhotoDialogs:
    """One split of JSON Lines, such as prepared GQA, or of VisDial prepared with its images."""

    def __init__(self, data: str | Path, split: str, missing: Missing = "refuse absent") -> None:
        self.name = split_named(split)
        self.has_free_answers = store.is_at(data)  # people's sentences, and not short answers
        self._source: _VisDial | _JsonLines
        if store.is_at(data):
            self._source = _VisDial(data, self.name)
        elif path := locations.json_lines_file(data):
            self._source = _JsonLines(path, self.name, missing)
        elif locations.is_mnist_dialog(data):
            hint = "it is for a model of digits, such as --model digits"
            raise NmnError(f"{data} is MNIST Dialog, which has no photos", hint=hint)
        else:
            fault = "is no data set of photos" if os.path.exists(data) else "does not exist"
            hint = "give a .jsonl file, or the folder of nmn data gqa or nmn data visdial --images"
            raise NmnError(f"{data} {fault}", hint=hint)

    def __len__(self) -> int:
        """The number of distinct images."""
        return len(self._source.about)

    def by_image(self) -> Iterator[list[PhotoDialog]]:
        """Yield all the dialogs about each image together, in order of first appearance."""
        return self._source.by_image()


def visdial_dialogs(file: str | Path, image_folders: Sequence[str | Path]) -> Iterator[PhotoDialog]:
    """The dialogs of an official VisDial file, in order, without those that have no round.

    The whole file is checked, and its images are found, before the first is given.
    """
    dialogs = official.DialogFile(file)
    images = dialogs.find_images(image_folders)

    def round_of(given: official.Round) -> PhotoRound:
        listed = None if given.options is None else given.options.tolist()
        return PhotoRound(
            question=dialogs.questions[given.question],
            answer=None if given.answer is None else dialogs.answers[given.answer],
            options=None if listed is None else tuple(dialogs.answers[i] for i in listed),
            truth=given.truth,
        )

    return (
        PhotoDialog(images[d.image_id], d.image_id, d.caption, tuple(map(round_of, d.rounds)))
        for d in dialogs
        if d.rounds
    )


class _JsonLines:
    def __init__(self, path: Path, split: str, missing: Missing) -> None:
        self.about: dict[str, list[records.Record]] = {}  # by image
        for record in records.read(path, split, missing=missing).records:
            self.about.setdefault(record.image, []).append(record)

    def by_image(self) -> Iterator[list[PhotoDialog]]:
        for image, dialogs in self.about.items():
            rounds = (tuple(map(photo_round, dialog.rounds)) for dialog in dialogs)
            yield [PhotoDialog(Path(image), None, None, each) for each in rounds]


def photo_round(given: records.Round) -> PhotoRound:
    """A round of JSON Lines as plain text."""
    return PhotoRound(
        question=given.question,
        answer=given.answer or None,
        program=None if given.program is None else infix(given.program),
        type=None if given.type == records.NO_PROGRAM else given.type,
    )


class _VisDial:
    """A split of `visdial.h5`. The options stay on disk until their dialog is asked for."""

    def __init__(self, data: str | Path, split: str) -> None:
        self._path, self._split = store.path_of(data), split
        with store.opened(self._path) as file:
            store.splits_in(file, data, required=split)
            places = json.loads(file.attrs.get("images", "[]"))
            image_ids: list[int] = file[split]["image_id"][:].tolist()
        if not places:
            hint = "prepare it again, with nmn data visdial --images DIR"
            raise NmnError(f"{data} does not say where its photos are", hint=hint)
        self.about: dict[int, list[int]] = {}  # the dialogs' indices, by image
        for index, image_id in enumerate(image_ids):
            self.about.setdefault(image_id, []).append(index)
        folders = store.located(self._path, places, Path.is_dir)
        present = [folder for folder in folders if folder.is_dir()]  # the rest may be other splits'
        self._images = image_folders.by_number(present or folders, self.about)

    def by_image(self) -> Iterator[list[PhotoDialog]]:
        with store.opened(self._path) as file:
            group, sentences = file[self._split], hdf5.strings(file, "sentences")
            first, text, answer, row, truth = (
                group[name][:].tolist() for name in ("first", "text", "answer", "row", "truth")
            )
            dense = dict(zip(group["dense"][:].tolist(), group["relevance"][:], strict=True))

        def dialog_at(index: int, image_id: int) -> PhotoDialog:
            lines = range(first[index] + 1, first[index + 1])
            listed = self._options([row[line] for line in lines if row[line] >= 0])
            options = {key: tuple(sentences[i] for i in ids) for key, ids in listed.items()}
            rounds = (
                PhotoRound(
                    question=sentences[text[line]],
                    answer=sentences[answer[line]] if answer[line] >= 0 else None,
                    options=options.get(row[line]),
                    truth=truth[line] if truth[line] >= 0 else None,
                    relevance=dense.get(line),
                )
                for line in lines
            )
            return PhotoDialog(
                image=self._images[image_id],
                image_id=image_id,
                caption=sentences[text[first[index]]],
                rounds=tuple(rounds),
            )

        for image_id, indices in self.about.items():
            yield [dialog_at(index, image_id) for index in indices]

    def _options(self, rows: list[int]) -> dict[int, list[int]]:
        """These rows of options, as sentence ids. The file is not held open between dialogs."""
        if not rows:
            return {}
        with store.opened(self._path) as file:
            return dict(zip(rows, file[self._split]["options"][rows].tolist(), strict=True))
