"""Measures of boxes [..., 4], which are x0, y0, x1, y1 as fractions of the image.

A function of two lists, [..., n, 4] and [..., m, 4], measures each pair: [..., n, m].
"""

import torch
from torch import Tensor

_TINY = 1e-9


def centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = boxes.chunk(2, -1)
    return (low + high) / 2, high - low


def geometry(boxes: Tensor) -> Tensor:
    """Boxes as a layer's input: their centres, and the logarithms of their sides."""
    centres, sides = centres_and_sides(boxes)
    return torch.cat([4 * (centres - 0.5), 2 * (sides.clamp(min=0.01) / 0.15).log()], -1)


def areas(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1).clamp(min=_TINY)


def shared_sides(boxes: Tensor, others: Tensor) -> Tensor:  # [..., n, m, 2]
    """How far two boxes overlap in x and in y. A gap is negative."""
    a, b = boxes[..., :, None, :], others[..., None, :, :]
    return torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])


def shared_areas(boxes: Tensor, others: Tensor) -> Tensor:
    return shared_sides(boxes, others).clamp(min=0).prod(-1)


def iou(boxes: Tensor, others: Tensor) -> Tensor:
    """The intersection over the union."""
    both = shared_areas(boxes, others)
    return both / (areas(boxes)[..., :, None] + areas(others)[..., None, :] - both)
