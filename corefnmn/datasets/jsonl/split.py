"""One split of a JSON Lines file. Images are read as they are asked for."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from corefnmn.core.config import ModelConfig
from corefnmn.datasets.boxes import same_box
from corefnmn.datasets.dialogs import Dialogs, Line, Wording
from corefnmn.datasets.ground_truth import GroundTruth, Positions
from corefnmn.datasets.image_folders import Missing
from corefnmn.datasets.jsonl import records, words
from corefnmn.datasets.jsonl.marks import Box, Places, Thing
from corefnmn.datasets.jsonl.records import Record, Round
from corefnmn.datasets.jsonl.swaps import Swaps
from corefnmn.datasets.jsonl.true_maps import TrueMaps, with_truth
from corefnmn.datasets.locations import json_lines_file
from corefnmn.datasets.split import Split
from corefnmn.datasets.split_names import split_named
from corefnmn.io.blank_images import DataImageReader
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.io.formats import errors_at
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.errors import NmnError
from nmn_lang.syntax.tree import Node

_log = logging.getLogger(__name__)
_KEPT_BYTES = 2**30  # of decoded images


class FeatureSource(Protocol):
    """Gives the frozen features of a data set's images."""

    def __call__(self, images: Sequence[str], views: Sequence[int] | None = None) -> FrozenFeatures:
        """Those of the images with these paths, or of the warped views with these numbers."""

    def prepare(
        self, examples: "JsonLines", count: int, show_progress: bool, views: int = 0
    ) -> str:
        """Make or check those of a split's first images and their `views`, and return a hash."""


def is_json_lines(data: str | Path) -> bool:
    return json_lines_file(data) is not None


class JsonLines(Split):
    """A split of a JSON Lines data set, which `for_model` fits to a model's images and maps.

    Without `needs_images`, as where a file has their features, an absent image is blank.
    """

    spells_freely = True

    def __init__(
        self,
        path: Path,
        split: str,
        *,
        needs_images: bool = True,
        missing: Missing = "refuse absent",
    ) -> None:
        self._path, self._needs_images = json_lines_file(path) or path, needs_images
        self._missing: Missing = missing
        self._stored = records.read(
            self._path, split_named(split), needs_images=needs_images, missing=missing
        )
        self._is_train = split_named(split) == "train"
        self._config, self._pixels = ModelConfig(), dict[str, NDArray[np.uint8]]()
        self._read_image = DataImageReader()
        self._swaps: Swaps | None = None
        self.source: FeatureSource | None = None
        self._image_records = _by_image(self._stored.records)
        self.without_image = self._stored.without_image  # dialogs that train only the generator
        for place, round_ in self.placed_rounds():
            if not round_.answer:
                raise NmnError(f"{place}: it needs an answer, to train or score this model")

    def for_model(self, config: ModelConfig, features: FeatureSource | None = None) -> "JsonLines":
        """A view with images of the model's size. Refuses maps and counts that do not fit it."""
        # Training chooses the number of regions, so a larger count elsewhere is just wrong.
        records.require_fit(
            self.records, config.map_shape, counts=self._is_train or not config.regions
        )
        other = copy(self)
        other._config, other.source, other._pixels = config, features, {}
        return other

    @property
    def digest(self) -> str:
        return self._stored.digest

    @property
    def vocabulary(self) -> ClosedVocabulary:
        return self.vocabulary_with(())

    def vocabulary_with(self, things: Iterable[Thing]) -> ClosedVocabulary:
        """The vocabulary of its rounds, and of these objects."""
        return words.vocabulary(self.all_rounds(), self._config.positions, things)

    @property
    def has_boxes(self) -> bool:
        """Whether any line has objects, or a map of boxes or points."""
        maps = (given for round_ in self.rounds() for given in round_.maps.values())
        return bool(self._stored.objects) or any(isinstance(given, Places) for given in maps)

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

    def origin(self, index: int) -> str:
        """The file and the first line that has an image."""
        return self._image_records[index][0].origin

    def features(
        self, indices: Sequence[int], views: Sequence[int] | None = None
    ) -> FrozenFeatures | None:
        images = list(map(self.image_name, indices))
        return None if self.source is None else self.source(images, views)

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

    def things(self) -> Iterator[Thing]:
        """The objects of all its images."""
        return (thing for listed in self._stored.objects.values() for thing in listed)

    @cached_property
    def labels(self) -> frozenset[str]:
        """The texts for which the objects say what Find should take."""
        return frozenset(label for thing in self.things() for label in thing.labels)

    def marked_boxes(self, index: int) -> list[Box]:
        """The boxes of an image's objects, and then the other boxes and points of its maps."""
        boxes = [thing.box for thing in self.objects(index) or ()]
        for given in (m for round_ in self.rounds_about(index) for m in round_.maps.values()):
            if isinstance(given, Places):
                boxes += [box for box in given.boxes if same_box(box, boxes) < 0]
        return boxes

    def has_marks(self, index: int) -> bool:
        """Whether an image has objects, or any round about it has maps."""
        return self.objects(index) is not None or any(r.maps for r in self.rounds_about(index))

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
        valid = JsonLines(
            self._path, "valid", needs_images=self._needs_images, missing=self._missing
        )
        return valid.for_model(self._config, self.source)

    @property
    def records(self) -> list[Record]:
        """Its dialogs, image by image."""
        return [record for about in self._image_records for record in about]

    def rounds(self) -> list[Round]:
        return [round_ for record in self.records for round_ in record.rounds]

    def rounds_about(self, index: int) -> list[Round]:
        return [round_ for record in self._image_records[index] for round_ in record.rounds]

    def all_rounds(self) -> list[Round]:
        """With those that have no image."""
        return [*self.rounds(), *(r for record in self.without_image for r in record.rounds)]

    def placed_rounds(self, *, without_image: bool = False) -> Iterator[tuple[str, Round]]:
        """Yield each round as (its location for error messages, the round).

        With `without_image`, the rounds that have none are among them.
        """
        for record in [*self.records, *(self.without_image if without_image else ())]:
            for number, round_ in enumerate(record.rounds, 1):
                yield record.place(number), round_

    def with_records(self, kept: list[Record], swaps: Swaps | None = None) -> "JsonLines":
        """A view with other dialogs, and with `swaps` as its source of further wordings.

        If some of them have no image, they take the place of those too.
        """
        other = copy(self)
        other._image_records, other._swaps = _by_image([r for r in kept if r.image]), swaps
        other.without_image = [record for record in kept if not record.image] or self.without_image
        return other

    def with_all_objects(self) -> "JsonLines":
        """A view in which an image that has objects and no dialog is asked about its labels.

        It gets a label that it has and one that it lacks, so that its objects are learned too.
        """
        asked, made, labels = {*self.image_files()}, [], sorted(self.labels)
        for place, (image, things) in enumerate(self._stored.objects.items()):
            own = {label for thing in things for label in thing.labels}
            sides = {"yes": sorted(own), "no": [label for label in labels if label not in own]}
            for answer, texts in sides.items() if image not in asked else ():
                if texts:
                    program = Node("Exist", (Node("Find", text=texts[place % len(texts)]),))
                    rounds = (Round(program, None, answer, "Exist", {}),)
                    made.append(Record(self._stored.origins[image], image, rounds))
        if unused := len(self._stored.objects.keys() - asked - {record.image for record in made}):
            _log.warning("images with no dialog and no label, which are not learned: %d", unused)
        return self.with_records([*self.records, *made])

    def _read(self, record: Record) -> NDArray[np.uint8]:
        pixels = self._pixels.get(record.image)
        if pixels is None and not (self._needs_images or os.path.isfile(record.image)):
            pixels = np.zeros((*self._config.image_size, 3), np.uint8)
        if pixels is None:
            with errors_at(record.origin):
                pixels = self._read_image(record.image, self._config.image_size).pixels
            if len(self._pixels) * pixels.nbytes < _KEPT_BYTES:
                self._pixels[record.image] = pixels
        return pixels


def _by_image(dialogs: list[Record]) -> list[list[Record]]:
    about: dict[str, list[Record]] = {}
    for record in dialogs:
        about.setdefault(record.image, []).append(record)
    return list(about.values())
