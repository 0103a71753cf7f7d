"""Pools a grid's features and a thumbnail's colours over the visible part of each region."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, grid_sample

from corefnmn.nn.boxes import centres_and_sides
from corefnmn.nn.proposals import Regions
from nmn_lang.backend.calls import rows_of

_POINTS = 6  # along each side of a box
_MARGIN = 1.15  # times the box is sampled, since its edges are not exact
_FACTS = 5


class RegionPooling(nn.Module):
    """Attention over points in each box, one head for the features and one for the colours.

    A box's centre often shows the thing in front of it. So the attention is told which points lie
    in other regions, and whether those reach lower in the image, as nearer things tend to.
    Shapes: B images, K regions, S points, D features, C colour features.
    """

    offsets: Tensor  # [S, 2] from -1 to 1

    def __init__(self, grid: tuple[int, int], features: int, colors: int) -> None:
        super().__init__()
        self._grid = grid
        self.by_facts = nn.Sequential(nn.Linear(_FACTS, 32), nn.GELU(), nn.Linear(32, 2))
        self.by_features = nn.Linear(features, 2)
        self.by_colors = nn.Linear(colors, 2) if colors else None
        steps = (torch.arange(_POINTS) + 0.5) / _POINTS * 2 - 1
        self.register_buffer("offsets", torch.cartesian_prod(steps, steps), persistent=False)

    def sample(self, regions: Regions) -> Tensor:
        """Each point's offset in its box [B, K, S, 2]. In training they are shifted at random."""
        offsets = self.offsets.expand(*regions.valid.shape, -1, -1)
        if self.training:
            offsets = offsets + (2 * torch.rand_like(offsets[:, :, :1]) - 1) / _POINTS
        return offsets

    def pixels(self, images: Tensor, regions: Regions, offsets: Tensor) -> Tensor:
        """The colours [B, K, S, 3] at those points of images [B, 3, height, width]."""
        places = 2 * _points(regions, offsets) - 1
        sampled = grid_sample(images, places, padding_mode="border", align_corners=False)
        return sampled.permute(0, 2, 3, 1)

    def forward(
        self, cells: Tensor, colors: Tensor | None, regions: Regions, offsets: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Cells [B, P, D] and the points' colours [B, K, S, C] to [B, K, D] and [B, K, C]."""
        (rows, columns), points = self._grid, _points(regions, offsets)
        x, y = points.clamp(0, 0.999).unbind(3)
        first = rows * columns * torch.arange(len(cells), device=cells.device)[:, None, None]
        places = first + (y * rows).long() * columns + (x * columns).long()
        features = rows_of(cells.flatten(0, 1), places)  # [B, K, S, D]
        scores = 3 * self.by_facts(_facts(regions, offsets, points))
        scores = scores + 0.3 * self.by_features(gelu(features))
        if self.by_colors is not None:
            scores = scores + self.by_colors(colors)
        weights = (scores - offsets.square().sum(3, keepdim=True)).softmax(2).mT  # [B, K, 2, S]
        pooled = (weights[:, :, :1] @ features)[:, :, 0]
        return pooled, None if colors is None else (weights[:, :, 1:] @ colors)[:, :, 0]


def _points(regions: Regions, offsets: Tensor) -> Tensor:  # [B, K, S, 2] as fractions
    centres, sides = centres_and_sides(regions.boxes[:, :, None])
    return centres + offsets * sides * _MARGIN / 2


def _facts(regions: Regions, offsets: Tensor, points: Tensor) -> Tensor:  # [B, K, S, _FACTS]
    """Where a point lies in its box, and how far it is inside a lower region and a higher one."""
    centres, sides = centres_and_sides(regions.boxes[:, None, None])
    radii = ((points[:, :, :, None] - centres) / (sides / 2).clamp(min=1e-3)).norm(dim=4)
    is_self = torch.eye(regions.valid.shape[1], dtype=torch.bool, device=points.device)
    inside = (6 * (1.1 - radii)).sigmoid() * (regions.valid[:, None] & ~is_self)[:, :, None]
    bottoms = regions.boxes[..., 3]
    is_lower = (60 * (bottoms[:, None] - bottoms[:, :, None])).sigmoid()[:, :, None]
    x, y = offsets.unbind(3)
    covered = 3 * (inside * is_lower).amax(3), 3 * (inside * (1 - is_lower)).amax(3)
    return torch.stack([x.abs(), y, x * x + y * y, *covered], 3)
