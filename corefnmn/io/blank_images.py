"""Notices pictures with next to nothing to see, about which any model would still answer."""

import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from corefnmn.io.images import Picture, read_image
from nmn_lang.errors import printable

_STRAY = 0.001  # the share of the darkest and of the brightest pixels that is left out
_BLACK, _WHITE = 68, 224  # 14 bits in a 16-bit file reach 64
_FLAT = 24  # the least range of levels that shows something
_NAMED = 5  # images of a data set

_log = logging.getLogger(__name__)


def blank_warning(pixels: NDArray[np.uint8]) -> str | None:
    """What to tell of a picture [H, W, 3] that is nearly black, white or blank; else None."""
    counts = np.reshape(Image.fromarray(pixels).histogram(), (3, 256))
    shares = counts.cumsum(1) / counts[0].sum()
    low, high = (shares <= _STRAY).sum(1), (shares < 1 - _STRAY).sum(1)  # of each channel
    if high.max() < _BLACK:
        return (
            "the picture is nearly black, so the answers mean little; "
            "if it has 10 to 14 bits in a 16-bit file, scale it to the full range"
        )
    if low.min() > _WHITE:
        return "the picture is nearly white, so the answers mean little"
    if (high - low).max() < _FLAT:
        return "the picture is nearly blank, so the answers mean little"
    return None


class DataImageReader:
    """Reads the images of a data set, and warns once of each of the first few that are blank."""

    def __init__(self) -> None:
        self._blank: set[str | Path] = set()

    def __call__(self, path: str | Path, size: tuple[int, int] | int) -> Picture:
        picture = read_image(path, size)
        is_news = len(self._blank) <= _NAMED and path not in self._blank
        if is_news and (warning := blank_warning(picture.pixels)):
            self._blank.add(path)
            if len(self._blank) > _NAMED:
                _log.warning("more images are nearly black, white or blank, and are not named")
            else:
                _log.warning("%s", printable(f"{path}: {warning}"))
        return picture
