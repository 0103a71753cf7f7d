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
from corefnmn.datasets.ground_truth import Cells, GroundTruth, derive_ground_truth
from corefnmn.datasets.jsonl import records, words
from corefnmn.datasets.jsonl.records import Record, Round
from corefnmn.datasets.jsonl.swaps import Swaps
from corefnmn.datasets.split import Split
from corefnmn.datasets.split_names import split_named
from corefnmn.io.formats import errors_at
from corefnmn.io.images import read_image
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.errors import NmnError
from nmn_lang.signatures import BUILT_IN
from nmn_lang.syntax.tree import Node

_log = logging.getLogger(__name__)
_KEPT_BYTES = 2**30  # of decoded images
_SAMPLE = 16  # images that tell whether the data is of digit grids


def is_json_lines(data: str | Path) -> bool:
    return Path(data).suffix.lower() in (".jsonl", ".ndjson")


class JsonLines(Split):
    """A split of a JSON Lines data set.

    Its images are scaled to `image_size`, and its true maps must have the shape `grid`.
    """

    def __init__(
        self, path: Path, split: str, *, grid: tuple[int, int], image_size: tuple[int, int]
    ) -> None:
        split = split_named(split)
        stored = records.read(path, split, grid)
        if not stored.records:
            hint = f"it has {' and '.join(stored.splits)}" if stored.splits else "it is empty"
            raise NmnError(f"{path} has no line of the split {split}", hint=hint)
        self._path, self._grid, self._image_size, self._stored = path, grid, image_size, stored
        self._pixels: dict[str, NDArray[np.uint8]] = {}
        self._swaps: Swaps | None = None
        self._image_records = _by_image(stored.records)

    @property
    def digest(self) -> str:
        return self._stored.digest

    @cached_property
    def vocabulary(self) -> ClosedVocabulary:
        return words.vocabulary(self.rounds(), self._grid[0] * self._grid[1])

    @property
    def has_questions(self) -> bool:
        return all(round_.question is not None for round_ in self.rounds())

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

    def ground_truth(self, index: int) -> list[GroundTruth]:
        return [
            _ground_truth(d.rounds)
            for d in self._image_records[index]
            if any(r.maps for r in d.rounds)
        ]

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


def _ground_truth(rounds: tuple[Round, ...]) -> GroundTruth:
    programs = [round_.program for round_ in rounds if round_.program is not None]
    answers = [round_.answer for round_ in rounds]
    everything = np.ones_like(next(cells for round_ in rounds for cells in round_.maps.values()))

    def truth(number: int, tree: Node) -> Cells | None:
        is_scene = tree.signature == BUILT_IN["Scene"]
        return everything if is_scene else rounds[number - 1].maps.get(tree)

    return derive_ground_truth(programs, answers, truth)
