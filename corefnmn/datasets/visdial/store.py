"""The prepared data set's file. docs/formats.md gives the layout."""

from contextlib import AbstractContextManager
from pathlib import Path

import h5py

from corefnmn.io import hdf5

FORMAT, VERSION = "corefnmn-visdial", 1
FILE_NAME = "visdial.h5"
MAX_WORDS = 32  # a longer sentence is cut; a module's words are the bits of one uint32
MAX_MODULES = 12


def path_of(data: str | Path) -> Path:
    return Path(data) if Path(data).name == FILE_NAME else Path(data, FILE_NAME)


def is_at(data: str | Path) -> bool:
    """Whether `data` is prepared VisDial: its file, or the folder that holds it."""
    return path_of(data).is_file()


def opened(path: Path) -> AbstractContextManager[h5py.File]:
    """Open the file to read, after checking its format and version."""
    return hdf5.reading(path, FORMAT, VERSION)
