"""What a data set's maps and objects teach the modules, as tensors on the host.

Each target is a call of one module on true inputs: Find on a text, and Describe and Relocate on one
object. Shapes: B images, K regions, N positions, n calls.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from corefnmn.datasets.boxes import assign, same_box
from corefnmn.datasets.jsonl.marks import Box, Places
from corefnmn.datasets.jsonl.records import TrueMap
from corefnmn.datasets.jsonl.split import JsonLines
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.nn.proposals import Regions
from nmn_lang.backend.arrays import Index, places_in_runs

_FITTING_REGION = 0.3  # the overlap from which a feature file's region stands for a thing
_MOST_CALLS = 128  # of one module about one image; Find's present texts are always among them


class ModuleTargets(NamedTuple):
    """Calls of one module, in the order of their images."""

    image: Tensor  # [n]
    slot: Tensor  # [n] numbers the calls about an image
    slots: int
    word: Tensor  # [n] rows of the embedding
    source: Tensor  # [n] the position that is the input
    wanted: Tensor  # [n, N] bool, or for Describe [n] answers
    weight: Tensor  # [n] in the loss


class MapTargets(NamedTuple):
    """The targets of one batch."""

    things: Regions | None  # for an encoder that proposes regions: thing i is region i
    box_weight: Tensor  # [B] in the detector's loss
    find: ModuleTargets | None
    describe: ModuleTargets | None
    relocate: ModuleTargets | None


class _Call(NamedTuple):
    word: str
    source: int
    wanted: NDArray[np.bool_] | int


class MapCollator:
    """Makes the `MapTargets` of a split's images, on a network's positions."""

    def __init__(self, network: ClassifierNetwork, examples: JsonLines) -> None:
        config = network.config
        self._examples, self._vocabulary, self._count = (
            examples,
            network.vocabulary,
            config.positions,
        )
        self._proposes = bool(config.regions and config.backbone_grid)
        self._cells = None if config.regions else network.encoder.boxes[0].cpu().numpy()
        self._labels = sorted({self._word("Find", label) for label in examples.labels})

    def __call__(
        self,
        indices: Sequence[int],
        frozen: FrozenFeatures | None,
        seed: list[int],
        batch_size: int,
    ) -> MapTargets:
        """`batch_size` counts the images of all processes, over which the losses are a mean."""
        boxes = np.zeros((len(indices), self._count, 4), np.float32)
        counts, is_marked, calls = [], [], []
        for row, index in enumerate(indices):
            things = self._examples.marked_boxes(index)
            places, rng = self._places(things, frozen, row), np.random.default_rng([*seed, index])
            if self._proposes:
                boxes[row, : len(things)] = np.reshape(things[: self._count], (-1, 4))
            counts.append(len(things))
            is_marked.append(bool(things) or self._examples.objects(index) is not None)
            described, related = self._about_objects(index, places)
            is_unplaced = len(things) > 0 and places.max() < 0  # so what is absent is not known
            found = [] if is_unplaced else self._finds(index, things, places, rng)
            calls.append((found, _some(described, rng), _some(related, rng)))
        weights = 1 / (batch_size * np.maximum(counts, 1))
        valid = np.arange(self._count) < np.array(counts)[:, None]
        regions = Regions(torch.from_numpy(boxes), torch.from_numpy(valid))
        return MapTargets(
            regions if self._proposes else None,
            torch.tensor(is_marked) / batch_size,
            *(self._collated(of_module, weights) for of_module in zip(*calls, strict=True)),
        )

    def _places(self, things: list[Box], frozen: FrozenFeatures | None, row: int) -> Index:
        """Each thing's position, or -1."""
        if self._proposes:
            return np.where(np.arange(len(things)) < self._count, np.arange(len(things)), -1)
        if self._cells is not None:
            return assign(things, self._cells)
        assert frozen is not None
        regions = np.zeros((0, 4)) if frozen.boxes is None else frozen.boxes[row].numpy()
        return assign(things, regions, _FITTING_REGION)

    def _finds(
        self, index: int, things: list[Box], places: Index, rng: np.random.Generator
    ) -> list[_Call]:
        having: dict[str, list[int]] = {}
        objects = self._examples.objects(index)
        for number, thing in enumerate(objects or ()):
            for label in thing.labels:
                having.setdefault(self._word("Find", label), []).append(number)
        wanted = {}
        for word, given in self._find_maps(index):
            if isinstance(given, Places):
                having[word] = [same_box(box, things) for box in given.boxes]
            else:
                wanted[word] = given.ravel()
        for word, numbers in having.items():
            if not numbers or places[numbers].max() >= 0:  # or no position stands for any of them
                wanted.setdefault(word, self._map(places[numbers]))
        labels = (word for word in self._labels if word not in having and word not in wanted)
        absent = [] if objects is None else [_Call(word, 0, self._map([])) for word in labels]
        return [*(_Call(word, 0, cells) for word, cells in wanted.items()), *_some(absent, rng)]

    def _find_maps(self, index: int) -> Iterator[tuple[str, TrueMap]]:
        for round_ in self._examples.rounds_about(index):
            for tree, given in round_.maps.items():
                if tree.module == "Find":
                    yield self._word("Find", tree.text), given

    def _about_objects(self, index: int, places: Index) -> tuple[list[_Call], list[_Call]]:
        """The calls of Describe, and those of Relocate."""
        described, related, answers = [], [], self._vocabulary.answer_ids
        for thing, place in zip(self._examples.objects(index) or (), places.tolist(), strict=False):
            for name, value in thing.attributes.items() if place >= 0 else ():
                answer = answers[self._vocabulary.answer_spellings.preferred(value)]
                described.append(_Call(self._word("Describe", name), place, answer))
            for name, others in thing.relations.items() if place >= 0 else ():
                wanted = self._map(places[list(others)])
                related.append(_Call(self._word("Relocate", name), place, wanted))
        return described, related

    def _word(self, module: str, text: str | None) -> str:
        return self._vocabulary.read(module, text) or ""

    def _map(self, places: Sequence[int] | Index) -> NDArray[np.bool_]:
        cells = np.zeros(self._count + 1, bool)  # the last is for -1
        cells[places] = True
        return cells[:-1]

    def _collated(
        self, by_image: Sequence[list[_Call]], weights: NDArray[np.float64]
    ) -> ModuleTargets | None:
        if not any(by_image):
            return None
        image = np.repeat(np.arange(len(by_image)), list(map(len, by_image)))
        words, sources, wanted = zip(*(call for calls in by_image for call in calls), strict=True)
        return ModuleTargets(
            image=torch.from_numpy(image),
            slot=torch.from_numpy(places_in_runs(image)),
            slots=max(map(len, by_image)),
            word=torch.tensor([self._vocabulary.word_ids[word] for word in words]),
            source=torch.tensor(sources),
            wanted=torch.from_numpy(np.array(wanted)),
            weight=torch.from_numpy(weights[image]).float(),
        )


def _some(calls: list[_Call], rng: np.random.Generator) -> list[_Call]:
    if len(calls) <= _MOST_CALLS:
        return calls
    return [calls[i] for i in rng.choice(len(calls), _MOST_CALLS, replace=False).tolist()]
