"""Finds the photos that a data set's files name by id."""

import logging
import os
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from corefnmn.datasets.named_images import NamedImages
from corefnmn.io.features.sources import image_id
from corefnmn.io.image_formats import image_files
from corefnmn.io.unreadable_images import fault_of, unreadable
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
    require_folders(folders)
    rule = "the last number in its name, as in 000000000151.jpg"
    wanted, found = dict.fromkeys(ids), dict[int, Path]()
    for path in image_files(map(str, folders)):
        if (key := _number(path)) is None or key not in wanted or not os.path.isfile(path):
            continue
        first = found.setdefault(key, Path(path))
        if first != Path(path) and not first.samefile(path):
            hint = f"an image's id is {rule}; keep one of the two"
            raise NmnError(f"{first} and {path} both have the id {key}", hint=hint)
    return _checked(found, wanted, folders=folders, rule=rule, missing=missing)


def by_name(
    folders: Sequence[str | Path], ids: Collection[str], missing: Missing = "refuse absent"
) -> dict[str, Path]:
    """Each id's image: the one called ID.jpg, or so with another image's extension."""
    require_folders(folders)
    images, rule = NamedImages(folders), "its name, as in n235859.jpg"
    found = {name: path for name in ids if (path := images.find(name))}
    return _checked(found, dict.fromkeys(ids), folders=folders, rule=rule, missing=missing)


def _number(path: str) -> int | None:
    try:
        return image_id(path)
    except NmnError:  # no dialog can be about it
        return None


def _checked(
    paths: dict[Id, Path],
    wanted: Collection[Id],
    *,
    folders: Sequence[str | Path],
    rule: str,
    missing: Missing,
) -> dict[Id, Path]:
    """Refuse or skip the wanted images that are absent or unreadable. `rule` says what an id is."""
    absent = [key for key in wanted if key not in paths]
    opened = () if missing == "refuse absent" else paths.values()
    broken = unreadable(opened, decode_png=missing == "skip")
    faults, hints = [], []
    if absent:
        where = " and ".join(map(str, folders))
        faults.append(f"images missing from {where}: {counted(absent, len(wanted))}")
        hints.append(f"an image's id is {rule}; --images may repeat")
    if broken:
        faults.append(f"images that cannot be read: {counted(broken, len(wanted))}")
        if (first_fault := fault_of(broken[0])) and first_fault.hint:
            hints.append(first_fault.hint)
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
