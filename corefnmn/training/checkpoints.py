"""A training run's folder: the best and last models, the checkpoint, and the logs."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch.optim import Optimizer

from corefnmn.core.model_folder import ModelFolder, find_folder
from corefnmn.core.version import __version__
from corefnmn.inference.network import Network
from corefnmn.io import files, formats, weights
from corefnmn.io.validation import validated
from corefnmn.training.lock import LOCK, locked
from nmn_lang.errors import NmnError

FORMAT, VERSION = "corefnmn-checkpoint", 1
CHECKPOINT, RECORD, METRICS = "checkpoint.safetensors", "training.json", "metrics.jsonl"
LAST = "last"
# A resumed run may change these: no update depends on them.
_FREE = ("cuda_graph", "stop_at", "log_every", "save_minutes")
_KEPT = "any earlier checkpoint is kept, and --resume goes on from it"


@dataclass
class State:
    """How far a run has come, and its best validation so far."""

    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_accuracy: float = -1.0  # on the validation images


class TrainingFolder:
    """The `--out` folder of a run, which saves and restores its checkpoints.

    `settings` is everything that determines the run. It can be resumed only with the same settings.
    """

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path = path
        self._settings = json.loads(json.dumps(settings))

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
        self._trim_metrics(state.step)
        return state

    def log(self, step: int, **metrics: float) -> None:
        """Append one line to metrics.jsonl."""
        line = {"step": step} | {name: float(f"{value:.6g}") for name, value in metrics.items()}
        try:
            with (self.path / METRICS).open("a", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
        except OSError as error:
            raise files.cannot("write", self.path / METRICS, error, _KEPT) from None

    def save(self, network: Network, optimizer: Optimizer, state: State) -> None:
        """Write the last model, the best model if this is it, and the checkpoint.

        The checkpoint is written after the models, so that a resumed run writes again any model
        that a killed process left out.
        """
        is_best = state.best_step in (0, state.step)  # until one is validated, the last stands in
        written: dict[Path, str | bytes] = {}
        for path in [self.path / LAST, self.path] if is_best else [self.path / LAST]:
            written |= network.folder_contents(path)
        tensors = {f"model.{name}": tensor for name, tensor in network.state_dict().items()}
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": tensor for name, tensor in moments.items()}
        header = {"format": FORMAT, "version": VERSION, "settings": self._settings}
        metadata = {"run": json.dumps(header | {"state": asdict(state)})}
        written[self.path / CHECKPOINT] = weights.as_bytes(tensors, metadata)
        written[self.path / RECORD] = self._record(state)
        try:
            files.write_all(written)
        except NmnError as error:
            raise NmnError(error.message, hint=_KEPT) from None

    def _require_free(self, resume: bool) -> None:
        path = self.path
        held = [p for p in path.glob("*") if p.name != LOCK and not p.match(files.PARTIAL)]
        if not (held or path.is_file()) or (resume and (path / CHECKPOINT).is_file()):
            return
        # A run that was stopped before its first checkpoint may start again.
        recorded = formats.read_json(path / RECORD) if resume and path / RECORD in held else {}
        if "data_sha256" not in recorded:
            may_resume = path / RECORD in held and not resume
            hint = "choose another --out"
            if may_resume:
                hint += ", or go on with --resume"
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
        if changed := _differences(run.get("settings"), self._settings):
            more = [f"and {len(changed) - 3} more"] if changed[3:] else []
            raise NmnError(
                f"cannot resume {self.path}: {'; '.join(changed[:3] + more)}",
                hint="repeat the first run's data and options, such as --preset, --config and "
                "--max-steps; or choose another --out",
            )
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
        return validated(State, run.get("state"), path)

    def _record(self, state: State) -> str:
        return files.as_json({"release": __version__, **self._settings, **asdict(state)})

    def _trim_metrics(self, step: int) -> None:
        """Drop what was logged after the checkpoint, and any line that a crash has damaged."""
        path, kept = self.path / METRICS, []
        for origin, line in formats.numbered_lines(path) if path.is_file() else ():
            with suppress(NmnError):
                if formats.parse_json(line, origin).get("step", 0) <= step:
                    kept.append(line + b"\n")
        files.write(path, b"".join(kept))


def saved_model(folder: Path) -> ModelFolder | None:
    """The model in a training folder that has a checkpoint to resume from."""
    if (folder / CHECKPOINT).is_file():
        with suppress(NmnError):  # a resumed run writes a damaged model again
            return find_folder(folder)
    return None


def _differences(old: object, new: object, key: str = "settings") -> list[str]:
    """Describe each changed setting. One that only `new` has is from a later release: no change."""
    if isinstance(old, dict) and isinstance(new, dict) and key != "modules":
        return [d for k in old if k not in _FREE for d in _differences(old[k], new.get(k), k)]
    change = "the data has changed" if key == "data_sha256" else f"{key} was {old} and is now {new}"
    return [] if old == new else [change]
