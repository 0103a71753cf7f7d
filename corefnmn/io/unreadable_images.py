"""Finds the images of a large set that cannot be read, without decoding all of them."""

import os
from collections.abc import Iterable
from pathlib import Path

from corefnmn.io.images import read_image, upright_size
from nmn_lang.errors import NmnError

_JPEG_END, _PNG_END = b"\xff\xd9", b"IEND\xaeB`\x82"


def unreadable(paths: Iterable[Path], *, decode_png: bool = False) -> list[Path]:
    """Those that are empty, cut short or no images."""
    return [path for path in paths if fault_of(path, decode_png=decode_png)]


def fault_of(path: Path, *, decode_png: bool = False) -> NmnError | None:
    """The error of reading an image, if any. One that begins and ends as it should counts as whole.

    A JPEG's decoder goes past damage in the middle, and a PNG's does not. `decode_png` finds that.
    """
    try:
        if _last_bytes(path).endswith(_JPEG_END if decode_png else (_JPEG_END, _PNG_END)):
            upright_size(path)
        else:
            read_image(path, 1)
    except NmnError as error:
        return error
    return None


def _last_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(-len(_PNG_END), os.SEEK_END)
            return file.read()
    except OSError:
        return b""
