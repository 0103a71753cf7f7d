"""What one training step minimises: the sum of the answer's loss, the generator's and the maps'.

The answer comes from the gold layout. Its texts come from the generator's word attention, so its
loss trains that too. The paper has no loss on the words themselves; without one, the attention need
not rest on the word that a person would write.
"""

from dataclasses import replace

import torch
from torch import Tensor

from corefnmn.backbones.precision import gains_by_bf16
from corefnmn.core.config import TrainingConfig
from corefnmn.core.devices import CPU, has_bf16
from corefnmn.datasets import augment
from corefnmn.datasets.split import Split
from corefnmn.families.classifier import map_loss
from corefnmn.families.classifier.batches import Batch
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.parsing.program_loss import ProgramLoss, TeacherForced
from corefnmn.training.task import Objective
from nmn_lang.backend import Images


class ClassifierObjective(Objective):
    """On a GPU it reads no value back and copies none over, so it can be recorded as a graph."""

    network: ClassifierNetwork

    def __init__(self, network: ClassifierNetwork, examples: Split, recipe: TrainingConfig) -> None:
        super().__init__()
        self.network, self._examples = network, examples
        supervised = [n for n in ProgramLoss.NAMES if n != "words" or recipe.word_supervision]
        self._losses = [*(supervised if network.generator else ()), "answer"]
        self._losses += map_loss.NAMES if recipe.map_supervision else ()
        self.is_random = network.config.encoder == "pretrained"
        self.metric_names = ["loss", "accuracy", *(f"{n}_loss" for n in self._losses), "questions"]
        self._bf16 = recipe.bf16 and has_bf16(network.device)
        self._bf16 |= recipe.bf16_on_cpu and network.device == CPU and gains_by_bf16(CPU)
        self._narrows_head = recipe.bf16 and gains_by_bf16(network.device)
        # A frozen encoder gives an unchanged image the same features every time.
        is_augmented = recipe.warp or recipe.degrade or recipe.printed
        is_constant = not (network.encoder.training or is_augmented)
        caches = is_constant and network.device.type == "cpu"
        self._features: dict[int, Tensor] | None = {} if caches else None

    def forward(self, batch: Batch) -> Tensor:
        return self.losses(batch, self.images(batch))

    def losses(self, batch: Batch, images: Images) -> Tensor:
        generator, answers = self.network.generator, batch.compiled.answers
        assert answers is not None
        losses, generated = {}, None
        if generator is not None:
            groups = [TeacherForced.run(generator, targets) for targets in batch.targets]
            sums = torch.stack(list(map(ProgramLoss(generator), groups))).sum(0)
            losses, generated = dict(zip(ProgramLoss.NAMES, sums, strict=True)), groups[0]
        scores = self.network(images, batch.compiled, generated)  # [rounds, A]
        losses["answer"] = -(scores.gather(1, answers[:, None])[:, 0] * batch.weight).sum()
        if batch.maps is not None:
            losses |= map_loss.map_losses(self.network, images, batch.maps)
        accuracy = ((scores.argmax(1) == answers) * batch.weight).sum()
        counted = [losses[name] for name in self._losses]
        return torch.stack([torch.stack(counted).sum(), accuracy, *counted, batch.questions])

    def images(self, batch: Batch) -> Images:
        if batch.frozen is not None:
            return self._from_features(batch.frozen, batch)
        cached = self._features
        if cached is None:
            return self._encode(batch.fetched, batch.noise)
        indices = batch.indices.tolist()
        for index, fetched in zip(indices, batch.fetched, strict=True):
            if index not in cached:  # alone: in a batch it would round otherwise after a resume
                cached[index] = self._encode(fetched[None], batch.noise).features[0]
        pixels = self._examples.render(batch.fetched) if self.network.config.modules else None
        features = torch.stack([cached[index] for index in indices])
        return Images(features, self.network.encoder.boxes, pixels=pixels)

    def _from_features(self, frozen: FrozenFeatures, batch: Batch) -> Images:
        network = self.network
        with torch.autocast(network.device.type, torch.bfloat16, self._narrows_head, False):
            images = network.encode_features(frozen, batch.maps.things if batch.maps else None)
        return replace(images, pixels=batch.fetched if network.config.modules else None)

    def _encode(self, fetched: Tensor, noise: augment.Noise) -> Images:
        pixels = self._examples.render(fetched, noise.warps, noise.typefaces)
        if noise.faults is not None:
            pixels = augment.degrade(pixels, noise.faults)
        if not self._bf16:
            return self.network.encode_pixels(pixels)
        # Only the CNN is narrowed. Maps near 0 and 1, and sums of them, need all of a float's bits.
        with torch.autocast(pixels.device.type, torch.bfloat16, cache_enabled=False):
            images = self.network.encode_pixels(pixels)
        return replace(images, features=images.features.float())
