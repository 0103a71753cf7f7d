"""A batch of images as a frozen network has described them."""

from typing import NamedTuple

from torch import Tensor


class FrozenFeatures(NamedTuple):
    """B images of P positions each, which are a grid's cells, row by row, or regions."""

    features: Tensor  # [B, P, size] float16
    thumbnails: Tensor | None = None  # [B, height, width, 3] uint8, finer than the grid
    boxes: Tensor | None = None  # [B, P, 4] of regions, as fractions
    valid: Tensor | None = None  # [B, P] bool, if some regions are padding
    # [B, 2, 2] a scale and a shift along x and y, if the features are of a warped view: the place
    # p of the view shows the place scale * p + shift of the image, both as fractions.
    warps: Tensor | None = None
