"""A run's metrics.jsonl, and the same figures as TensorBoard events if that extra is installed."""

import io
import json
import logging
import time
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from corefnmn.io import files, formats
from nmn_lang.errors import NmnError

METRICS = "metrics.jsonl"
_EVENTS = "events.out.tfevents.{}.corefnmn"
_log = logging.getLogger(__name__)


class MetricsLog:
    """The log of a run that goes on from `step`, after `seconds` of training.

    Opening it drops what was logged later, and any line that a crash has damaged.
    """

    def __init__(self, folder: Path, step: int, seconds: float) -> None:
        self._path, self._began = folder / METRICS, time.time() - seconds
        kept = _lines_until(self._path, step)
        files.write(self._path, "".join(json.dumps(line) + "\n" for line in kept))
        self._events = None
        if find_spec("tensorboard"):
            unwritten = [] if any(folder.glob(_EVENTS.format("*"))) else kept
            self._events = folder / _EVENTS.format(f"{time.time():.6f}")  # they are read in order
            files.write(self._events, _header(step + 1) + _scalars(unwritten, self._began))

    def append(self, step: int, metrics: Mapping[str, float]) -> None:
        line = {"step": step} | {name: float(f"{value:.6g}") for name, value in metrics.items()}
        _append(self._path, (json.dumps(line) + "\n").encode())
        if self._events is not None:
            _append(self._events, _scalars([line], self._began))


def is_log(path: Path) -> bool:
    return path.name == METRICS or path.match(_EVENTS.format("*"))


def _append(path: Path, data: bytes) -> None:
    with files.os_errors("write", path), path.open("ab") as file:
        file.write(data)


def _lines_until(path: Path, step: int) -> list[dict[str, Any]]:
    kept = []
    for origin, text in formats.numbered_lines(path) if path.is_file() else ():
        try:
            if (line := formats.parse_json(text, origin)).get("step", 0) <= step:
                kept.append(line)
        except NmnError:
            _log.warning("%s is damaged, and is dropped from the log", origin)
    return kept


def _header(first_step: int) -> bytes:
    """The start of an event file. TensorBoard forgets what earlier files have from this step on."""
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog

    now, start = time.time(), SessionLog(status=SessionLog.START)
    version = Event(wall_time=now, file_version="brain.Event:2")
    return _records([version, Event(wall_time=now, step=first_step, session_log=start)])


def _scalars(lines: Sequence[Mapping[str, Any]], began: float) -> bytes:
    """An event for each line of the log."""
    from tensorboard.compat.proto.event_pb2 import Event

    events = []
    for line in lines:
        events.append(Event(wall_time=began + line.get("seconds", 0), step=line.get("step", 0)))
        for name, value in line.items():
            if name not in ("step", "seconds") and isinstance(value, int | float):
                events[-1].summary.value.add(tag=name, simple_value=value)
    return _records(events)


def _records(events: Sequence[Any]) -> bytes:
    """Events as a file holds them. torch's SummaryWriter would write them later, in a thread."""
    from tensorboard.summary.writer.record_writer import RecordWriter

    writer = RecordWriter(buffer := io.BytesIO())
    for event in events:
        writer.write(event.SerializeToString())
    return buffer.getvalue()
