"""Filling a feature file so that a kill, at any moment, loses only the last few seconds.

HDF5 does not survive an interrupted change to its own structure. So the file is laid out whole
at the start, and rows are then written as plain bytes at their offsets. A row counts once its
image_id is there, which is written after its features have reached the disk.
"""

import hashlib
import math
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from corefnmn.io import files, formats
from corefnmn.io.features import FORMAT, NO_IMAGE, VERSION
from corefnmn.io.features.sources import Source
from nmn_lang.errors import NmnError

_SECONDS_BETWEEN_SAVES = 2.0
_SPARE_BYTES = 10**6
_TYPES = {"image_id": "<i8", "file_size": "<i8", "finished": "u1", "features": "<f2"}


@dataclass(frozen=True)
class Settings:
    backbone: str
    weights: str
    image_size: int
    shard: str


class Writer:
    def __init__(self, file: BinaryIO, offsets: dict[str, int], pending: list[int]) -> None:
        self.pending = pending  # the rows that had no features when the file was opened
        self._file, self._offsets = file, offsets
        self._unsaved: dict[int, int] = {}  # rows and their ids
        self._saved_at = time.monotonic()

    def write(self, row: int, source: Source, features: NDArray[np.float16]) -> None:
        self._put("features", row, features)
        self._put("file_size", row, source.size)
        self._unsaved[row] = source.image_id
        if time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        self._sync()
        for row, image_id in self._unsaved.items():
            self._put("image_id", row, image_id)
        self._sync()
        self._unsaved, self._saved_at = {}, time.monotonic()

    def finish(self) -> None:
        self.save()
        self._put("finished", 0, 1)

    def _put(self, name: str, row: int, value: Any) -> None:
        data = np.asarray(value, _TYPES[name]).tobytes()
        self._file.seek(self._offsets[name] + row * len(data))
        self._file.write(data)

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())


@contextmanager
def writing(
    path: Path, sources: Sequence[Source], cell: tuple[int, ...], settings: Settings, force: bool
) -> Iterator[Writer]:
    """Begin the file, or go on with it. `cell` is the shape of one image's features."""
    try:
        if force or not path.exists():
            _check_space(path, len(sources), cell)
            _create(path, sources, cell, settings)
        with path.open("r+b") as file:
            writer = _reopen(file, path, sources, settings)
            _check_space(path, len(writer.pending), cell)
            try:
                yield writer
            finally:
                writer.save()
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                hint = "give each shard an --out of its own"
                raise NmnError(f"another run replaced {path} while it was written", hint=hint)
    except OSError as error:
        raise files.cannot("write", path, error, "the same command goes on from here") from None


def refuse_other_file(path: Path, force: bool) -> None:
    """Only a feature file of ours may be gone on with."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise NmnError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'no file'}")
    try:
        with h5py.File(path, "r") as file:
            if str(file.attrs.get("format")) == FORMAT:
                return
    except OSError as error:
        if "truncated" in str(error) and not force:
            raise NmnError(f"{path} is truncated", hint="--force starts it afresh") from None
    files.refuse_to_overwrite(path, force)


def size_in_bytes(images: int, cell: tuple[int, ...]) -> int:
    return images * (2 * math.prod(cell) + 16)


def byte_size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 10**9 else f"{size / 1e6:.1f} MB"


def _check_space(path: Path, images: int, cell: tuple[int, ...]) -> None:
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    needed, free = size_in_bytes(images, cell) + _SPARE_BYTES, shutil.disk_usage(folder).free
    if images and needed > free:
        raise NmnError(
            f"{path} needs {byte_size(needed)} more, and {folder} has {byte_size(free)} free",
            hint="make room, spread --shard files over several disks, or use a smaller --size",
        )


def _create(
    path: Path, sources: Sequence[Source], cell: tuple[int, ...], settings: Settings
) -> None:
    count = len(sources)
    unfilled = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    unfilled.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    unfilled.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    with files.replacing(path) as partial:
        # The HDF5 library may crash when the disk refuses a write, so a quota is met here first.
        partial.write_bytes(bytes(size_in_bytes(count, (0,)) + _SPARE_BYTES))
        os.truncate(partial, size_in_bytes(count, cell) + _SPARE_BYTES)
        with h5py.File(partial, "w") as file:
            file.attrs.update(asdict(settings), format=FORMAT, version=VERSION)
            file.attrs["images"] = _hash(sources)
            file["image_id"] = np.full(count, NO_IMAGE, _TYPES["image_id"])
            file["file_size"] = np.zeros(count, _TYPES["file_size"])
            file["finished"] = np.zeros(1, _TYPES["finished"])
            space = h5py.h5s.create_simple((count, *cell))
            half = h5py.h5t.py_create(np.dtype(_TYPES["features"]))
            h5py.h5d.create(file.id, b"features", half, space, dcpl=unfilled)


def _reopen(raw: BinaryIO, path: Path, sources: Sequence[Source], settings: Settings) -> Writer:
    hint = "give the same images and options to go on with it, or --force to replace it"
    try:
        with h5py.File(raw, "r") as file:
            made = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
            formats.check_format(path, (made["format"], made["version"]), FORMAT, VERSION)
            if difference := _difference(made, settings, sources):
                raise NmnError(f"{path} already exists, made {difference}", hint=hint)
            offsets = {name: file[name].id.get_offset() for name in _TYPES}
            done, sizes = file["image_id"][:] != NO_IMAGE, file["file_size"][:]
    except (KeyError, RuntimeError):
        raise NmnError(f"{path} is damaged", hint="--force replaces it") from None
    if None in offsets.values():
        raise NmnError(f"{path} was repacked, so it cannot be added to", hint="--force replaces it")
    for row in np.flatnonzero(done).tolist():
        if sources[row].size != sizes[row]:
            raise NmnError(
                f"{path} already exists, made from another {sources[row].path}", hint=hint
            )
    return Writer(raw, offsets, np.flatnonzero(~done).tolist())


def _difference(made: dict[str, Any], settings: Settings, sources: Sequence[Source]) -> str | None:
    if made["weights"] != settings.weights:
        other = "other weights of " if made["backbone"] == settings.backbone else ""
        return f"with {other}--backbone {made['backbone']}"
    if made["image_size"] != settings.image_size:
        return f"with --size {made['image_size']}"
    if made["images"] != _hash(sources):
        same = made["shard"] == settings.shard
        return "from other images" if same else f"with --shard {made['shard']}"
    return None


def _hash(sources: Sequence[Source]) -> str:
    ids = np.array([source.image_id for source in sources], "<i8")
    return hashlib.sha256(ids.tobytes()).hexdigest()[:12]
