"""Spatial relations between boxes. A box is x0, y0, x1, y1, as fractions of the image."""

import torch
from torch import Tensor

from corefnmn.nn.boxes import areas, centres_and_sides, shared_areas, shared_sides

_BLUR = 0.01  # a relation fades over about this distance, since boxes are not exact
_APART = 0.03  # the least distance between centres, for one to be to a side of the other
_STRADDLING = 0.8  # what rises above a thing may be on it, or behind it
_NEAR = 0.08  # the widest gap


def holds(relation: str, boxes: Tensor) -> Tensor:
    """How well `relation` holds for each pair of boxes: [from, to], from 0 to 1.

    For "left", that is whether `to` is left of `from`. No box is related to itself.
    """
    (centres, sides), area = centres_and_sides(boxes), areas(boxes)
    right, down = (centres - centres[:, None]).unbind(2)
    overlap, both = shared_sides(boxes, boxes), shared_areas(boxes, boxes)
    narrower = torch.minimum(sides[:, None, 0], sides[:, 0])
    in_line = _over(overlap[..., 0] - 0.3 * narrower)
    foot = boxes[:, 3]
    rests = _over(foot - boxes[:, None, 1] + _APART) * _over(boxes[:, None, 3] + _BLUR - foot)
    within = _over((both / area - 0.8) / 3) * (area < area[:, None])
    result = {
        "left": _over(-right - _APART),
        "right": _over(right - _APART),
        "above": _over(-down - _APART),
        "below": _over(down - _APART),
        "on": in_line * rests * torch.maximum(_STRADDLING * _over(-down), within),
        "in": within,
        "under": in_line * _over(down - _APART),
        "near": _over(_NEAR - (-overlap).clamp(min=0).norm(dim=2)),
        "with": _over((both / torch.minimum(area, area[:, None]) - 0.15) / 3),
    }[relation]
    return result.fill_diagonal_(0)


def _over(distance: Tensor) -> Tensor:
    """A soft step from 0 to 1, where `distance` passes 0."""
    return (0.5 + distance / (2 * _BLUR)).clamp(0, 1)
