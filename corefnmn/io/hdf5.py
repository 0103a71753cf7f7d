"""HDF5 files, with h5py's many kinds of failure turned into messages."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from corefnmn.io import files, formats
from nmn_lang.errors import NmnError

DAMAGE = (OSError, KeyError, RuntimeError, TypeError, ValueError)  # h5py on a bad file


@contextmanager
def reading(path: Path, kind: str, newest: int, label: str = "a data set") -> Iterator[h5py.File]:
    """Open an HDF5 file that must have the format `kind`, in a version up to `newest`."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            check_format(path, file, kind, newest)
            yield file
    except DAMAGE as error:
        raise unreadable(path, error, label) from None


def check_format(path: Path, file: h5py.File, kind: str, newest: int) -> None:
    version = np.asarray(file.attrs.get("version")).tolist()
    formats.check_format(path, (str(file.attrs.get("format")), version), kind, newest)


def unreadable(path: Path, error: Exception, kind: str = "an HDF5 file") -> NmnError:
    """Turn one of h5py's exceptions into an error that names the file and the cause."""
    if isinstance(error, OSError) and error.errno:
        return files.cannot("read", path, error)
    if "truncated" in str(error):
        return NmnError(f"{path} is truncated", hint="copy or make it again")
    return NmnError(f"cannot read {path}: it is damaged or is not {kind}")


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    """Yield a new HDF5 file, which replaces `path` when the block ends.

    It is built in memory, since the HDF5 library may crash when the disk refuses a write.
    """
    with files.replacing(path) as partial:
        with h5py.File(buffer := io.BytesIO(), "w") as file:
            yield file
        partial.write_bytes(buffer.getbuffer())
