"""From the detector's hundreds of boxes to one set of regions, before any text is known.

Shapes: N regions, M of the detector's boxes that belong to one, V listed nouns, T a query's size.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from corefnmn.families.photo.nouns import families
from corefnmn.families.photo.settings import Settings
from corefnmn.nn.boxes import areas, iou, shared_areas

_SAME = 0.7  # the IoU at which two boxes are one thing, whatever they look like
_CLOSE, _ALIKE = 0.4, 0.7  # and the IoU at which they are, if their features have this cosine
_SIZE = 0.5  # the weight of log area: the detector is less sure of large things
_NESTED, _WEAKER = 0.7, 1.5  # a much weaker "dog" inside or around a dog is a part or a group


@dataclass(frozen=True)
class Regions:
    """A photo's regions, the most certain first. Each is a group of the detector's boxes."""

    boxes: Tensor  # [N, 4] that of each one's best member
    looks: Tensor  # [N, T] and its features, as a unit vector
    members: Tensor  # [M, T]
    owner: Tensor  # [M]
    nouns: Tensor  # [N, V] logits
    ground: Tensor  # [N] the mean logit of all nouns, which is high where the detector is unsure

    def __len__(self) -> int:
        return len(self.boxes)

    def logits(self, queries: Tensor) -> Tensor:
        """Each region's logit for each query, by its best member box: [q, T] -> [N, q]."""
        return _best(self.members @ queries.T, self.owner, len(self))


def group(features: Tensor, boxes: Tensor, nouns: Tensor, settings: Settings) -> Regions:
    """Group the detector's boxes into regions, greedily, as non-maximum suppression does.

    The box that best fits any of the `nouns` [V, T] takes the boxes like it, and so on down. The
    detector has no score for "a thing", and the list of nouns stands in for one.
    """
    logits, looks = features @ nouns.T, normalize(features[:, :-1])
    (best, name), overlap = logits.max(1), iou(boxes, boxes)
    family, area = name.new_tensor(families())[name], areas(boxes)
    is_nested = shared_areas(boxes, boxes) > _NESTED * torch.minimum(area, area[:, None])
    is_echo = is_nested & (family == family[:, None]) & (best < best[:, None] - _WEAKER)
    is_like = (overlap > _CLOSE) & (looks @ looks.T > _ALIKE)
    same = ((overlap > _SAME) | is_like | is_echo).cpu().numpy()
    is_thing = best + _SIZE * area.log().clamp(min=-7) > settings.least_logit
    order = best.argsort(descending=True, stable=True)
    order = order[is_thing[order]]
    owners, heads = np.full(len(boxes), -1), list[int]()
    for box in order.tolist():
        if owners[box] < 0 and len(heads) < settings.most_regions:
            owners[(owners < 0) & same[box]] = owners[box] = len(heads)
            heads.append(box)
    owner = torch.from_numpy(owners).to(boxes.device)
    if heads:  # a box that no noun fits may yet fit the user's
        closest, region = overlap[:, heads].max(1)
        owner = region.where((owner < 0) & (closest > _CLOSE), owner)
    features, logits, owner = features[owner >= 0], logits[owner >= 0], owner[owner >= 0]
    ground = _best(logits.mean(1, keepdim=True), owner, len(heads))[:, 0]
    return Regions(
        boxes=boxes[heads],
        looks=looks[heads],
        members=features,
        owner=owner,
        nouns=_best(logits, owner, len(heads)),
        ground=ground,
    )


def _best(values: Tensor, owner: Tensor, count: int) -> Tensor:
    """The maximum of `values` over each region's members."""
    lowest = values.new_full((count, values.shape[1]), -torch.inf)
    return lowest.scatter_reduce(0, owner[:, None].expand_as(values), values, "amax")
