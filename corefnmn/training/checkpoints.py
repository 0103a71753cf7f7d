"""A training run's folder: the best and last models, the checkpoint, and the logs.

The checkpoint holds the latest weights (`model.*`) and the optimizer's state (`optimizer.*`). Its
metadata key `run` is JSON with `format`, `version`, `settings` and `state`. Until the first
validation, the folder's own model is the latest one.
"""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch.optim import Optimizer

from corefnmn.core.config import Config, TrainingConfig
from corefnmn.core.model_card import Training, Validation, new_card
from corefnmn.core.model_folder import ModelFolder, find_folder
from corefnmn.core.version import __version__
from corefnmn.inference.network import Network
from corefnmn.io import files, formats, weights
from corefnmn.io.validation import validated
from corefnmn.training.lock import LOCK, locked
from corefnmn.training.metrics_log import MetricsLog, is_log
from nmn_lang.errors import NmnError

FORMAT, VERSION = "corefnmn-checkpoint", 2  # only an extended run's is written as version 2
CHECKPOINT, RECORD = "checkpoint.safetensors", "training.json"
LAST = "last"
# A resumed run may change these: no update depends on them.
_FREE = ("cuda_graph", "stop_at", "log_every", "save_minutes", "unused_modules")
# How a run was trained if its checkpoint is older than these settings.
_FORMERLY = {"optimizer": "adamw", "dialogs_every": 1, "printed": 0}
_KEPT = "any earlier checkpoint is kept, and --resume goes on from it"
_log = logging.getLogger(__name__)


@dataclass
class State:
    """How far a run has come, and its best validation so far."""

    step: int = 0
    seconds: float = 0.0
    awaits_validation: bool = False  # whether that of this step has failed, as for lack of memory
    best_step: int = 0
    best_accuracy: float = -1.0  # on the validation images
    extended_from: int = 0  # the step at which the run had finished, if it was then given more


class TrainingFolder:
    """The `--out` folder of a run, which saves and restores its checkpoints.

    `settings` is everything that determines the run. It can be resumed only with the same settings,
    except that a finished run may be given more steps. `metric` and `is_held_out` are the task's.
    """

    def __init__(
        self, path: Path, settings: dict[str, Any], *, metric: str, is_held_out: bool
    ) -> None:
        self.path, self._metric, self._is_held_out = path, metric, is_held_out
        self._settings = json.loads(json.dumps(settings))
        self._scores: dict[int, float] = {}  # of the validations, by step

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Lock the folder for this run. Refuses one that is in use or holds other files."""
        if not os.path.exists(self.path / LOCK):  # leave no lock file in a refused folder
            self._require_free(resume)
        with locked(self.path):
            self._require_free(resume)
            for folder in (self.path, self.path / LAST):
                for left in folder.glob(files.PARTIAL):
                    left.unlink(missing_ok=True)
            yield

    def start(self, network: Network, optimizer: Optimizer) -> State:
        """Restore the checkpoint if there is one, and return the state to continue from."""
        has_checkpoint = (self.path / CHECKPOINT).is_file()
        state = self._restore(network, optimizer) if has_checkpoint else State()
        files.write(self.path / RECORD, self._record(state))
        self._metrics = MetricsLog(self.path, state.step, state.seconds)
        return state

    def log(self, step: int, **metrics: float) -> None:
        """Append one line to the log."""
        if "valid_accuracy" in metrics:
            self._scores[step] = metrics["valid_accuracy"]
        with _keeping_checkpoint():
            self._metrics.append(step, metrics)

    def save(self, network: Network, optimizer: Optimizer, state: State) -> None:
        """Write the last model, the best model if this is it, and the checkpoint.

        The checkpoint is written after the models, so that a resumed run writes again any model
        that a killed process left out.
        """
        last, has_best = self.path / LAST, state.best_accuracy >= 0
        best_step = state.best_step if has_best else state.step  # it stands in till then
        written = network.folder_contents(last)
        best = {self.path / path.name: content for path, content in written.items()}
        if has_best:
            self._scores[state.best_step] = state.best_accuracy
        written |= new_card(last, written, network.title, self._training(state.step))
        written |= best if best_step == state.step else {}
        written |= new_card(self.path, best, network.title, self._training(best_step))
        tensors = {f"model.{name}": tensor for name, tensor in network.state_dict().items()}
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": tensor for name, tensor in moments.items()}
        version = VERSION if state.extended_from else 1
        header = {"format": FORMAT, "version": version, "settings": self._settings}
        metadata = {"run": json.dumps(header | {"state": asdict(state)})}
        written[self.path / CHECKPOINT] = weights.as_bytes(tensors, metadata)
        written[self.path / RECORD] = self._record(state)
        with _keeping_checkpoint():
            files.write_all(written)

    def _training(self, step: int) -> Training:
        """What a model card says of the weights at this step."""
        score = self._scores.get(step)
        found = None if score is None else Validation(self._metric, score, self._is_held_out)
        return Training(self._settings, step, found)

    def _require_free(self, resume: bool) -> None:
        path = self.path
        held = [p for p in path.glob("*") if p.name != LOCK and not p.match(files.PARTIAL)]
        if not (held or path.is_file()) or (resume and (path / CHECKPOINT).is_file()):
            return
        # A run that failed before its first checkpoint has nothing to lose, and may start again.
        recorded = formats.read_json(path / RECORD) if path / RECORD in held else {}
        is_a_run = "data_sha256" in recorded
        if not is_a_run or not (resume or all(p.name == RECORD or is_log(p) for p in held)):
            hint = "choose another --out" + (", or go on with --resume" if is_a_run else "")
            raise NmnError(f"{path} already exists and is not empty", hint=hint)
        if recorded.get("step"):
            raise NmnError(f"{path} holds a trained model, but no {CHECKPOINT} to resume from")

    def _restore(self, network: Network, optimizer: Optimizer) -> State:
        path = self.path / CHECKPOINT
        try:
            tensors, metadata = weights.read_tensors(path)
        except NmnError as error:
            hint = f"a new run can start from its weights, with --init {self.path / LAST}"
            raise NmnError(error.message, hint=hint) from None
        run = formats.parse_json(metadata.get("run", "{}"), path)
        formats.check_format(path, (run.get("format"), run.get("version")), FORMAT, VERSION)
        state = validated(State, run.get("state"), path)
        self._require_same_run(run.get("settings"), state)
        model_state = {
            k.removeprefix("model."): v for k, v in tensors.items() if k.startswith("model.")
        }
        weights.load_state(network, model_state, path)
        stored = optimizer.state_dict()
        for key, tensor in tensors.items():
            if key.startswith("optimizer."):
                _, index, name = key.split(".")
                stored["state"].setdefault(int(index), {})[name] = tensor
        optimizer.load_state_dict(stored)
        return state

    def _require_same_run(self, settings: Any, state: State) -> None:
        """Refuse a checkpoint of other settings. If only the steps have grown, extend its run."""
        with suppress(TypeError, KeyError):  # malformed settings are refused below
            settings = settings | {"training": _FORMERLY | settings["training"]}
        changed, steps = _differences(settings, self._settings), self._settings["training"]["steps"]
        has_new_steps = len(changed) == 1 and changed[0].startswith("steps ")
        if has_new_steps and _may_extend(settings["training"], state, steps):
            _log.info("the run had finished at step %d, and is extended to %d", state.step, steps)
            state.extended_from = state.step
        elif changed:
            more = [f"and {len(changed) - 3} more"] if changed[3:] else []
            hint = (
                "repeat the first run's data and options, such as --preset, --config and "
                "--max-steps; or choose another --out"
            )
            if any(change.startswith("steps ") for change in changed):
                hint += ". A run may be given more --steps once it has finished"
            raise NmnError(f"cannot resume {self.path}: {'; '.join(changed[:3] + more)}", hint=hint)

    def _record(self, state: State) -> str:
        progress = asdict(state) | {"metric": self._metric}
        return files.as_json({"release": __version__, **self._settings, **progress})


def _may_extend(recipe: dict[str, Any], state: State, steps: int) -> bool:
    """Whether a run has finished, at its last step or at `stop_at`, and `steps` are more."""
    has_stopped = recipe.get("stop_at") is not None and state.best_accuracy >= recipe["stop_at"]
    return bool(steps > recipe["steps"] and (state.step == recipe["steps"] or has_stopped))


@contextmanager
def _keeping_checkpoint() -> Iterator[None]:
    """Add to an error in writing that nothing is lost."""
    try:
        yield
    except NmnError as error:
        raise NmnError(error.message, hint=_KEPT) from None


def saved_model(folder: Path) -> ModelFolder | None:
    """The model in a training folder that has a checkpoint to resume from."""
    if (folder / CHECKPOINT).is_file():
        with suppress(NmnError):  # a resumed run writes a damaged model again
            return find_folder(folder)
    return None


def closest_to_run(folder: Path, candidates: list[Config]) -> Config:
    """The first of the settings whose recipe differs least from that of the run in `folder`."""
    recipe = asdict(TrainingConfig())
    with suppress(NmnError):  # the checkpoint is then found to fit, or is refused by name
        recorded = formats.read_json(folder / RECORD).get("training")
        recipe = asdict(validated(TrainingConfig, recorded, folder / RECORD))
    return min(candidates, key=lambda config: len(_differences(recipe, asdict(config.training))))


def _differences(old: object, new: object, key: str = "settings") -> list[str]:
    """Describe each changed setting. One that only `new` has is from a later release: no change."""
    if isinstance(old, dict) and isinstance(new, dict) and key != "modules":
        return [d for k in old if k not in _FREE for d in _differences(old[k], new.get(k), k)]
    change = "the data has changed" if key == "data_sha256" else f"{key} was {old} and is now {new}"
    return [] if old == new else [change]
