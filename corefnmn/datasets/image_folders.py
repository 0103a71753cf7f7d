"""Finds the photos that a data set's files name by id."""

import os
from collections.abc import Callable, Collection, Hashable, Sequence
from pathlib import Path
from typing import TypeVar

from corefnmn.io.features.sources import image_id
from corefnmn.io.images import SUFFIXES, image_files
from nmn_lang.errors import NmnError, shortened

Id = TypeVar("Id", bound=Hashable)
_NAMED = 5  # missing images, in a message


def require_folders(folders: Sequence[str | Path]) -> None:
    if not folders:
        raise NmnError("no folder of images is given")
    for folder in folders:
        if not os.path.isdir(folder):
            raise NmnError(f"there is no folder of images {folder}")


def by_number(folders: Sequence[str | Path], ids: Collection[int]) -> dict[int, Path]:
    """Each id's image: the one whose name's last number it is, as in COCO_val2014_000042.jpg."""
    return _find(folders, ids, _number, "the last number in its name, as in 000000000151.jpg")


def by_name(folders: Sequence[str | Path], ids: Collection[str]) -> dict[str, Path]:
    """Each id's image: the one called ID.jpg, or so with another image's extension."""
    return _find(folders, ids, lambda path: Path(path).stem, "its name, as in n235859.jpg")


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
    folders: Sequence[str | Path], ids: Collection[Id], id_of: Callable[[str], Id | None], rule: str
) -> dict[Id, Path]:
    """Raises an error if any of `ids` has no image, or two. `rule` is `id_of` in words."""
    require_folders(folders)
    wanted, found = dict.fromkeys(ids), dict[Id, str]()
    for path in image_files(map(str, folders)):
        if (key := id_of(path)) is None or key not in wanted or not os.path.isfile(path):
            continue
        first = found.setdefault(key, path)
        if first != path and not os.path.samefile(first, path):
            hint = f"an image's id is {rule}; keep one of the two"
            raise NmnError(f"{first} and {path} both have the id {key}", hint=hint)
    if missing := [key for key in wanted if key not in found]:
        named = ", ".join(shortened(str(key)) for key in missing[:_NAMED])
        if len(missing) > _NAMED:
            named += f" and {len(missing) - _NAMED:,} more"
        raise NmnError(
            f"images missing from {' and '.join(map(str, folders))}: "
            f"{len(missing):,} of {len(wanted):,} ({named})",
            hint=f"an image's id is {rule}; --images may repeat",
        )
    return {key: Path(path) for key, path in found.items()}
