"""Finds the images of a large set that cannot be read, without decoding all of them."""

import os
from collections.abc import Iterable
from pathlib import Path

from corefnmn.io.images import read_image
from nmn_lang.errors import NmnError

_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a whole JPEG, and of a whole PNG


def unreadable(paths: Iterable[Path]) -> list[Path]:
    """Those that are empty, cut short or no images."""
    return list(filter(fault_of, paths))


def fault_of(path: Path) -> NmnError | None:
    """The error of reading an image, if any. One that ends as it should counts as whole."""
    try:
        if not _ends_well(path):
            read_image(path, 1)
    except NmnError as error:
        return error
    return None


def _ends_well(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(-max(map(len, _ENDINGS)), os.SEEK_END)
            return file.read().endswith(_ENDINGS)
    except OSError:
        return False
