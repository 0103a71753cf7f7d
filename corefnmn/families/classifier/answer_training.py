"""Training on rounds that have an answer and no program, by expectation maximisation.

Each step first chooses a program for each such round (program_search.py), and then is an ordinary
step on those programs. A run has three phases:

1. The warm start, in which only the rounds with programs count.
2. Programs are drawn from their posterior, whose gradient is that of the marginal likelihood.
3. Hard EM takes the likeliest, so that the generator settles on one of several that mean the same.

The choice depends on the weights, the seed and the step alone, so a resumed run is the same.
"""

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from corefnmn.core.config import TrainingConfig
from corefnmn.datasets.few_programs import with_few_programs
from corefnmn.datasets.jsonl import words
from corefnmn.datasets.jsonl.split import JsonLines
from corefnmn.datasets.split import Split
from corefnmn.families.classifier.batches import Batch, Batches
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.families.classifier.objective import ClassifierObjective
from corefnmn.families.classifier.program_search import ProgramSearch, without_search
from corefnmn.inference.network import Network
from corefnmn.training.task import Objective
from nmn_lang.backend.packing import moved
from nmn_lang.backend.padding import Padding
from nmn_lang.errors import NmnError

_HARD_FROM = 0.6  # of the steps
_WORDINGS = 32  # at least some, since they bring a few programs into every step
_log = logging.getLogger(__name__)


def prepared(train: Split, recipe: TrainingConfig, seed: int) -> tuple[Split, TrainingConfig]:
    """The split with the rounds and programs that the recipe lets it keep, and a recipe to fit."""
    if (count := recipe.labelled_images) is not None:
        train = with_few_programs(train, count, seed, keep_others=recipe.candidates > 0)
        recipe = replace(recipe, wordings=recipe.wordings or _WORDINGS)
    if isinstance(train, JsonLines) and not recipe.candidates:
        kept = [d for d in train.records if any(r.program is not None for r in d.rounds)]
        if not kept:
            raise NmnError("no training round has a program, and training.candidates is 0")
        train = train.with_records(kept)
    if train.has_programs:
        return train, recipe
    if recipe.candidates and recipe.steps <= recipe.warm_start:
        message = "the run ends within training.warm_start, so rounds without programs never count"
        _log.warning(message)
    return train, replace(recipe, cuda_graph=False)


def require_generator(
    train: Split, network: ClassifierNetwork, recipe: TrainingConfig, initial: Network | None
) -> None:
    """Refuse rounds without programs where no generator could propose any for them."""
    if train.has_programs or network.baseline is not None:
        return
    has_examples = recipe.labelled_images != 0
    if isinstance(train, JsonLines):
        has_examples = bool(words.questions(train.all_rounds()))
    is_trained = initial is not None and initial.config.generator and not recipe.new_generator
    if not (has_examples or (is_trained and network.generator is not None)):
        raise NmnError(
            "no training round has both a question and a program, to show what programs are like",
            hint="give some rounds theirs, with each module used at least once; "
            "or start from a model that reads such questions, with --init",
        )
    if network.generator is None:
        raise NmnError(
            "some training rounds have no program, and the model has no generator to find one",
            hint="set model.generator to true",
        )


class Unsearched(NamedTuple):
    """A step's batch as it can be made ahead, without the weights."""

    step: int
    batch: Batch


class AnswerObjective(Objective):
    """Adds the search to an objective. It reads values back, so it cannot be a CUDA graph."""

    def __init__(
        self, objective: ClassifierObjective, batches: Batches, recipe: TrainingConfig, seed: int
    ) -> None:
        super().__init__()
        self.network, self.metric_names = objective.network, objective.metric_names
        self._objective, self._batches, self._recipe, self._seed = objective, batches, recipe, seed
        self.is_random = objective.is_random
        self._search = ProgramSearch(objective.network, recipe.candidates)

    def batches(self, step: int, padding: Padding) -> Unsearched:
        label = partial(without_search, self._objective.network)
        return Unsearched(step, self._batches(step, padding, label))

    def forward(self, unsearched: Unsearched) -> Tensor:
        (step, batch), recipe = unsearched, self._recipe
        images = self._objective.images(batch)
        if recipe.candidates and step >= recipe.warm_start:
            rng = np.random.default_rng([self._seed, 3, step])
            hard = step >= _HARD_FROM * recipe.steps
            label = partial(self._search, images=images, rng=rng, hard=hard)
            batch = moved(self._batches(step, label=label), self.network.device)
        return self._objective.losses(batch, images)
