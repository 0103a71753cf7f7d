"""What one training step minimises: the sum of the answer's loss and the generator's."""

import torch
from torch import Tensor

from corefnmn.core.config import TrainingConfig
from corefnmn.core.devices import has_bf16
from corefnmn.datasets import augment
from corefnmn.datasets.split import Split
from corefnmn.families.classifier.batches import Batch
from corefnmn.families.classifier.compiled_batch import Work
from corefnmn.families.classifier.network import Network
from corefnmn.families.classifier.program_targets import LOSSES, Teacher
from corefnmn.training.updates import Losses
from nmn_lang.backend.calls import Images


class Objective(Losses):
    """On a GPU it reads no value back and copies none over, so it can be recorded as a graph."""

    def __init__(self, network: Network, examples: Split, recipe: TrainingConfig) -> None:
        super().__init__()
        self.network, self._examples = network, examples
        self._teacher = Teacher(network) if network.generator else None
        taught = [name for name in LOSSES if name != "words" or recipe.word_supervision]
        self._losses = [*(taught if self._teacher else ()), "answer"]
        self.figures = ["loss", "accuracy", *(f"{name}_loss" for name in self._losses), "questions"]
        self._bf16 = recipe.bf16 and has_bf16(network.device)
        # A fixed encoder gives an unchanged image the same features every time.
        fixed = not (network.encoder.training or recipe.warp or recipe.degrade)
        keeps = fixed and network.device.type == "cpu"
        self._features: dict[int, Tensor] | None = {} if keeps else None

    def forward(self, batch: Batch) -> Tensor:
        teacher, work, losses, spoken = self._teacher, batch.work, {}, None
        if teacher is not None and isinstance(work, Work):
            taught = list(map(teacher.teach, batch.lessons))
            sums = torch.stack(list(map(teacher.losses, taught))).sum(0)
            losses, spoken = dict(zip(LOSSES, sums, strict=True)), teacher.speak(taught[0], work)
        scores = self.network(self._images(batch), work, spoken)  # [rounds, A]
        assert work.answers is not None
        losses["answer"] = -(scores.gather(1, work.answers[:, None])[:, 0] * batch.share).sum()
        accuracy = ((scores.argmax(1) == work.answers) * batch.share).sum()
        counted = [losses[name] for name in self._losses]
        return torch.stack([torch.stack(counted).sum(), accuracy, *counted, batch.questions])

    def _images(self, batch: Batch) -> Images:
        kept, boxes = self._features, self.network.encoder.boxes
        if kept is None:
            return Images(self._encoded(batch.fetched, batch.noise), boxes)
        indices = batch.indices.tolist()
        for index, fetched in zip(indices, batch.fetched, strict=True):
            if index not in kept:  # alone: in a batch it would round otherwise after a resume
                kept[index] = self._encoded(fetched[None], batch.noise)[0]
        return Images(torch.stack([kept[index] for index in indices]), boxes)

    def _encoded(self, fetched: Tensor, noise: augment.Noise) -> Tensor:
        pixels = self._examples.render(fetched, noise.warps)
        if noise.faults is not None:
            pixels = augment.degrade(pixels, noise.faults)
        if not self._bf16:
            return self.network.see(pixels).features
        # Only the CNN is narrowed. Maps near 0 and 1, and sums of them, need all of a float's bits.
        with torch.autocast(pixels.device.type, torch.bfloat16, cache_enabled=False):
            return self.network.see(pixels).features.float()
