"""Finds the images of a large set that cannot be read, without decoding all of them."""

import os
from collections.abc import Iterable
from pathlib import Path

from corefnmn.io.images import read_image
from nmn_lang.errors import NmnError

_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a whole JPEG, and of a whole PNG


def unreadable(paths: Iterable[Path]) -> list[Path]:
    """Those that are empty, cut short or no images. One that ends as it should counts as whole."""
    return [path for path in paths if not (_ends_well(path) or _decodes(path))]


def _ends_well(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(-max(map(len, _ENDINGS)), os.SEEK_END)
            return file.read().endswith(_ENDINGS)
    except OSError:
        return False


def _decodes(path: Path) -> bool:
    try:
        read_image(path, 1)
    except NmnError:
        return False
    return True
