"""The trainer. It learns from questions, gold programs and answers; no map is ever a target."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from torch.optim import AdamW, Optimizer

import corefnmn
from corefnmn import parts
from corefnmn.checkpoints import State, TrainingFolder
from corefnmn.config import TrainingConfig, configure
from corefnmn.data.splits import Split, open_split
from corefnmn.devices import choose_device
from corefnmn.evaluation import tally
from corefnmn.model import Model, load
from corefnmn.objective import Objective
from corefnmn.prediction import Predictor, Programs
from corefnmn.progress import progress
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
    device: str | torch.device = "auto",
    show_progress: bool = False,
) -> Model:
    """Train in the folder `out`, and return the checkpoint that did best on the valid split.

    `config`, a JSON file or a dict, is laid over the preset. `max_steps` shortens the run and its
    schedule. `init` names a model to start from; the parts that it shares keep their sizes.
    `train_only` names the parts that may learn: modules, `library`, `generator` or `encoder`.
    """
    learning = [train_only] if isinstance(train_only, str) else sorted(train_only)
    old = None if init is None else load(init, "cpu")
    start = old.config if old else None
    if start and (not learning or "generator" in map(str.casefold, learning)):
        start = replace(start, generator=True)
    changes = Path(config) if isinstance(config, str) else config
    settings = configure(preset, changes, start)
    if not 0 <= seed < 2**63 or (max_steps is not None and max_steps < 1):
        raise NmnError("the seed must be from 0 to 2**63 - 1, and max_steps at least 1")
    recipe = settings.training
    recipe = replace(recipe, steps=min(recipe.steps, max_steps or recipe.steps))
    device = choose_device(device)
    examples, valid = open_split(data, "train"), open_split(data, "valid")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = parts.build(settings, examples.vocabulary, old, learning)
    record = {
        "data_sha256": examples.digest,
        "seed": seed,
        "init": None if init is None else str(init),
        "train_only": learning,
        "model": asdict(model.config),
        "training": asdict(recipe),
    }
    folder = TrainingFolder(Path(out), record, corefnmn.__version__)
    _fit(model.to(device), examples, valid, recipe, folder, seed, resume, show_progress)
    return load(Path(out), device)


def _fit(
    model: Model,
    examples: Split,
    valid: Split,
    recipe: TrainingConfig,
    folder: TrainingFolder,
    seed: int,
    resume: bool,
    show_progress: bool,
) -> None:
    objective, optimizer = Objective(model, examples, recipe), _optimizer(model, recipe)
    state = folder.start(model, optimizer, resume)
    started = time.monotonic() - state.seconds
    window: list[dict[str, Tensor]] = []  # the figures of each step since the last log line
    with progress("training", recipe.steps, done=state.step, shown=show_progress) as advance:
        while state.step < recipe.steps:
            # A step's batch depends on the seed and the step alone, so a resumed run is the same.
            rng = np.random.default_rng([seed, 0, state.step])
            indices = _indices(len(examples), recipe.batch_size, seed, state.step)
            rate = learning_rate(recipe, state.step)
            losses, accuracy = objective(indices, rng)
            total = torch.stack([*losses.values()]).sum()
            _update(model, optimizer, total, rate, recipe.max_gradient_norm)
            named = {f"{name}_loss": value.detach() for name, value in losses.items()}
            window.append({"loss": total.detach(), "accuracy": accuracy} | named)
            state.step += 1
            state.seconds = round(time.monotonic() - started, 1)

            validating = state.step % recipe.validate_every == 0 or state.step == recipe.steps
            if not validating and state.step % recipe.log_every:
                advance()
                continue
            metrics = {
                key: float(torch.stack([w[key] for w in window]).mean()) for key in window[0]
            }
            loss, metrics["learning_rate"] = metrics["loss"], rate
            window.clear()
            _require_finite(model, loss, state.step)
            if validating:
                metrics["valid_accuracy"] = _validate(model, valid, recipe, state)
            folder.log(state.step, seconds=state.seconds, **metrics)
            if validating:
                folder.save(model, optimizer, state)
            best = f", best valid {state.best_accuracy:.2%}" if state.best_step else ""
            advance(1, f"loss {loss:.4f}{best}")


def _require_finite(model: Model, loss: float, step: int) -> None:
    if not (math.isfinite(loss) and all(t.isfinite().all() for t in model.state_dict().values())):
        raise NmnError(
            f"the loss or the weights are not finite at step {step}; any checkpoint is kept",
            hint="lower training.learning_rate",
        )


def _validate(model: Model, valid: Split, recipe: TrainingConfig, state: State) -> float:
    """With predicted programs, run as `ask` would if attention is taught to rest on words."""
    programs: Programs = "predicted" if recipe.word_supervision else "soft"
    predictor = Predictor(model, programs if model.generator else "gold")
    (total,) = tally(model, predictor, valid, min(len(valid), recipe.validation_images))
    accuracy = total.evaluation(programs, "true").accuracy
    if accuracy >= state.best_accuracy:
        state.best_step, state.best_accuracy = state.step, accuracy
    return accuracy


def learning_rate(recipe: TrainingConfig, step: int) -> float:
    """A linear warm-up under a cosine decay."""
    warm = min(1.0, (step + 1) / max(1.0, recipe.warmup * recipe.steps))
    return recipe.learning_rate * warm * (1 + math.cos(math.pi * step / recipe.steps)) / 2


def _optimizer(model: Model, recipe: TrainingConfig) -> Optimizer:
    matrices = [p for p in model.encoder.parameters() if p.dim() > 1]
    named = model.library.decaying()
    decayed = {*matrices, *named}
    groups = [
        {"params": matrices, "weight_decay": recipe.weight_decay},
        {"params": [p for p in model.parameters() if p not in decayed], "weight_decay": 0.0},
        *([{"params": named, "weight_decay": recipe.library_decay}] if named else []),
    ]
    return AdamW(groups, betas=(0.9, 0.99), fused=True)


def _update(model: Model, optimizer: Optimizer, loss: Tensor, rate: float, limit: float) -> None:
    optimizer.zero_grad()
    if loss.requires_grad:  # a batch may not use the one module that learns
        torch.autograd.backward(loss)
    clip_grad_norm_(model.parameters(), limit)
    for group in optimizer.param_groups:
        group["lr"] = rate
    optimizer.step()


def _indices(count: int, batch_size: int, seed: int, step: int) -> list[int]:
    """A step's images, from one shuffled pass over the data after another."""
    places = range(step * batch_size, (step + 1) * batch_size)
    return [_shuffled(count, seed, place // count)[place % count] for place in places]


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    order: list[int] = np.random.default_rng([seed, 1, epoch]).permutation(count).tolist()
    return order
