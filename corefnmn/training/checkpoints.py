"""A training folder: the best model so far, the state to resume from, and the run's records."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch.optim import Optimizer

from corefnmn import files, weights
from corefnmn.config import validated
from corefnmn.model import Model
from nmn_lang.errors import NmnError

FORMAT, VERSION = "corefnmn-checkpoint", 1
CHECKPOINT, RECORD, METRICS = "checkpoint.safetensors", "training.json", "metrics.jsonl"
_FREE = ("cuda_graph", "stop_at")  # a resumed run may change these: no update depends on them


@dataclass
class State:
    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_accuracy: float = -1.0  # on the validation images


class TrainingFolder:
    """`settings` is all that decides the run; it is resumed only under the same."""

    def __init__(self, path: Path, settings: dict[str, Any], release: str) -> None:
        self.path = path
        self._settings = json.loads(json.dumps(settings))
        self._release = release

    def start(self, model: Model, optimizer: Optimizer, resume: bool) -> State:
        """Refuse a folder that is in use, or with `resume` take up its run."""
        path, state = self.path, State()
        if resume and (path / CHECKPOINT).is_file():
            state = self._restore(model, optimizer)
        elif path.is_file() or (path.is_dir() and any(path.iterdir())):
            # A run that was stopped before its first checkpoint may start again.
            if not (resume and (path / RECORD).is_file() and (path / METRICS).is_file()):
                hint = "choose another --out" + ("" if resume else ", or go on with --resume")
                raise NmnError(f"{path} already exists and is not empty", hint=hint)
            recorded = files.read_json(path / RECORD)
            if recorded.get("step"):
                raise NmnError(f"{path} holds a trained model, but no {CHECKPOINT} to resume from")
        self._trim_metrics(state.step)
        self._write_record(state)
        return state

    def log(self, step: int, **metrics: float) -> None:
        line = {"step": step} | {name: float(f"{value:.6g}") for name, value in metrics.items()}
        try:
            with (self.path / METRICS).open("a", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
        except OSError as error:
            raise files.cannot("write", self.path / METRICS, error) from None

    def save(self, model: Model, optimizer: Optimizer, state: State) -> None:
        if state.best_step == state.step:
            model.save(self.path, force=True)
        tensors = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": tensor for name, tensor in moments.items()}
        header = {"format": FORMAT, "version": VERSION, "settings": self._settings}
        metadata = {"run": json.dumps(header | {"state": asdict(state)})}
        weights.write_tensors(self.path / CHECKPOINT, tensors, metadata)
        self._write_record(state)

    def _restore(self, model: Model, optimizer: Optimizer) -> State:
        path = self.path / CHECKPOINT
        tensors, metadata = weights.read_tensors(path)
        run = files.parse_json(metadata.get("run", "{}"), path)
        files.check_format(path, (run.get("format"), run.get("version")), FORMAT, VERSION)
        if changed := _differences(run.get("settings"), self._settings):
            more = [f"and {len(changed) - 3} more"] if changed[3:] else []
            raise NmnError(
                f"cannot resume {self.path}: {'; '.join(changed[:3] + more)}",
                hint="repeat the first run's data and options, such as --preset, --config and "
                "--max-steps; or choose another --out",
            )
        own = {k.removeprefix("model."): v for k, v in tensors.items() if k.startswith("model.")}
        weights.fill(model, own, path)
        stored = optimizer.state_dict()
        for key, tensor in tensors.items():
            if key.startswith("optimizer."):
                _, index, name = key.split(".")
                stored["state"].setdefault(int(index), {})[name] = tensor
        optimizer.load_state_dict(stored)
        return validated(State, run.get("state"), path)

    def _write_record(self, state: State) -> None:
        record = {"release": self._release, **self._settings, **asdict(state)}
        files.write_json(self.path / RECORD, record)

    def _trim_metrics(self, step: int) -> None:
        """Drop what was logged after the checkpoint, a line that was cut short too."""
        path = self.path / METRICS
        lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.is_file() else []
        kept = [line for line in lines if files.parse_json(line, path).get("step", 0) <= step]
        files.write(path, "".join(f"{line}\n" for line in kept))


def _differences(old: object, new: object, key: str = "settings") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [d for k in old if k not in _FREE for d in _differences(old[k], new.get(k), k)]
    return [] if old == new else [f"{key} was {old} and is now {new}"]
