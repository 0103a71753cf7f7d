"""Filling a feature file so that a kill, at any moment, loses only the last few seconds.

HDF5 does not survive an interrupted change to its own structure. So the file is laid out whole
at the start, and rows are then written as plain bytes at their offsets. A row counts once its
image_id is there, which is written after its features have reached the disk. Each row has a
checksum, and what precedes the rows gets its table of checksums when the file is finished.

The attributes are `format`, `version`, those of `Settings`, and `images`, a hash of the ids that
were asked for. The datasets are:

    features   [N, H, W, dim] uncompressed
    image_id   [N] -1 if the row is unfinished, or its image could not be read
    file_size  [N] the bytes of each image's file, by which another image of that id is noticed
    checksum   [N] since version 2; see checksums.py
    finished   [1] 1 once every image has been tried

An unfinished file of version 1 is finished as version 1.
"""

import hashlib
import logging
import math
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from corefnmn.io import files, hdf5
from corefnmn.io.checked_file import checksum_table
from corefnmn.io.features import FORMAT, NO_IMAGE
from corefnmn.io.features.checksums import row_checksum
from corefnmn.io.features.sources import Source
from corefnmn.io.protection import note_output
from nmn_lang.errors import NmnError

_SECONDS_BETWEEN_SAVES = 2.0
_SPARE_BYTES = 10**6
_METADATA_BYTES = 2**14  # set aside at the start, so that none of HDF5's structure follows the rows
_DTYPES = {
    "image_id": "<i8",
    "file_size": "<i8",
    "checksum": "<u8",  # not in version 1
    "finished": "u1",
    "features": "<f2",
}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """How a feature file was made. A run resumes a file only with the same settings."""

    backbone: str
    weights: str  # a hash of the backbone's
    image_size: int
    shard: str


@dataclass
class Writer:
    """Writes rows into a feature file that is already laid out. `writing` opens one."""

    file: BinaryIO
    offsets: dict[str, int]  # where each dataset starts, in bytes
    end: int  # of the last row, where the table of checksums goes
    pending: list[int]  # the rows that had no sound features when the file was opened
    _unsaved: dict[int, int] = field(default_factory=dict)  # rows and their ids
    _saved_at: float = field(default_factory=time.monotonic)

    def write(self, row: int, source: Source, features: NDArray[np.float16]) -> None:
        self._put("features", row, features)
        self._put("file_size", row, source.size)
        if "checksum" in self.offsets:
            stored = np.ascontiguousarray(features, _DTYPES["features"])
            self._put("checksum", row, row_checksum(source.image_id, source.size, stored))
        self._unsaved[row] = source.image_id
        if time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        """Commit the rows written so far: sync their features, and only then write their ids."""
        self._sync()
        for row, image_id in self._unsaved.items():
            self._put("image_id", row, image_id)
        self._sync()
        self._unsaved, self._saved_at = {}, time.monotonic()

    def finish(self) -> None:
        self.save()
        self._put("finished", 0, 1)
        if "checksum" in self.offsets:
            self.file.seek(0)
            table = checksum_table(self.file.read(self.offsets["features"]))
            self.file.seek(self.end)
            self.file.write(table)

    def forget(self, rows: Sequence[int]) -> None:
        """Mark these rows as empty, and the file as unfinished."""
        self._put("finished", 0, 0)
        for row in rows:
            self._put("image_id", row, NO_IMAGE)

    def _put(self, name: str, row: int, value: Any) -> None:
        data = np.asarray(value, _DTYPES[name]).tobytes()
        self.file.seek(self.offsets[name] + row * len(data))
        self.file.write(data)

    def _sync(self) -> None:
        self.file.flush()
        os.fsync(self.file.fileno())


@contextmanager
def writing(
    path: Path, sources: Sequence[Source], shape: tuple[int, ...], settings: Settings, force: bool
) -> Iterator[Writer]:
    """Create the feature file, or resume it. `shape` is that of one image's features."""
    with files.os_errors("write", path, hint="the same command goes on from here"):
        if force or not path.exists():
            _check_space(path, len(sources), shape)
            _create(path, sources, shape, settings)
        with path.open("r+b") as file:
            writer = _resume(file, path, sources, shape, settings)
            _check_space(path, len(writer.pending), shape)
            try:
                yield writer
            finally:
                writer.save()
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                hint = "give each shard an --out of its own"
                raise NmnError(f"another run replaced {path} while it was written", hint=hint)


def refuse_other_file(path: Path, force: bool) -> None:
    """Raise if `path` exists and is no feature file to resume, unless `force` may replace it."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise NmnError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'no file'}")
    note_output(path)
    if force or not os.path.exists(path):
        return
    with hdf5.named_errors(path, FORMAT):
        if not h5py.is_hdf5(path):
            message = f"{path} already exists, and is damaged or is not a feature file"
            raise NmnError(message, hint="--force replaces it")
    with hdf5.opened(path, FORMAT) as (file, _):
        if str(file.attrs.get("format")) == FORMAT.name:
            return
    files.refuse_to_overwrite(path, force)


def size_in_bytes(images: int, shape: tuple[int, ...]) -> int:
    """The size of a feature file: float16 features, an id, a file size and a checksum for each."""
    return images * (2 * math.prod(shape) + 24)


def byte_size(size: int) -> str:
    """A number of bytes as text, such as `1.5 GB`."""
    return f"{size / 1e9:,.1f} GB" if size >= 10**9 else f"{size / 1e6:.1f} MB"


def _check_space(path: Path, images: int, shape: tuple[int, ...]) -> None:
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    needed, free = size_in_bytes(images, shape) + _SPARE_BYTES, shutil.disk_usage(folder).free
    if images and needed > free:
        raise NmnError(
            f"{path} needs {byte_size(needed)} more, and {folder} has {byte_size(free)} free",
            hint="make room, spread --shard files over several disks, or use a smaller --size",
        )


def _create(
    path: Path, sources: Sequence[Source], shape: tuple[int, ...], settings: Settings
) -> None:
    """Lay out the whole file, with room for every row and no row filled."""
    count = len(sources)
    unfilled = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    unfilled.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    unfilled.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    with files.replacing(path) as partial:
        # The HDF5 library may crash when the disk refuses a write, so a quota is met here first.
        partial.write_bytes(bytes(size_in_bytes(count, (0,)) + _SPARE_BYTES))
        os.truncate(partial, size_in_bytes(count, shape) + _SPARE_BYTES)
        with h5py.File(
            partial,
            "w",
            libver=hdf5.LIBRARY_VERSION,
            meta_block_size=_METADATA_BYTES,
            locking=False,
        ) as file:
            file.attrs.update(asdict(settings), format=FORMAT.name, version=FORMAT.version)
            file.attrs["images"] = _hash_of_ids(sources)
            file["image_id"] = np.full(count, NO_IMAGE, _DTYPES["image_id"])
            file["file_size"] = np.zeros(count, _DTYPES["file_size"])
            file["checksum"] = np.zeros(count, _DTYPES["checksum"])
            file["finished"] = np.zeros(1, _DTYPES["finished"])
            space = h5py.h5s.create_simple((count, *shape))
            half = h5py.h5t.py_create(np.dtype(_DTYPES["features"]))
            h5py.h5d.create(file.id, b"features", half, space, dcpl=unfilled)


def _resume(
    raw: BinaryIO, path: Path, sources: Sequence[Source], shape: tuple[int, ...], settings: Settings
) -> Writer:
    """Check that the file was made from these images and settings, and find the rows to fill."""
    hint = "give the same images and options to go on with it, or --force to replace it"
    with hdf5.opened(path, FORMAT) as (file, checked):
        hdf5.check_format(path, file, checked, FORMAT)
        stored = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
        if difference := _difference(stored, settings, sources):
            raise NmnError(f"{path} already exists, made {difference}", hint=hint)
        has_checksums = stored["version"] >= FORMAT.checked_since
        names = [name for name in _DTYPES if has_checksums or name != "checksum"]
        offsets = {name: file[name].id.get_offset() for name in names}
        ids, sizes = file["image_id"][:].tolist(), file["file_size"][:].tolist()
        checksums = file["checksum"][:].tolist() if has_checksums else []
    row_bytes = 2 * math.prod(shape)
    if None in offsets.values() or (
        has_checksums and offsets["features"] + len(ids) * row_bytes != checked.end
    ):
        raise NmnError(f"{path} was repacked, so it cannot be added to", hint="--force replaces it")

    def is_damaged(row: int) -> bool:
        """Every row of a finished file is read. Of another, only one that is not as expected."""
        is_expected = (ids[row], sizes[row]) == (sources[row].image_id, sources[row].size)
        if not has_checksums or (is_expected and not checked.has_table):
            return False
        raw.seek(offsets["features"] + row * row_bytes)
        return bool(row_checksum(ids[row], sizes[row], raw.read(row_bytes)) != checksums[row])

    filled = {row for row, image_id in enumerate(ids) if image_id != NO_IMAGE}
    damaged = list(filter(is_damaged, sorted(filled)))
    done = filled.difference(damaged)
    for row in sorted(done):
        if sources[row].size != sizes[row]:
            raise NmnError(
                f"{path} already exists, made from another {sources[row].path}", hint=hint
            )
    pending = [row for row in range(len(ids)) if row not in done]
    writer = Writer(raw, offsets, checked.end, pending)
    if pending and checked.has_table:  # it would not fit the rows to come; `finish` writes it anew
        raw.truncate(checked.end)
    if damaged:
        _log.warning("%s is damaged: %d of its rows are made again", path, len(damaged))
        writer.forget(damaged)
    return writer


def _difference(
    stored: dict[str, Any], settings: Settings, sources: Sequence[Source]
) -> str | None:
    """How the file's settings differ from this run's, in words for a message, or None."""
    if stored["weights"] != settings.weights:
        other = "other weights of " if stored["backbone"] == settings.backbone else ""
        return f"with {other}--backbone {stored['backbone']}"
    if stored["image_size"] != settings.image_size:
        return f"with --size {stored['image_size']}"
    if stored["images"] != _hash_of_ids(sources):
        same = stored["shard"] == settings.shard
        return "from other images" if same else f"with --shard {stored['shard']}"
    return None


def _hash_of_ids(sources: Sequence[Source]) -> str:
    ids = np.array([source.image_id for source in sources], "<i8")
    return hashlib.sha256(ids.tobytes()).hexdigest()[:12]
