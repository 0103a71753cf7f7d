"""Training steps for the generator alone, which read no image and run no module.

`training.text_only` asks for them. The generator then learns from the gold programs alone, and
a step is several times cheaper.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corefnmn.core.config import TrainingConfig
from corefnmn.datasets.split import Split
from corefnmn.families.classifier.batches import wording_targets
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.parsing.program_loss import ProgramLoss, TeacherForced
from corefnmn.parsing.program_targets import ProgramCollator, ProgramTarget, ProgramTargets
from corefnmn.parsing.prompts import Prompt, Start
from corefnmn.training.sampling import step_indices
from corefnmn.training.task import Objective
from corefnmn.training.world import World
from nmn_lang.backend.padding import UNPADDED, Padding
from nmn_lang.errors import NmnError

_SPLITS = (0.5, 0.85)  # questions are padded in three groups by length, cut at these shares
_BLANK = ProgramTarget(Prompt((0,), Start.FIRST_ROUND), None)


class TextBatch(NamedTuple):
    """One process's shard of a training step."""

    targets: tuple[ProgramTargets, ...]
    questions: Tensor  # [] how many are the data set's own


class TextBatches:
    """From a step's number to its questions: those about some images, and further wordings."""

    def __init__(
        self,
        network: ClassifierNetwork,
        examples: Split,
        recipe: TrainingConfig,
        seed: int,
        world: World,
    ) -> None:
        assert network.generator is not None
        self._config, self._examples, self._recipe = network.config, examples, recipe
        self._seed, self._world = seed, world
        self._collator = ProgramCollator(network.generator, network.vocabulary)

    def __call__(self, step: int, padding: Padding = UNPADDED) -> TextBatch:
        recipe, collator, world = self._recipe, self._collator, self._world
        indices = step_indices(len(self._examples), recipe.batch_size, self._seed, step)
        dialogs = self._examples.dialogs(indices, False)
        dialogs = dialogs if self._config.refer else dialogs.without_refer()
        own, place = collator.targets(dialogs)
        uses = np.bincount(place[place >= 0], minlength=len(own))
        mine = world.shard(len(own))
        weighted = list(zip(own, uses / max(1, uses.sum()), strict=True))[mine]

        first = int(np.random.default_rng([self._seed, 0, step]).integers(2**62))
        seeds = range(first, first + recipe.wordings)[world.shard(recipe.wordings)]
        further = wording_targets(self._examples, collator, dialogs, seeds, self._config)
        weighted += [(target, 1 / recipe.wordings) for target in further]
        groups = tuple(self._grouped_by_length(weighted, padding))
        return TextBatch(groups, torch.tensor(float(uses[mine].sum())))

    def _grouped_by_length(
        self, weighted: list[tuple[ProgramTarget, float]], padding: Padding
    ) -> Iterator[ProgramTargets]:
        weighted = sorted(weighted, key=lambda pair: _length(pair[0]))
        cuts = [0, *(int(share * len(weighted)) for share in _SPLITS), len(weighted)]
        for name, (start, end) in enumerate(pairwise(cuts)):
            group = weighted[start:end] or [(_BLANK, 0.0)]
            targets, weights = zip(*group, strict=True)
            yield self._collator.collate(targets, weights, padding, name)


def _length(target: ProgramTarget) -> int:
    return len(target.prompt.words) + (0 if target.program is None else target.program.size)


class TextObjective(Objective):
    """The generator's losses."""

    network: ClassifierNetwork

    def __init__(self, network: ClassifierNetwork, recipe: TrainingConfig) -> None:
        super().__init__()
        learning = (name for name, weight in network.named_parameters() if weight.requires_grad)
        if {name.partition(".")[0] for name in learning} != {"generator"}:
            raise NmnError(
                "with training.text_only, the generator and nothing else can learn",
                hint="add --init MODEL --train-only generator",
            )
        self.network = network
        self._losses = [n for n in ProgramLoss.NAMES if n != "words" or recipe.word_supervision]
        self.metric_names = ["loss", *(f"{name}_loss" for name in self._losses), "questions"]

    def forward(self, batch: TextBatch) -> Tensor:
        generator = self.network.generator
        assert generator is not None
        groups = [TeacherForced.run(generator, targets) for targets in batch.targets]
        sums = torch.stack(list(map(ProgramLoss(generator), groups))).sum(0)
        losses = dict(zip(ProgramLoss.NAMES, sums, strict=True))
        counted = [losses[name] for name in self._losses]
        return torch.stack([torch.stack(counted).sum(), *counted, batch.questions])
