"""The training loop: optimizer steps, with logging, validation and checkpoints between them."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict

import torch
from torch import Tensor

from corefnmn.inference.network import Network
from corefnmn.io.progress import Advance, progress
from corefnmn.training import signals
from corefnmn.training.checkpoints import State, TrainingFolder
from corefnmn.training.sync_statistics import synchronize_statistics
from corefnmn.training.task import TrainingTask
from corefnmn.training.updates import Updates, optimizer_for, scheduled_rate
from corefnmn.training.world import World
from nmn_lang.backend.padding import UNPADDED
from nmn_lang.errors import NmnError

_STEPS_BETWEEN_POLLS = 5  # in a distributed run, where each poll synchronizes the GPUs
_log = logging.getLogger(__name__)


class Trainer:
    """Fits a task's network. Only the main rank touches the folder, which it must have claimed."""

    def __init__(self, task: TrainingTask, folder: TrainingFolder, world: World, seed: int) -> None:
        self._task, network, recipe = task, task.network, task.recipe
        self._network, self._recipe, self._folder, self._world = network, recipe, folder, world
        self._optimizer = optimizer = optimizer_for(network, recipe, task.rate_factors)
        with world.sharing_errors():
            state = folder.start(network, optimizer) if world.is_main else State()
        if world.size > 1:  # DDP sends the weights
            fields, moments = world.broadcast((asdict(state), optimizer.state_dict()))
            state = State(**fields)
            optimizer.load_state_dict(moments)
            synchronize_statistics(network, world)
        self._state, self._seed = state, seed
        self._saved_at = self._logged_at = time.monotonic()
        self._started = self._saved_at - state.seconds

    def fit(self, show_progress: bool) -> None:
        """Train to the last step. Ctrl-C and SIGTERM wait until the current step is saved."""
        recipe, state, world = self._recipe, self._state, self._world
        if self._task.validates_start and state.best_accuracy < 0:
            # Step 0 is saved, so that no model that validates worse takes its place.
            accuracy = self._validate_and_save()
            _log.info("before training, it has %.2f%% on validation", 100 * accuracy)
        elif state.awaits_validation:
            self._validate_and_save()
        if self._is_good_enough():
            return
        if state.step == recipe.steps:
            hint = "a higher --steps extends it, if no --max-steps cuts that short"
            _log.info("the run finished at step %d; %s", state.step, hint)
        elif state.step:
            _log.info("going on from step %d", state.step)
        batches, self._logged_at = self._task.batches, time.monotonic()
        updates = Updates(
            self._task.objective, self._optimizer, recipe, world, self._seed, state.extended_from
        )
        if world.size > 1:  # build a trial batch, so that a fault common to all is reported once
            with world.sharing_errors():
                batches(state.step, UNPADDED)
        with (
            signals.deferred() as received,
            closing(updates.run(batches, range(state.step, recipe.steps))) as steps,
            progress("training", recipe.steps, done=state.step, shown=show_progress) as advance,
        ):
            if self._run_steps(steps, received, advance):
                _log.info("stopped and saved at step %d; --resume goes on from there", state.step)

    def _run_steps(self, steps: Iterator[Tensor], received: list[int], advance: Advance) -> bool:
        """Run the loop, and return whether a signal stopped it.

        A single GPU is synchronized with only to log or to save.
        """
        recipe, state = self._recipe, self._state
        window: list[Tensor] = []  # the metrics of each step since the last log line
        for metrics in steps:
            window.append(metrics)
            state.step += 1
            state.seconds = round(time.monotonic() - self._started, 1)
            validating = state.step % recipe.validate_every == 0 or state.step == recipe.steps
            note = None
            if validating or state.step % recipe.log_every == 0:
                note, window = self._record(window, validating), []
            advance(1, note)
            is_stopping, is_due = self._poll(received)
            if validating or is_stopping or is_due:
                self._save()
            if is_stopping or (validating and self._is_good_enough()):
                return is_stopping
        return False

    def _poll(self, received: list[int]) -> tuple[bool, bool]:
        """Whether to stop, and whether a timed checkpoint is due. All ranks get one answer."""
        is_due = time.monotonic() - self._saved_at >= 60 * self._recipe.save_minutes
        if self._world.size == 1:
            return bool(received), is_due
        if self._state.step % _STEPS_BETWEEN_POLLS:
            return False, False
        flags = [*(number in received for number in signals.STOPS), is_due]
        *stops, due = self._world.all_reduce(
            torch.tensor(flags).float().to(self._network.device)
        ).tolist()
        received += [number for number, count in zip(signals.STOPS, stops, strict=True) if count]
        return any(stops), bool(due)

    def _is_good_enough(self) -> bool:
        target = self._recipe.stop_at
        if reached := target is not None and self._state.best_accuracy >= target:
            _log.info("training.stop_at was reached at step %d", self._state.best_step)
        return reached

    def _record(self, window: list[Tensor], validating: bool) -> str:
        """Log the mean metrics, validating if asked. Returns a note for the progress bar."""
        state, world = self._state, self._world
        means = world.all_reduce(torch.stack(window).mean(0)).tolist()
        metrics = dict(zip(self._task.objective.metric_names, means, strict=True))
        questions = metrics.pop("questions") * len(window)
        metrics["learning_rate"] = scheduled_rate(self._recipe, state.step - 1, state.extended_from)
        metrics["questions_per_second"] = questions / (time.monotonic() - self._logged_at)
        with world.sharing_errors():
            _require_finite(self._network, state.step, metrics["loss"])
        if validating:
            metrics["valid_accuracy"] = self._score_step()
        with world.sharing_errors():
            if world.is_main:
                self._folder.log(state.step, seconds=state.seconds, **metrics)
        self._logged_at = time.monotonic()
        best = f", best valid {state.best_accuracy:.2%}" if state.best_step else ""
        return f"loss {metrics['loss']:.4f}{best}"

    def _score_step(self) -> float:
        """Validate, and note if this step is the best. If the device fails, the step is saved.

        It is not saved beforehand, since only validation shows that the output has diverged.
        """
        state = self._state
        try:
            accuracy = self._validate()
        except (RuntimeError, MemoryError):
            state.awaits_validation = True
            if self._world.is_main:
                self._folder.save(self._network, self._optimizer, state)
                _log.info("step %d is saved, and --resume validates it again", state.step)
            raise
        state.awaits_validation = False
        if accuracy >= state.best_accuracy:
            state.best_step, state.best_accuracy = state.step, accuracy
        return accuracy

    def _validate_and_save(self) -> float:
        """Validate the step that a run starts from."""
        state, accuracy = self._state, self._score_step()
        with self._world.sharing_errors():
            if self._world.is_main:
                self._folder.log(state.step, seconds=state.seconds, valid_accuracy=accuracy)
        self._save()
        return accuracy

    def _save(self) -> None:
        began = time.monotonic()
        with self._world.sharing_errors():
            _require_finite(self._network, self._state.step)
            if self._world.is_main:
                self._folder.save(self._network, self._optimizer, self._state)
        self._saved_at = time.monotonic()
        self._logged_at += self._saved_at - began

    def _validate(self) -> float:
        with self._world.sharing_errors():
            counts = torch.tensor(self._task.validate(), dtype=torch.float64)
        score, count = self._world.all_reduce(counts.to(self._network.device)).tolist()
        return float(score / count)


def _require_finite(network: Network, step: int, loss: float = 0) -> None:
    finite = torch.stack([tensor.isfinite().all() for tensor in network.state_dict().values()])
    if not (math.isfinite(loss) and finite.all()):
        plugin_names = " or ".join(network.config.modules.values())
        raise NmnError(
            f"the loss or the weights are not finite at step {step}; any checkpoint is kept",
            hint="lower training.learning_rate, with a new --out and perhaps --init from this one"
            + (f", or look for a NaN gradient in {plugin_names}" if plugin_names else ""),
        )
