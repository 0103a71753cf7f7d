"""Whether a picture is a grid of digits as MNIST Dialog draws them, going by its pixels alone."""

import numpy as np
from numpy.typing import NDArray

from corefnmn.text.digits import BACKGROUNDS, CELL_PIXELS, CELLS, COLORS, IMAGE_PIXELS, SIDE

_BACKGROUNDS, _INKS = (np.array(list(table.values())) for table in (BACKGROUNDS, COLORS))
_EDGE = np.zeros((CELL_PIXELS, CELL_PIXELS), bool)  # a ring just inside a cell, clear of its digit
_EDGE[1:-1, 1:-1] = True
_EDGE[3:-3, 3:-3] = False
_OFFSETS = np.argwhere(np.ones_like(_EDGE)) - (CELL_PIXELS - 1) / 2  # of each pixel from the centre
_ENOUGH_CELLS = CELLS * 3 // 4
_MOST_OFF_CENTRE = 5.5  # pixels

# These are differences in level, of 255.
_NEAR = 45  # the largest in a channel between two colours that count as one
_SAME_BACKGROUND = 14  # JPEG at quality 50 stays within it, and the model errs from about 17
# How far a digit's colours may be from those of any ink. A small palette that shifts them at all
# also scatters other inks' colours over the digits' edges, which misleads the model.
_PALETTE_LIMIT, _LOSSLESS_LIMIT, _LOSSY_LIMIT = 2, 8, 26
_BLOCK = 4  # pixels, over which JPEG and dithering keep the mean colour


class Grid:
    """A picture [112, 112, 3], cut into cells."""

    def __init__(self, image: NDArray[np.uint8]) -> None:
        cells = image.reshape(SIDE, CELL_PIXELS, SIDE, CELL_PIXELS, 3).transpose(0, 2, 4, 1, 3)
        self._pixels = cells.reshape(CELLS, 3, -1).astype(np.int16)
        self._ground = np.median(self._pixels[..., _EDGE.ravel()], axis=2).astype(np.int16)
        self._off_ground = np.abs(self._pixels - self._ground[..., None]).max(1)  # [cells, pixels]
        self._ground_error = np.abs(self._ground[:, None] - _BACKGROUNDS).max(2).min(1)  # [cells]
        self.is_grey = bool(np.ptp(self._pixels, axis=1).max() < 16)

    def has_digits(self, *, on_any_background: bool = False) -> bool:
        """Whether most cells have one mark near their centre, on a plain background."""
        is_ink = self._off_ground > _NEAR
        clear_edge = is_ink[:, _EDGE.ravel()].mean(1) < 0.3
        inked = (is_ink.mean(1) > 0.01) & (is_ink.mean(1) < 0.7)
        centre = is_ink @ _OFFSETS / np.maximum(1, is_ink.sum(1, keepdims=True))
        centred = np.abs(centre).max(1) < _MOST_OFF_CENTRE
        known = (self._ground_error <= _NEAR) | self.is_grey | on_any_background
        return bool((clear_edge & inked & centred & known).sum() >= _ENOUGH_CELLS)

    def has_known_colors(self, *, has_small_palette: bool) -> bool:
        """Whether the backgrounds and inks are the data set's, up to what compression does."""
        if self._ground_error.max() > _SAME_BACKGROUND:
            return False
        is_lossless = (self._off_ground == 0).sum() > 0.95 * (self._off_ground < 6).sum()
        limit = _LOSSLESS_LIMIT if is_lossless else _LOSSY_LIMIT
        limit = _PALETTE_LIMIT if has_small_palette else limit
        errors = np.sort(self._ink_errors())  # three cells may pass the limit, but not by far
        return bool(errors[-4] <= limit and errors[-1] <= 2.5 * limit)

    def _ink_errors(self) -> NDArray[np.float64]:
        """[cells]: how far each is from being drawn in one of the inks.

        A cell mixes its background, its ink and black, however thin or blurred its digit is. So its
        colours lie in the plane through those three.
        """
        count = CELL_PIXELS // _BLOCK - 1
        rim = slice(_BLOCK // 2, -_BLOCK // 2)  # the neighbours bleed into what is outside
        inner = self._pixels.reshape(CELLS, 3, CELL_PIXELS, CELL_PIXELS)[..., rim, rim]
        blocks = inner.reshape(CELLS, 3, count, _BLOCK, count, _BLOCK).mean((3, 5))
        normals = np.cross(self._ground[:, None], _INKS)  # [cells, inks, 3]
        normals = normals / np.linalg.norm(normals, axis=2, keepdims=True)
        errors: NDArray[np.float64] = np.abs(normals @ blocks.reshape(CELLS, 3, -1)).max(2).min(1)
        return errors


def as_grid(image: NDArray[np.uint8]) -> Grid | None:
    """None unless it has the size of a grid."""
    return Grid(image) if image.shape[:2] == (IMAGE_PIXELS, IMAGE_PIXELS) else None


def is_digit_grid(image: NDArray[np.uint8]) -> bool:
    grid = as_grid(image)
    return grid is not None and grid.has_digits()
