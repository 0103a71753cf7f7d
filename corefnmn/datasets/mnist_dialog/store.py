"""The data set's HDF5 file, `mnist-dialog.h5`, and one split of it in memory.

Its attributes are `format`, `version`, `seed` and `sha256` (of the contents). Images are not
stored, but rendered from the scenes. SPLIT is `train`, `valid` or `test`, with n images.

    programs, questions, answers, types  strings, which the columns below index; a program is one
                                         statement in infix
    SPLIT/digits                         [d, 28, 28] the MNIST digits that the split uses
    SPLIT/handwriting                    [n, 16] each cell's row of `digits`; cells run row by row
    SPLIT/cells                          [n, 16, 4] the number, color, background and style, in the
                                         order of `ATTRIBUTES` in text/digits.py
    SPLIT/dialogs/program, question,     [n, 3, 10]
        answer, type
    SPLIT/dialogs/distance               [n, 3, 10] rounds back to the referent; 0 without a Refer
    train/practice/program, answer       [n, 1, 32]; a caption's answer is -1
    train/practice/scored                [n, 1, 32] 0 where a statement has no one true answer, so
                                         that its stored answer is only history

Version 2 adds the checksums of io/checked_file.py.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from corefnmn.datasets.split_names import split_named
from corefnmn.io import hdf5
from corefnmn.text.digits import ATTRIBUTES, CELL_PIXELS, CELLS
from nmn_lang.errors import NmnError

FILE_NAME = "mnist-dialog.h5"
ORIGINAL_FILE_NAME = "dataset.json"  # of a folder in the original set's layout
FORMAT = hdf5.Format(
    "corefnmn-mnist-dialog",
    version=2,
    checked_since=2,
    label="a data set",
    command="nmn data mnist-dialog --force",
)
DIALOG_COLUMNS = tuple(
    f"dialogs/{c}" for c in ("program", "answer", "question", "type", "distance")
)
PRACTICE_COLUMNS = tuple(f"practice/{c}" for c in ("program", "answer", "scored"))
_TABLES = ("programs", "questions", "answers", "types")

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Stored:
    strings: dict[str, list[str]]  # the tables that the columns index
    arrays: Arrays  # of one split
    digest: str


def write(file: h5py.File, strings: dict[str, list[str]], arrays: Arrays, seed: int) -> None:
    digest = hashlib.sha256(json.dumps(strings).encode())
    for name, table in strings.items():
        file.create_dataset(name, data=table, dtype=h5py.string_dtype())
    for name, array in arrays.items():
        file.create_dataset(name, data=array, compression="gzip", shuffle=True, fletcher32=True)
        digest.update(array.tobytes())
    file.attrs.update(format=FORMAT.name, version=FORMAT.version)
    file.attrs.update(seed=seed, sha256=digest.hexdigest())


def read(data: Path, split: str) -> Stored:
    """Read one split from the file, or from the folder that holds it."""
    split = split_named(split)
    path = data / FILE_NAME if data.is_dir() else data
    if not path.is_file():
        hint = f"nmn data mnist-dialog --out {data} makes one"
        raise NmnError(f"there is no data set at {data}", hint=hint)
    columns = DIALOG_COLUMNS + (PRACTICE_COLUMNS if split == "train" else ())
    with hdf5.reading(path, FORMAT) as file:
        stored = Stored(
            {name: hdf5.strings(file, name) for name in _TABLES},
            {name: file[split][name][:] for name in ("digits", "handwriting", "cells", *columns)},
            str(file.attrs["sha256"]),
        )
    _validate(stored, f"{path}: {split}")
    return stored


def _validate(stored: Stored, origin: str) -> None:
    arrays = stored.arrays
    count = len(arrays["cells"])
    for name, array in arrays.items():
        group, _, column = name.rpartition("/")
        if group:
            shape = (count, *np.atleast_3d(arrays[f"{group}/program"]).shape[1:3])
            high: Any = len(stored.strings[f"{column}s"]) if f"{column}s" in _TABLES else 2**31
        else:
            shape, high = {
                "digits": ((len(array), CELL_PIXELS, CELL_PIXELS), 256),
                "handwriting": ((count, CELLS), len(arrays["digits"])),
                "cells": ((count, CELLS, 4), [len(words) for words in ATTRIBUTES.values()]),
            }[name]
        if array.shape != shape or not array.size or array.dtype.kind not in "iu":
            raise NmnError(f"{origin}/{name} should be integers of shape {shape}")
        faults = (array < (-1 if name == "practice/answer" else 0)) | (array >= high)
        if faults.any():
            raise NmnError(f"{origin}/{name} is out of range at record {np.argwhere(faults)[0, 0]}")
