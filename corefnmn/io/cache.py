"""Tensors that are costly to compute, kept in the user's cache, which is held to a size."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from torch import Tensor

from corefnmn.io import files, weights
from nmn_lang.errors import NmnError, shortened

LIMIT_VARIABLE = "COREFNMN_CACHE_GB"
_DEFAULT_GB = 10
_SLACK = 0.02  # of the limit, that may be written before the folder is measured again


class TensorCache:
    """A folder of the cache. What was used longest ago gives way to what is new."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._unmeasured = float("inf")  # bytes written since the folder was last measured

    def __contains__(self, key: bytes) -> bool:
        return self._path(key).is_file()

    def read(self, key: bytes) -> dict[str, Tensor] | None:
        """None if the file is missing or damaged."""
        path = self._path(key)
        with suppress(OSError):  # the cache may be read-only
            os.utime(path)
        with suppress(NmnError):
            return weights.read_tensors(path)[0]
        return None

    def write(self, key: bytes, tensors: dict[str, Tensor]) -> None:
        path, content, limit = self._path(key), weights.as_bytes(tensors, {}), size_limit()
        with suppress(NmnError, OSError):  # without a cache it is only slower
            files.write(path, content)
            self._unmeasured += len(content)
            if self._unmeasured > _SLACK * limit:
                self._unmeasured = 0
                _trim(path.parent, limit)

    def _path(self, key: bytes) -> Path:
        name = hashlib.sha256(key).hexdigest()[:32]
        return files.cache_folder(self._name) / f"{name}.safetensors"


def size_limit() -> float:
    """The bytes that each folder of the cache may hold."""
    given = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_GB)
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given) * 1e9
    raise NmnError(f"{LIMIT_VARIABLE} is a number of gigabytes, not '{shortened(given)}'")


def _trim(folder: Path, limit: float) -> None:
    """Delete the least recently used files, until the rest fit."""
    found = {path: path.stat() for path in folder.glob("*.safetensors")}
    total = 0
    for path in sorted(found, key=lambda path: found[path].st_mtime_ns, reverse=True):
        total += found[path].st_size
        if total > limit:
            path.unlink(missing_ok=True)
