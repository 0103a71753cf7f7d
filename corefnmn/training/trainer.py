"""The trainer. It learns from questions, gold programs and answers; no map is ever a target."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

import corefnmn
from corefnmn.api import Model, load, new_model, refuse_photo
from corefnmn.core.config import PRESETS, VISDIAL_PRESETS, ModelConfig, TrainingConfig, configure
from corefnmn.datasets.visdial import store as visdial
from corefnmn.families.classifier import task
from corefnmn.families.classifier.splits import default_preset
from corefnmn.families.visdial import task as visdial_course
from corefnmn.training.checkpoints import TrainingFolder
from corefnmn.training.loop import Trainer
from corefnmn.training.world import World, process_group
from nmn_lang.errors import NmnError


def train(
    data: str | Path,
    out: str | Path,
    *,
    preset: str | None = None,
    config: str | Path | dict[str, Any] | None = None,
    seed: int = 0,
    max_steps: int | None = None,
    resume: bool = False,
    init: str | Path | None = None,
    train_only: str | Sequence[str] = (),
    modules: Mapping[str, str] | None = None,
    grid: tuple[int, int] | None = None,
    encoder: str | None = None,
    device: str | torch.device = "auto",
    show_progress: bool = False,
) -> Model:
    """Train in the folder `out`, and return the checkpoint that did best on the valid split.

    `config`, a JSON file or a dict, is laid over the preset. `max_steps` shortens the run and its
    schedule. `init` names a model to start from; the parts that it shares keep their sizes.
    `train_only` names the parts that may learn: modules, `library`, `generator` or `encoder`.
    `modules` gives modules other networks, as in `{"Find": "MyFind"}`. `grid` (rows and columns)
    and `encoder` are the model settings of those names.
    Ctrl-C and SIGTERM save a checkpoint, and then take their usual effect.
    Under `torchrun`, the processes share each batch, and the first alone prints and saves.
    """
    learning = [train_only] if isinstance(train_only, str) else sorted(train_only)
    changes = Path(config) if isinstance(config, str) else config
    with process_group(device) as (world, device), ExitStack() as held:
        with world.sharing_errors():
            if init is not None:
                refuse_photo(init, "trained")
            old = None if init is None else load(init, "cpu")
            options = {"grid": grid, "encoder": encoder, "modules": dict(modules or {})}
            is_visdial = visdial.is_at(data)
            default = "small" if is_visdial else default_preset(data)
            presets = VISDIAL_PRESETS if is_visdial else PRESETS
            _require_same_kind(old, is_visdial, grid or encoder)
            settings = configure(
                preset, changes, _start(old, learning), default, presets, **options
            )
            settings = replace(
                settings, training=_checked(settings.training, seed, max_steps, world)
            )
            build_task = visdial_course.build_task if is_visdial else task.build_task
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                begun = build_task(data, settings, old, learning, seed, world, device)
        model = begun.model
        record = {
            "data_sha256": begun.digest,
            "seed": seed,
            "init": None if init is None else str(init),
            "train_only": learning,
            "model": asdict(model.config),
            "training": asdict(begun.recipe),
        }
        folder = TrainingFolder(Path(out), record, corefnmn.__version__)
        with world.sharing_errors():
            if world.is_main:
                held.enter_context(folder.claimed(resume))
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            Trainer(begun, folder, world, seed).fit(show_progress and world.is_main)
        with world.sharing_errors():  # another machine may not see the folder
            best = (
                load(Path(out), device)
                if world.is_main
                else new_model(model.config, model.vocabulary)
            )
        if world.size > 1:
            best.load_state_dict(world.broadcast(best.state_dict()))
    return best.to(device).eval()


def _require_same_kind(old: Model | None, is_visdial: bool, image_option: object) -> None:
    if old is not None and old.vocabulary.is_open != is_visdial:
        raise NmnError(
            f"{old.name} is {'not ' * is_visdial}a VisDial model, so it cannot start this"
        )
    if is_visdial and image_option:
        raise NmnError("VisDial takes no --grid or --encoder: its feature files settle both")


def _start(old: Model | None, learning: list[str]) -> ModelConfig | None:
    """The settings of the model to start from, with a generator if one could learn."""
    if old is None:
        return None
    learns = not learning or "generator" in map(str.casefold, learning)
    return replace(old.config, generator=True) if learns else old.config


def _checked(
    recipe: TrainingConfig, seed: int, max_steps: int | None, world: World
) -> TrainingConfig:
    if not 0 <= seed < 2**63 or (max_steps is not None and max_steps < 1):
        raise NmnError("the seed must be from 0 to 2**63 - 1, and max_steps at least 1")
    if recipe.batch_size < world.size:
        raise NmnError(
            f"{world.size} processes cannot share a batch of {recipe.batch_size}",
            hint="training.batch_size counts the images of all processes",
        )
    return replace(recipe, steps=min(recipe.steps, max_steps or recipe.steps))
