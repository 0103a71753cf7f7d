"""The prepared data set's file. docs/formats.md gives the layout."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import h5py

from corefnmn.datasets.split_names import SPLITS
from corefnmn.io import files, hdf5
from nmn_lang.errors import NmnError

FORMAT = hdf5.Format(
    "corefnmn-visdial",
    version=3,
    checked_since=3,
    label="a data set",
    command="nmn data visdial --force",
)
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
    return hdf5.reading(path, FORMAT)


def splits_in(file: h5py.File, data: str | Path, *, required: str) -> list[str]:
    """The file's splits, which must include `required`. `data` is what an error calls it."""
    splits = [name for name in SPLITS if name in file]
    if required not in splits:
        raise NmnError(f"{data} has no {required} split", hint=f"it has {' and '.join(splits)}")
    return splits


def places(paths: Sequence[Path], folder: Path) -> list[list[str]]:
    """Each path as the file in `folder` records it: relative to the folder, and absolute."""
    return [[files.relative_path(p.resolve(), folder.resolve()), str(p.resolve())] for p in paths]


def located(path: Path, recorded: list[list[str]], exists: Callable[[Path], bool]) -> list[Path]:
    """Where the `places` of the file at `path` are now.

    The relative path is tried first, so that the data and they can be moved together.
    """
    pairs = ((path.parent / near, Path(far)) for near, far in recorded)
    return [near if exists(near) else far for near, far in pairs]
