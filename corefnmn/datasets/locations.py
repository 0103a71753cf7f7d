"""Which files a data set's path may stand for."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from corefnmn.datasets.mnist_dialog import store as mnist_dialog
from corefnmn.datasets.visdial import store as visdial
from corefnmn.io import files
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError, printable

JSON_LINES_NAME = "dialogs.jsonl"  # in a folder
_MNIST_DIALOG_NAMES = mnist_dialog.FILE_NAME, mnist_dialog.ORIGINAL_FILE_NAME
_OTHER_NAMES = *_MNIST_DIALOG_NAMES, visdial.FILE_NAME
_log = logging.getLogger(__name__)


def files_of(data: str | Path) -> list[Path]:
    """All that it may stand for, so that no command writes over one of them."""
    return [Path(data), *(Path(data, name) for name in (*_OTHER_NAMES, JSON_LINES_NAME))]


def json_lines_file(data: str | Path) -> Path | None:
    """The JSON Lines file that `data` is, or that it holds as its only data set; else None."""
    if os.path.isfile(inside := Path(data, JSON_LINES_NAME)) and not other_data_in(data):
        return inside
    return Path(data) if Path(data).suffix.lower() in (".jsonl", ".ndjson") else None


def new_json_lines(out: Path, sources: Sequence[Path], force: bool) -> Path:
    """The file in the folder `out` to convert `sources` to. Refuses what would lose anything."""
    path = out / JSON_LINES_NAME
    note_inputs(*sources)
    files.refuse_to_overwrite(path, force)
    if other := other_data_in(out):
        raise NmnError(f"{out} already holds a data set, {other.name}", hint="give another --out")
    for source in sources:
        if not os.path.isfile(source):
            raise NmnError(f"there is no file {source}")
    return path


def warn_of_others_beside(path: Path) -> None:
    """Warn if a new data set shares its folder, whose name can stand for only one of them."""
    for other in filter(os.path.isfile, files_of(path.parent)):
        if other != path:
            message = f"{path.parent} holds two data sets, so name {path} or {other} in commands"
            _log.warning("%s", printable(message))


def other_data_in(folder: str | Path) -> Path | None:
    """The file of a data set in `folder` that is not JSON Lines, if there is one."""
    return next(filter(os.path.isfile, (Path(folder, name) for name in _OTHER_NAMES)), None)


def is_mnist_dialog(data: str | Path) -> bool:
    paths = Path(data), *(Path(data, name) for name in _MNIST_DIALOG_NAMES)
    return any(path.name in _MNIST_DIALOG_NAMES and os.path.isfile(path) for path in paths)
