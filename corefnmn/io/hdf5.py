"""HDF5 files that carry checksums, with h5py's many kinds of failure turned into messages."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import h5py
import numpy as np

from corefnmn.io import files, formats
from corefnmn.io.checked_file import CheckedFile, DamageError, checksum_table
from nmn_lang.errors import NmnError

# What h5py raises on a bad file
DAMAGE = (OSError, KeyError, OverflowError, RuntimeError, TypeError, ValueError)
LIBRARY_VERSION = "earliest"  # of HDF5's own structures; `CheckedFile` reads this superblock
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Format:
    """One of the HDF5 formats that corefnmn writes."""

    name: str
    version: int  # the newest, which is the one that is written
    checked_since: int  # the first version that has checksums
    label: str  # what a message calls such a file
    command: str  # which makes one

    @property
    def remedy(self) -> str:
        return f"copy it again, or make it anew with {self.command}"


@contextmanager
def reading(path: Path, kind: Format) -> Iterator[h5py.File]:
    """Open a file that must have the format `kind`."""
    with opened(path, kind) as (file, raw):
        check_format(path, file, raw, kind)
        warn_if_edited(path, file, raw, kind)
        yield file


@contextmanager
def opened(path: Path, kind: Format) -> Iterator[tuple[h5py.File, CheckedFile]]:
    """Open any HDF5 file through a `CheckedFile`. It takes no lock. `kind` words the errors."""
    with named_errors(path, kind), CheckedFile(path) as raw:
        try:
            with h5py.File(raw, "r") as file:
                yield file, raw
        finally:
            if raw.damage:  # the cause of whatever else went wrong
                raise DamageError(raw.damage)


@contextmanager
def named_errors(path: Path, kind: Format) -> Iterator[None]:
    """Turn h5py's exceptions in the block into an error that names the file and the cause."""
    try:
        yield
    except DamageError as error:
        raise NmnError(f"{path} is damaged: {error}", hint=kind.remedy) from None
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise files.cannot("read", path, error) from None
        if "truncated" in str(error):
            raise _truncated(path, kind) from None
        message = f"cannot read {path}: it is damaged or is not {kind.label}"
        raise NmnError(message, hint=kind.remedy) from None


def strings(file: h5py.File, name: str) -> list[str]:
    """A table of strings. Without checksums, one that is partly zeroed reads as empty strings."""
    found: list[str] = file[name].asstr()[:].tolist()
    if found.count("") > 2:  # a table's strings are distinct, but for a question's and an answer's
        raise DamageError(f"some of its {name} are lost")
    return found


def check_format(path: Path, file: h5py.File, raw: CheckedFile, kind: Format) -> None:
    """Refuse a file of another format or a newer version, and one whose checksums are broken."""
    name, version = str(file.attrs.get("format")), np.asarray(file.attrs.get("version")).tolist()
    if raw.has_broken_table and not (name == kind.name and version in range(kind.checked_since)):
        raise _truncated(path, kind)
    formats.check_format(path, (name, version), kind.name, kind.version)


def warn_if_edited(path: Path, file: h5py.File, raw: CheckedFile, kind: Format) -> None:
    """The HDF5 library drops the checksums of a file that it writes to. It is read all the same."""
    if not raw.has_table and file.attrs["version"] >= kind.checked_since:
        _warn_once(path)


@cache
def _warn_once(path: Path) -> None:
    _log.warning("%s has no checksums, as after an edit with another tool, and is unchecked", path)


def _truncated(path: Path, kind: Format) -> NmnError:
    return NmnError(f"{path} is truncated or damaged", hint=kind.remedy)


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    """Yield a new HDF5 file, which gets its checksums and replaces `path` when the block ends.

    It is built in memory, since the HDF5 library may crash when the disk refuses a write.
    """
    with files.replacing(path) as partial:
        with h5py.File(buffer := io.BytesIO(), "w", libver=LIBRARY_VERSION) as file:
            yield file
        with partial.open("wb") as out:
            out.write(buffer.getbuffer())
            out.write(checksum_table(buffer.getbuffer()))
