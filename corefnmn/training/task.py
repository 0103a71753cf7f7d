"""The interface between a family and the trainer: a request in, a `TrainingTask` out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from corefnmn.core.config import Config, TrainingConfig
from corefnmn.core.model_folder import ModelFolder
from corefnmn.datasets.image_folders import Missing
from corefnmn.inference.network import Network
from corefnmn.io.formats import read_json
from corefnmn.training.loader import MakeBatch
from corefnmn.training.settings import configure
from corefnmn.training.world import World
from nmn_lang.errors import NmnError


class Objective(nn.Module):
    """A family's loss: maps a batch to a vector that holds this rank's share of each metric.

    The first metric is the `loss` to minimise, and one is the number of `questions`.
    """

    network: Network
    metric_names: list[str]
    is_random = False  # whether it draws random numbers, as dropout does; each step then seeds them


@dataclass(frozen=True, kw_only=True)
class TrainingTask:
    """What the trainer needs from a family: a network, its batches, its loss and its validation."""

    network: Network
    recipe: TrainingConfig
    digest: str  # a hash of the data, so that a run is resumed only on the same
    objective: Objective
    batches: MakeBatch
    validate: Callable[[], tuple[float, float]]  # this rank's summed score, and its count
    metric: str = "accuracy"  # what that score is
    is_held_out: bool = True  # false if training data has to stand in for validation
    validates_start: bool = False  # whether the network as it starts may be the best model
    # For layers that learn faster or slower than the rest, a factor on their learning rate.
    rate_factors: Mapping[nn.Module, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """The arguments of `corefnmn.train`, with the initial model loaded."""

    data: str | Path
    preset: str | None
    changes: Path | dict[str, Any] | None  # to lay over the preset
    options: Mapping[str, Any]  # model settings that go over all; None for one that is not given
    initial: Network | None
    train_only: list[str]
    seed: int
    max_steps: int | None
    world: World
    device: torch.device
    resumed: ModelFolder | None = None  # the model that an interrupted run has saved
    steps: int | None = None  # in place of the recipe's
    features: tuple[str, ...] = ()  # files to train on in the place of images
    missing: Missing = "refuse"  # what becomes of JSON Lines whose image is missing
    show_progress: bool = False

    @property
    def backbone(self) -> str | None:
        """The pretrained network that the options name."""
        return self.options.get("backbone")

    def gives(self, setting: str) -> bool:
        """Whether the options or the changes choose this model setting, and not a preset."""
        changes = read_json(self.changes) if isinstance(self.changes, Path) else self.changes or {}
        return self.options.get(setting) is not None or setting in changes.get("model", {})

    def settings(self, presets: Mapping[str, Config], default: str) -> Config:
        """The run's settings, from a family's presets and the one that it takes by default."""
        initial = self.initial.config if self.initial else None
        if initial and (not self.train_only or "generator" in map(str.casefold, self.train_only)):
            initial = replace(initial, generator=True)  # since one could learn
        config = configure(
            presets,
            self.preset,
            self.changes,
            default=default,
            initial=initial,
            options=self.options,
        )
        recipe, max_steps = config.training, self.max_steps
        if not 0 <= self.seed < 2**63 or (max_steps is not None and max_steps < 1):
            raise NmnError("the seed must be from 0 to 2**63 - 1, and max_steps at least 1")
        if self.steps is not None and self.steps < 1:
            raise NmnError("steps must be at least 1")
        if recipe.batch_size < self.world.size:
            raise NmnError(
                f"{self.world.size} processes cannot share a batch of {recipe.batch_size}",
                hint="training.batch_size counts the images of all processes",
            )
        steps = self.steps or recipe.steps
        steps = min(steps, max_steps or steps)
        return replace(config, training=replace(recipe, steps=steps))
