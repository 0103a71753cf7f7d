"""The prepared data set's file. docs/formats.md gives the layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from corefnmn import files
from nmn_lang.errors import NmnError

FORMAT, VERSION = "corefnmn-visdial", 1
FILE_NAME = "visdial.h5"
MAX_WORDS = 32  # a longer sentence is cut; a module's words are the bits of one uint32
MAX_MODULES = 12


def path_of(data: str | Path) -> Path:
    return Path(data) if Path(data).name == FILE_NAME else Path(data, FILE_NAME)


def is_at(data: str | Path) -> bool:
    return path_of(data).is_file()


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            found = str(file.attrs.get("format")), int(file.attrs.get("version", 0))
            files.check_format(path, found, FORMAT, VERSION)
            yield file
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise NmnError(f"{path} is damaged or is not a data set: {error}") from None
