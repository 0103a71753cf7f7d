"""The prepared data set's file, `visdial.h5`.

Its attributes are `format`, `version`, `sha256` (of the contents, but not of the features or
photos), `features` (JSON: each file's `places`) and, with --images, `images` (each folder's).
A *line* is a caption or a round. SPLIT has n dialogs and m lines, and -1 means none.

    sentences, words, layouts  strings; a layout is RPN without texts
    tokens, ends               sentence i is the words tokens[ends[i] : ends[i + 1]]; answers keep
                               their punctuation
    vectors                    [words, size], only with --glove; NaN for a word that it lacks
    SPLIT/image_id             [n]
    SPLIT/first                [n + 1] each dialog's first line, which is its caption
    SPLIT/text, answer         [m] sentences
    SPLIT/layout               [m]
    SPLIT/spans                [m, 12] for each token of the layout, its words in the text, as bits
    SPLIT/row, truth           [m] the line's row of `options`, and the true option's place in it
    SPLIT/options              [rows, options] sentences; absent if no round has any
    SPLIT/dense, relevance     [k] the lines with dense labels, and [k, options] those labels

Since version 2, a file without programs lacks `layout` and `spans`. Version 3 adds the checksums
of io/checked_file.py.
"""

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
