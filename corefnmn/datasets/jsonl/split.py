"""One split of a JSON Lines file. Images are read as they are asked for."""

import logging
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from random import Random

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from corefnmn.datasets.dialogs import Dialogs, Line, Wording
from corefnmn.datasets.ground_truth import GroundTruth, Positions
from corefnmn.datasets.jsonl import records, words
from corefnmn.datasets.jsonl.marks import Thing
from corefnmn.datasets.jsonl.records import Record, Round
from corefnmn.datasets.jsonl.swaps import Swaps
from corefnmn.datasets.jsonl.true_maps import TrueMaps, with_truth
from corefnmn.datasets.locations import json_lines_file
from corefnmn.datasets.split import Split
from corefnmn.datasets.split_names import split_named
from corefnmn.io.formats import errors_at
from corefnmn.io.images import read_image
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.errors import NmnError

_log = logging.getLogger(__name__)
_KEPT_BYTES = 2**30  # of decoded images
_SAMPLE = 16  # images that tell whether the data is of digit grids


def is_json_lines(data: str | Path) -> bool:
    return json_lines_file(data) is not None


class JsonLines(Split):
    """A split of a JSON Lines data set.

    Its images are scaled to `image_size`, and its true maps must have the shape `grid`.
    """

    def __init__(
        self, path: Path, split: str, *, grid: tuple[int, int], image_size: tuple[int, int]
    ) -> None:
        path, split = json_lines_file(path) or path, split_named(split)
        stored = records.read(path, split, grid)
        self._path, self._grid, self._image_size, self._stored = path, grid, image_size, stored
        self._pixels: dict[str, NDArray[np.uint8]] = {}
        self._swaps: Swaps | None = None
        self._image_records = _by_image(stored.records)
        for place, round_ in self.placed_rounds():
            if not round_.answer:
                raise NmnError(f"{place}: it needs an answer, to train or score this model")

    @property
    def digest(self) -> str:
        return self._stored.digest

    @cached_property
    def vocabulary(self) -> ClosedVocabulary:
        return words.vocabulary(self.rounds(), self._grid[0] * self._grid[1])

    @property
    def has_questions(self) -> bool:
        return all(round_.question is not None for round_ in self.rounds())

    @property
    def has_programs(self) -> bool:
        return all(round_.program is not None for round_ in self.rounds())

    def __len__(self) -> int:
        return len(self._image_records)

    def image_name(self, index: int) -> str:
        return self._image_records[index][0].image

    def image_files(self) -> list[str]:
        return [about[0].image for about in self._image_records]

    def fetch(self, indices: Sequence[int]) -> Tensor:
        return torch.from_numpy(np.stack([self._read(self._image_records[i][0]) for i in indices]))

    def dialogs(self, indices: Sequence[int], practice: bool = False) -> Dialogs:
        about = [
            (row, record) for row, i in enumerate(indices) for record in self._image_records[i]
        ]
        lines = [
            [Line(r.program, r.answer, r.question, r.type) for r in d.rounds] for _, d in about
        ]
        return Dialogs.of(lines, [row for row, _ in about])

    def wording(self, rng: Random) -> Wording | None:
        return self._swaps.draw(rng) if self._swaps else None

    def objects(self, index: int) -> tuple[Thing, ...] | None:
        """An image's objects, if the file lists them."""
        return self._stored.objects.get(self.image_name(index))

    @cached_property
    def labels(self) -> frozenset[str]:
        """The texts for which the objects say what Find should take."""
        things = (thing for listed in self._stored.objects.values() for thing in listed)
        return frozenset(label for thing in things for label in thing.labels)

    def has_ground_truth(self, index: int) -> bool:
        return bool(self._with_truth(index))

    def ground_truth(self, index: int, positions: Positions) -> list[GroundTruth]:
        truth = TrueMaps(positions, self.objects(index), self.labels)
        return [truth.of_dialog(record.rounds) for record in self._with_truth(index)]

    def _with_truth(self, index: int) -> list[Record]:
        return with_truth(self._image_records[index], self.objects(index) is not None)

    def valid_split(self) -> "JsonLines":
        """The file's valid split; or this split, with a warning, if the file has none."""
        if "valid" not in self._stored.splits:
            _log.warning("%s has no valid split, so training images stand in for it", self._path)
            return self
        return JsonLines(self._path, "valid", grid=self._grid, image_size=self._image_size)

    @property
    def records(self) -> list[Record]:
        """Its dialogs, image by image."""
        return [record for about in self._image_records for record in about]

    def rounds(self) -> list[Round]:
        return [round_ for record in self.records for round_ in record.rounds]

    def placed_rounds(self) -> Iterator[tuple[str, Round]]:
        """Yield each round as (its location for error messages, the round)."""
        for record in self.records:
            for number, round_ in enumerate(record.rounds, 1):
                yield record.place(number), round_

    def with_records(self, kept: list[Record], swaps: Swaps | None = None) -> "JsonLines":
        """A view with other dialogs, and with `swaps` as its source of further wordings."""
        other = copy(self)
        other._image_records, other._swaps = _by_image(kept), swaps
        return other

    def _read(self, record: Record) -> NDArray[np.uint8]:
        pixels = self._pixels.get(record.image)
        if pixels is None:
            with errors_at(record.origin):
                pixels = read_image(record.image, self._image_size).pixels
            if len(self._pixels) * pixels.nbytes < _KEPT_BYTES:
                self._pixels[record.image] = pixels
        return pixels


def _by_image(dialogs: list[Record]) -> list[list[Record]]:
    about: dict[str, list[Record]] = {}
    for record in dialogs:
        about.setdefault(record.image, []).append(record)
    return list(about.values())
