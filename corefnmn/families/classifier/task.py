"""What the trainer needs of data whose answers are classes: MNIST Dialog, or JSON Lines."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path

import torch

from corefnmn.api import Model
from corefnmn.core.config import Config
from corefnmn.datasets.split import Split
from corefnmn.evaluation.accuracy import tally
from corefnmn.families.classifier.batches import Batches
from corefnmn.families.classifier.objective import Objective
from corefnmn.families.classifier.prediction import Predictor, Programs
from corefnmn.families.classifier.splits import open_split
from corefnmn.training import initialization
from corefnmn.training.loop import TrainingTask
from corefnmn.training.world import World

_MANY = 2_000  # images, which take seconds to read
_log = logging.getLogger(__name__)


def build_task(
    data: str | Path,
    settings: Config,
    old: Model | None,
    learning: list[str],
    seed: int,
    world: World,
    device: torch.device,
) -> TrainingTask:
    recipe, examples = settings.training, open_split(data, "train", settings.model)
    settings = replace(settings, model=examples.fitted(settings.model))
    model = initialization.build(settings, examples.vocabulary, old, learning).to(device)
    examples, valid = examples.for_training(model)
    if model.generator is not None and not model.generator.training:
        recipe = replace(recipe, wordings=0)

    def validate() -> tuple[float, float]:
        """With predicted programs, run as `ask` would if attention is taught to rest on words."""
        programs: Programs = "predicted" if recipe.word_supervision else "soft"
        programs = programs if model.generator and valid.has_questions else "gold"
        indices = range(min(len(valid), recipe.validation_images))
        (total,) = tally(
            model, Predictor(model, programs), valid, indices[world.shard(len(indices))]
        )
        return total.counts()

    objective, batches = (
        Objective(model, examples, recipe),
        Batches(model, examples, recipe, seed, world),
    )
    return TrainingTask(model, recipe, _digest(examples, valid), objective, batches, validate)


def _digest(train: Split, valid: Split) -> str:
    """Image files count too. Each is decoded, so that a broken one is refused before training."""
    if not train.image_files():
        return train.digest
    digest = hashlib.sha256(train.digest.encode())
    for split in dict.fromkeys([train, valid]):
        if len(paths := split.image_files()) > _MANY:
            _log.info("checking %s images", f"{len(paths):,}")
        for index, path in enumerate(paths):
            split.fetch([index])
            digest.update(Path(path).read_bytes())
    return digest.hexdigest()
