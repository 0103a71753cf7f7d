"""Finds the photos that a data set's files name by id."""

import logging
import os
from collections.abc import Callable, Collection, Hashable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from corefnmn.io.features.sources import image_id
from corefnmn.io.image_formats import SUFFIXES, image_files
from corefnmn.io.unreadable_images import unreadable
from nmn_lang.errors import NmnError, first_few, printable

Id = TypeVar("Id", bound=Hashable)
# What becomes of images that are absent or unreadable. "refuse absent" opens no file.
Missing = Literal["refuse absent", "refuse", "skip"]
SKIP_HINT = "--skip-missing leaves out the dialogs about them"
_log = logging.getLogger(__name__)


def require_folders(folders: Sequence[str | Path]) -> None:
    if not folders:
        raise NmnError("no folder of images is given")
    for folder in folders:
        if not os.path.isdir(folder):
            raise NmnError(f"there is no folder of images {folder}")


def by_number(
    folders: Sequence[str | Path], ids: Collection[int], missing: Missing = "refuse absent"
) -> dict[int, Path]:
    """Each id's image: the one whose name's last number it is, as in COCO_val2014_000042.jpg."""
    return _find(
        folders, ids, _number, "the last number in its name, as in 000000000151.jpg", missing
    )


def by_name(
    folders: Sequence[str | Path], ids: Collection[str], missing: Missing = "refuse absent"
) -> dict[str, Path]:
    """Each id's image: the one called ID.jpg, or so with another image's extension."""
    return _find(folders, ids, lambda path: Path(path).stem, "its name, as in n235859.jpg", missing)


def by_file_name(folders: Sequence[Path]) -> dict[str, Path]:
    """Every image in these folders, or one level down as in images/train, by its file's name."""
    require_folders(folders)
    found: dict[str, Path] = {}
    for folder in folders:
        for path in sorted([*folder.glob("*"), *folder.glob("*/*")]):
            if path.suffix.lower() in SUFFIXES and path.is_file():
                first = found.setdefault(path.name, path)
                if not first.samefile(path):
                    raise NmnError(f"{first} and {path} have one name", hint="keep one of the two")
    return found


def _number(path: str) -> int | None:
    try:
        return image_id(path)
    except NmnError:  # no dialog can be about it
        return None


def _find(
    folders: Sequence[str | Path],
    ids: Collection[Id],
    id_of: Callable[[str], Id | None],
    rule: str,
    missing: Missing,
) -> dict[Id, Path]:
    """Raises an error if any of `ids` has two images. `rule` is `id_of` in words."""
    require_folders(folders)
    wanted, found = dict.fromkeys(ids), dict[Id, str]()
    for path in image_files(map(str, folders)):
        if (key := id_of(path)) is None or key not in wanted or not os.path.isfile(path):
            continue
        first = found.setdefault(key, path)
        if first != path and not os.path.samefile(first, path):
            hint = f"an image's id is {rule}; keep one of the two"
            raise NmnError(f"{first} and {path} both have the id {key}", hint=hint)
    paths = {key: Path(path) for key, path in found.items()}
    absent = [key for key in wanted if key not in paths]
    broken = [] if missing == "refuse absent" else unreadable(paths.values())
    faults, hints = [], []
    if absent:
        where = " and ".join(map(str, folders))
        faults.append(f"images missing from {where}: {counted(absent, len(wanted))}")
        hints.append(f"an image's id is {rule}; --images may repeat")
    if broken:
        faults.append(f"images that cannot be read: {counted(broken, len(wanted))}")
    if faults and missing != "skip":
        hints += [SKIP_HINT] if missing == "refuse" else []
        raise NmnError("; ".join(faults), hint="; ".join(hints))
    for fault in faults:
        warn_of_skipping(fault)
    left_out = set(broken)
    return {key: path for key, path in paths.items() if path not in left_out}


def counted(images: Sequence[object], total: int) -> str:
    """Some of `total` images for a message, as in `2 of 40 (7, 9)`."""
    return f"{len(images):,} of {total:,} ({first_few(images)})"


def warn_of_skipping(fault: str) -> None:
    _log.warning("%s; their dialogs are left out", printable(fault))
