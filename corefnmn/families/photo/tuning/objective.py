"""What a step of fine-tuning minimises, and which photos and questions it takes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor, nn

from corefnmn.core.config import TrainingConfig
from corefnmn.datasets.jsonl.true_maps import TrueMaps
from corefnmn.evaluation.probing.run import positions_of
from corefnmn.families.photo.answer_cache import remembered
from corefnmn.families.photo.examples import Examples
from corefnmn.families.photo.fitting import examples, wordings
from corefnmn.families.photo.fitting.examples import Example
from corefnmn.families.photo.fitting.train_generator import IGNORED, collate, sentence_loss
from corefnmn.families.photo.tuning import lessons, pronouns
from corefnmn.families.photo.tuning.marking import marks
from corefnmn.families.photo.tuning.network import TunableNetwork
from corefnmn.inference.encoded_images import EncodedImage
from corefnmn.training.sampling import step_indices
from corefnmn.training.task import Objective
from nmn_lang.backend.padding import Padding

_SENTENCES = 16  # of the data, for the generator in each step
_DRAWS = 20  # of each wording that the generator rehearses
_LOSSES = "answer", "map", "refer", "generator", "anchor"


class Batch(NamedTuple):
    """A step's examples, by their places."""

    photos: tuple[int, ...]
    sentences: tuple[int, ...]
    rehearsed: tuple[int, ...]


class Anchor(NamedTuple):
    """A Gaussian prior around a layer's starting weights. The more examples, the less it counts."""

    layer: nn.Module
    spread: float  # its standard deviation, for one weight
    examples: int  # that the layer's loss is the mean over


class PhotoObjective(Objective):
    """The mean loss of a round, that of a sentence for the generator, and the anchors' penalty."""

    network: TunableNetwork

    def __init__(
        self,
        network: TunableNetwork,
        train: Examples,
        sentences: Sequence[Example],
        *,
        anchors: Sequence[Anchor],
        recipe: TrainingConfig,
        seed: int,
    ) -> None:
        super().__init__()
        self.network, self._train, self._recipe, self._seed = network, train, recipe, seed
        self.metric_names = ["loss", "accuracy", *(f"{n}_loss" for n in _LOSSES), "questions"]
        self._anchored = [
            (weight, weight.detach().clone(), recipe.anchor / (2 * spread**2 * max(1, count)))
            for layer, spread, count in anchors
            for weight in layer.parameters()
            if weight.requires_grad
        ]
        generator, parts = network.reader.nets.generator, network.trainable_parts()
        self._first_generator = deepcopy(generator).requires_grad_(False)
        self._sentences, self._rehearsed = sentences, _wordings() if sentences else []
        self._sees_photos = any(map(learns, parts["library"]))

    def batch(self, step: int, padding: Padding) -> Batch:
        def taken(among: Sequence[object], count: int) -> tuple[int, ...]:
            return tuple(step_indices(len(among), min(count, len(among)), self._seed, step))

        return Batch(
            photos=taken(self._train.photos, self._recipe.batch_size * self._sees_photos),
            sentences=taken(self._sentences, _SENTENCES),
            rehearsed=taken(self._rehearsed, self._recipe.wordings),
        )

    def forward(self, batch: Batch) -> Tensor:
        reader, zero = self.network.reader, torch.zeros((), device=self.network.device)
        sums, right, rounds = dict.fromkeys(_LOSSES, zero), 0, 0
        for index in batch.photos:
            records = self._train.photos[index]
            dialogs = [d for record in records for d in lessons.to_run(record, reader.words.idle)]
            with opened(self.network, self._train, index) as (image, truth):
                marked = list(marks(image, dialogs, truth))
                if learns(reader.nets.refer):
                    sums["refer"] = sum(
                        pronouns.losses(reader, image, marked, truth), sums["refer"]
                    )
            sums["answer"] = sum((mark.answer_loss for mark in marked), sums["answer"])
            sums["map"] = sum((mark.map_loss for mark in marked), sums["map"])
            right, rounds = right + sum(mark.is_right for mark in marked), rounds + len(marked)
        losses = {name: total / max(1, rounds) for name, total in sums.items()}
        losses["generator"] = self._generator_loss(batch) if batch.sentences else zero
        penalties = (scale * (w - first).square().sum() for w, first, scale in self._anchored)
        losses["anchor"] = sum(penalties, zero)
        accuracy, questions = zero + right / max(1, rounds), zero + (rounds or len(batch.sentences))
        return torch.stack([sum(losses.values(), zero), accuracy, *losses.values(), questions])

    def _generator_loss(self, batch: Batch) -> Tensor:
        """The data says nothing of the tagger, which shares the encoder, so it keeps its tags."""
        reader, first = self.network.reader, self._first_generator
        chosen = [self._sentences[i] for i in batch.sentences]
        chosen += [self._rehearsed[i] for i in batch.rehearsed]
        sentences = collate(chosen, reader.encoder)
        encoded = first.encode(sentences.words.float(), sentences.lengths)
        tags = first.tags(encoded).argmax(2).masked_fill(~encoded.is_word, IGNORED)
        return sentence_loss(reader.nets.generator, sentences._replace(tags=tags))


@contextmanager
def opened(
    network: TunableNetwork, split: Examples, index: int
) -> Iterator[tuple[EncodedImage, TrueMaps]]:
    """One photo of a split, through the caches on disk, with the truth about it."""
    network.reader.forget_things()
    with remembered(network, Path(split.image_name(index))) as image:
        yield image, split.true_maps(index, positions_of(image))


def learns(layer: nn.Module) -> bool:
    return any(weight.requires_grad for weight in layer.parameters())


def _wordings() -> list[Example]:
    """Questions that the generator was fitted on. It goes on seeing them, so as not to forget."""
    rng = Random(0)
    drawn = [
        *wordings.draw("wordings.txt", _DRAWS, rng),
        *wordings.draw("unsettled.txt", _DRAWS, rng),
    ]
    return list(filter(None, (examples.with_program(*pair) for pair in drawn)))
