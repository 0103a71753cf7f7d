"""The training loop: updates, and between them the log, validation and checkpoints."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import NamedTuple

import torch
from torch import Tensor

from corefnmn.config import TrainingConfig
from corefnmn.model import Model
from corefnmn.progress import progress
from corefnmn.training.checkpoints import State, TrainingFolder
from corefnmn.training.feeding import MakeBatch
from corefnmn.training.sharing import share_statistics
from corefnmn.training.team import Team
from corefnmn.training.updates import Losses, Updates, learning_rate, optimizer_for
from nmn_lang.backend.padding import UNPADDED
from nmn_lang.errors import NmnError

_log = logging.getLogger(__name__)


class Course(NamedTuple):
    """All that differs between one kind of data and another."""

    model: Model
    recipe: TrainingConfig
    digest: str  # of the data
    objective: Losses
    batches: MakeBatch
    validate: Callable[[], tuple[float, float]]  # this process's score, and its count of rounds


class Run:
    """Only the team's leader touches the folder."""

    def __init__(self, course: Course, folder: TrainingFolder, team: Team, resume: bool) -> None:
        self._course, model, recipe = course, course.model, course.recipe
        self._model, self._recipe, self._folder, self._team = model, recipe, folder, team
        self._optimizer = optimizer = optimizer_for(model, recipe)
        with team.together():
            state = folder.start(model, optimizer, resume) if team.leads else State()
        if team.size > 1:  # DDP sends the weights
            fields, moments = team.leaders((asdict(state), optimizer.state_dict()))
            state = State(**fields)
            optimizer.load_state_dict(moments)
            share_statistics(model, team)
        self._state = state

    def fit(self, show_progress: bool) -> None:
        """The device is waited for only where a line is logged."""
        recipe, state, team = self._recipe, self._state, self._team
        if self._is_good_enough():
            return
        objective, batches = self._course.objective, self._course.batches
        updates = Updates(objective, self._optimizer, recipe, team)
        if team.size > 1:  # what is wrong with every batch is then reported once
            with team.together():
                batches(state.step, UNPADDED)
        opened = time.monotonic()
        started = opened - state.seconds
        window: list[Tensor] = []  # the figures of each step since the last log line
        with progress("training", recipe.steps, done=state.step, shown=show_progress) as advance:
            for figures in updates.run(batches, range(state.step, recipe.steps)):
                window.append(figures)
                state.step += 1
                validating = state.step % recipe.validate_every == 0 or state.step == recipe.steps
                if not validating and state.step % recipe.log_every:
                    advance()
                    continue
                means = team.total(torch.stack(window).mean(0)).tolist()
                metrics = dict(zip(objective.figures, means, strict=True))
                questions, now = metrics.pop("questions") * len(window), time.monotonic()
                metrics["learning_rate"] = learning_rate(recipe, state.step - 1)
                metrics["questions_per_second"] = questions / (now - opened)
                state.seconds = round(now - started, 1)
                self._record(metrics, validating)
                best = f", best valid {state.best_accuracy:.2%}" if state.best_step else ""
                advance(1, f"loss {metrics['loss']:.4f}{best}")
                window, opened = [], time.monotonic()
                if self._is_good_enough():
                    break

    def _is_good_enough(self) -> bool:
        target = self._recipe.stop_at
        if reached := target is not None and self._state.best_accuracy >= target:
            _log.info("training.stop_at was reached at step %d", self._state.best_step)
        return reached

    def _record(self, metrics: dict[str, float], validating: bool) -> None:
        state, team = self._state, self._team
        with team.together():
            _require_finite(self._model, metrics["loss"], state.step)
        if validating:
            metrics["valid_accuracy"] = accuracy = self._validate()
            if accuracy >= state.best_accuracy:
                state.best_step, state.best_accuracy = state.step, accuracy
        with team.together():
            if team.leads:
                self._folder.log(state.step, seconds=state.seconds, **metrics)
            if team.leads and validating:
                self._folder.save(self._model, self._optimizer, state)

    def _validate(self) -> float:
        with self._team.together():
            counts = torch.tensor(self._course.validate(), dtype=torch.float64)
        right, asked = self._team.total(counts.to(self._model.device)).tolist()
        return float(right / asked)


def _require_finite(model: Model, loss: float, step: int) -> None:
    finite = torch.stack([tensor.isfinite().all() for tensor in model.state_dict().values()])
    if not (math.isfinite(loss) and finite.all()):
        own = " or ".join(model.config.modules.values())
        raise NmnError(
            f"the loss or the weights are not finite at step {step}; any checkpoint is kept",
            hint="lower training.learning_rate"
            + f", or look for a NaN gradient in {own}" * bool(own),
        )
