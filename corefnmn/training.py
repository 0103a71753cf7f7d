"""The trainer. It learns from gold programs and answers; no map is ever a target."""

import math
import time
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
from corefnmn.checkpoints import State, TrainingFolder
from corefnmn.config import TrainingConfig, configure
from corefnmn.data.batch import Batch, Split
from corefnmn.data.mnist_dialog.split import MnistDialog
from corefnmn.devices import choose_device
from corefnmn.evaluation import predict, score
from corefnmn.model import Model, load
from corefnmn.progress import progress
from nmn_lang.errors import NmnError


def train(
    data: str | Path,
    out: str | Path,
    *,
    preset: str = "digits",
    config: str | Path | dict[str, Any] | None = None,
    seed: int = 0,
    max_steps: int | None = None,
    resume: bool = False,
    init: str | Path | None = None,
    device: str | torch.device = "auto",
    show_progress: bool = False,
) -> Model:
    """Train in the folder `out`, and return the checkpoint that did best on the valid split.

    `config`, a JSON file or a dict, is laid over the preset. `max_steps` shortens the run and its
    schedule. `init` names a model to start from, whose sizes then hold.
    """
    settings = configure(preset, Path(config) if isinstance(config, str) else config)
    if not 0 <= seed < 2**63 or (max_steps is not None and max_steps < 1):
        raise NmnError("the seed must be from 0 to 2**63 - 1, and max_steps at least 1")
    recipe = settings.training
    recipe = replace(recipe, steps=min(recipe.steps, max_steps or recipe.steps))
    device = choose_device(device)
    examples, valid = MnistDialog(data, "train"), MnistDialog(data, "valid")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = Model(settings.model, examples.vocabulary) if init is None else load(init, "cpu")
    record = {
        "data_sha256": examples.digest,
        "seed": seed,
        "init": None if init is None else str(init),
        "model": asdict(model.config),
        "training": asdict(recipe),
    }
    folder = TrainingFolder(Path(out), record, corefnmn.__version__)
    _fit(model.to(device).train(), examples, valid, recipe, folder, seed, resume, show_progress)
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
    optimizer = _optimizer(model, recipe)
    state = folder.start(model, optimizer, resume)
    started = time.monotonic() - state.seconds
    window: list[Tensor] = []  # loss and accuracy of each step since the last log line
    with progress("training", recipe.steps, done=state.step, shown=show_progress) as advance:
        while state.step < recipe.steps:
            # A step's batch depends on the seed and the step alone, so a resumed run is the same.
            rng = np.random.default_rng([seed, 0, state.step])
            indices = _indices(len(examples), recipe.batch_size, seed, state.step)
            rate = learning_rate(recipe, state.step)
            batch = examples.training_batch(indices, recipe, rng)
            window.append(_update(model, optimizer, batch, rate, recipe.max_gradient_norm))
            state.step += 1
            state.seconds = round(time.monotonic() - started, 1)

            validating = state.step % recipe.validate_every == 0 or state.step == recipe.steps
            if not validating and state.step % recipe.log_every:
                advance()
                continue
            loss, accuracy = torch.stack(window).mean(0).tolist()
            window.clear()
            _require_finite(model, loss, state.step)
            metrics = {"loss": loss, "accuracy": accuracy, "learning_rate": rate}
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
    accuracy = score(predict(model, valid, min(len(valid), recipe.validation_images))).accuracy
    if accuracy >= state.best_accuracy:
        state.best_step, state.best_accuracy = state.step, accuracy
    return accuracy


def learning_rate(recipe: TrainingConfig, step: int) -> float:
    """A linear warm-up under a cosine decay."""
    warm = min(1.0, (step + 1) / max(1.0, recipe.warmup * recipe.steps))
    return recipe.learning_rate * warm * (1 + math.cos(math.pi * step / recipe.steps)) / 2


def _optimizer(model: Model, recipe: TrainingConfig) -> Optimizer:
    """Only the encoder's matrices decay. The modules need large weights to give crisp maps."""
    decayed = {p for p in model.encoder.parameters() if p.dim() > 1}
    groups = [
        {
            "params": [p for p in model.parameters() if (p in decayed) == decays],
            "weight_decay": rate,
        }
        for decays, rate in ((True, recipe.weight_decay), (False, 0.0))
    ]
    return AdamW(groups, betas=(0.9, 0.99), fused=True)


def _update(model: Model, optimizer: Optimizer, batch: Batch, rate: float, limit: float) -> Tensor:
    """One step. Returns the batch's loss and accuracy."""
    scores = model(batch)  # [rounds, A]
    answers = model.answer_ids(batch.answers)
    scored = torch.tensor(batch.scored, device=model.device)
    share = scored / scored.sum()
    loss = -(scores.gather(1, answers[:, None])[:, 0] * share).sum()
    optimizer.zero_grad()
    loss.backward()
    clip_grad_norm_(model.parameters(), limit)
    for group in optimizer.param_groups:
        group["lr"] = rate
    optimizer.step()
    return torch.stack([loss.detach(), ((scores.argmax(1) == answers) * share).sum()])


def _indices(count: int, batch_size: int, seed: int, step: int) -> list[int]:
    """A step's images, from one shuffled pass over the data after another."""
    places = range(step * batch_size, (step + 1) * batch_size)
    return [_shuffled(count, seed, place // count)[place % count] for place in places]


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    order: list[int] = np.random.default_rng([seed, 1, epoch]).permutation(count).tolist()
    return order
