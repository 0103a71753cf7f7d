"""Matches boxes and points to a model's positions, which are a grid's cells or regions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nmn_lang.backend.arrays import Index

_SAME_THING = 0.6  # the overlap from which two boxes mark one thing
_NEAR = 0.02  # of the image's side, by which a point may miss what it marks
_NEARNESS = 1e-3  # the weight of the distance between centres, which settles ties in overlap


def overlaps(boxes: ArrayLike, others: ArrayLike) -> NDArray[np.float64]:
    """The intersection over union [n, m] of boxes [n, 4] and [m, 4]."""
    a, b = np.reshape(boxes, (-1, 1, 4)), np.reshape(others, (1, -1, 4))
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(min=0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    ratios: NDArray[np.float64] = shared / (areas - shared).clip(min=1e-12)
    return ratios


def same_box(box: Sequence[float], boxes: Sequence[Sequence[float]]) -> int:
    """Which of these marks the same thing, or -1. A point marks the smallest box that holds it."""
    if box in boxes:
        return boxes.index(box)
    others = np.reshape(boxes, (-1, 4))
    (x0, y0, x1, y1), sides = box, others[:, 2:] - others[:, :2]
    if x0 == x1 and y0 == y1:
        holds = ((others[:, :2] - _NEAR <= (x0, y0)) & (others[:, 2:] + _NEAR >= (x0, y0))).all(1)
        return int(np.where(holds, sides.prod(1), np.inf).argmin()) if holds.any() else -1
    shares = overlaps([box], others)[0]
    return int(shares.argmax()) if shares.max(initial=0) >= _SAME_THING else -1


def assign(boxes: ArrayLike, positions: ArrayLike, least_overlap: float | None = None) -> Index:
    """The position of each box [n], or -1 if there is none left for it.

    A thing is one position, so that Count counts things: the one that overlaps it most, and of
    those the nearest. On a grid that is the cell at its centre. With `least_overlap`, a box must
    overlap its position by that much, and a point must lie in it.
    """
    a, b = np.reshape(boxes, (-1, 1, 4)), np.reshape(positions, (1, -1, 4))
    centres = (a[..., :2] + a[..., 2:]) / 2
    distances = np.linalg.norm(centres - (b[..., :2] + b[..., 2:]) / 2, axis=-1)
    shares = overlaps(a, b)
    scores = shares.round(4) - _NEARNESS * distances
    if least_overlap is not None:
        is_point = (a[..., :2] == a[..., 2:]).any(-1)
        holds = ((b[..., :2] <= centres) & (centres <= b[..., 2:])).all(-1)
        scores[~np.where(is_point, holds, shares >= least_overlap)] = -np.inf
    places = np.full(len(a), -1)
    while scores.size and np.isfinite(scores.max()):
        box, position = np.unravel_index(scores.argmax(), scores.shape)
        places[box] = position
        scores[box] = scores[:, position] = -np.inf
    return places
