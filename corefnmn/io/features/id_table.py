"""The table beside a bottom-up feature file that says which image each row holds."""

import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corefnmn.io import files, formats
from corefnmn.io.features import NO_IMAGE
from corefnmn.io.features.sources import image_id
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError, shortened

_AS_JSON = 'write the table as JSON, {"IMAGE_ID": ROW, ...}, in a .json file of the same name'


def table_paths(features: Path) -> list[Path]:
    """Where a feature file's table may be, in order of preference.

    train36.hdf5 has train36_imgid2idx.pkl, and train_btmup_f.hdf5 has train_imgid2idx.pkl.
    """
    stems = dict.fromkeys([features.stem, features.stem.removesuffix("_btmup_f")])
    names = (f"{stem}_imgid2idx{suffix}" for stem in stems for suffix in (".json", ".pkl"))
    return list(map(features.with_name, names))


def read_ids(path: Path, rows: int) -> NDArray[np.int64]:
    """Each row's image id, from a dict of ids to rows. A row that it omits holds no image."""
    table = _loaded(path)
    if not isinstance(table, dict) or not table:
        raise NmnError(f"{path} must map each image's id to its row of features")
    ids = np.full(rows, NO_IMAGE, np.int64)
    for key, row in table.items():
        number = image_id(key) if isinstance(key, str) and any(map(str.isdecimal, key)) else key
        if type(number) is not int or not 0 <= number < 2**63:
            raise NmnError(f"{path}: {_shown(key)} is no image id, nor a name with one in it")
        if type(row) is not int or not 0 <= row < rows:
            raise NmnError(
                f"{path} gives image {number} the row {_shown(row)}, "
                f"and the features have rows 0 to {rows - 1:,}",
                hint="is it the table of another file?",
            )
        if ids[row] != NO_IMAGE:
            raise NmnError(f"{path} gives images {ids[row]} and {number} the same row, {row}")
        ids[row] = number
    return ids


class _PlainUnpickler(pickle.Unpickler):
    """Reads numbers, strings and containers. A pickle runs code only through what this refuses."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        raise NmnError(
            f"it calls {shortened(f'{module}.{name}')}, and loading never runs code", hint=_AS_JSON
        )


def _loaded(path: Path) -> object:
    note_inputs(path)
    with files.os_errors("read", path), path.open("rb") as file:
        try:
            if path.suffix == ".json":
                return json.load(file, object_pairs_hook=formats.without_repeats)
            return _PlainUnpickler(file, encoding="latin1").load()  # Python 2 wrote many
        except NmnError as error:
            raise NmnError(f"cannot read {path}: {error.message}", hint=error.hint) from None
        except Exception:  # a damaged pickle may raise anything
            raise NmnError(f"cannot read {path}: it is truncated or damaged") from None


def _shown(value: object) -> str:
    """A table's key or value for a message. A pickled container may be vast when printed."""
    is_short = isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**64)
    return shortened(repr(value)) if is_short else f"a {type(value).__name__}"
