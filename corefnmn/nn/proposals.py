"""Finds the things in a grid of features, and makes each one region, so that Count counts things.

As in FCOS (Tian et al. 2019), each cell says how near it is to the centre of a thing, and gives
that thing's box. The cells that agree on a box are one region, which is their weighted mean.
Shapes: B images, P cells, K regions, M marked things.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

_WIDTH = 64
_CANDIDATES = 8  # cells that are considered, for each region
_SAME_THING = 0.45  # the overlap from which two cells' boxes are of one thing
_SPREAD = 0.17  # of a thing's side: the deviation of the Gaussian around its centre
_LEAST_SPREAD = 0.55  # in cells
_LEAST_SIDE = 1.0  # in cells; a point is given this much
_BOX_WEIGHT = 3.0


class Votes(NamedTuple):
    """What each cell says."""

    logits: Tensor  # [B, P] of its nearness to a centre
    boxes: Tensor  # [B, P, 4] x0, y0, x1, y1 as fractions


class Regions(NamedTuple):
    """The regions of a batch of images."""

    weights: Tensor  # [B, K, P] each region's share of each cell
    boxes: Tensor  # [B, K, 4]
    valid: Tensor  # [B, K] bool


class RegionProposals(nn.Module):
    """A small detector on frozen features. It knows no classes: Find tells those."""

    centres: Tensor  # [P, 2]
    cell: Tensor  # [2] a cell's width and height

    def __init__(self, inputs: int, grid: tuple[int, int], count: int, least: float) -> None:
        """It gives up to `count` regions, each with a cell whose nearness is `least` or more."""
        super().__init__()
        self._grid, self._count, self._least = grid, count, least
        self.cells = nn.Sequential(nn.Linear(inputs, _WIDTH), nn.GELU())
        self.around = nn.Sequential(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1), nn.GELU())
        self.vote = nn.Linear(_WIDTH, 5)
        with torch.no_grad():
            self.vote.bias.copy_(torch.tensor([-3.0, 0, 0, 1, 1]))
        rows, columns = grid
        places, cell = torch.arange(rows * columns), 1 / torch.tensor([columns, rows])
        centres = (torch.stack([places % columns, places // columns], 1) + 0.5) * cell
        self.register_buffer("centres", centres, persistent=False)
        self.register_buffer("cell", cell, persistent=False)

    def forward(self, features: Tensor) -> Votes:  # [B, P, inputs]
        hidden = self.cells(features)
        around = self.around(hidden.unflatten(1, self._grid).permute(0, 3, 1, 2))
        hidden = hidden + around.permute(0, 2, 3, 1).flatten(1, 2)
        logits, shift, size = self.vote(hidden).float().split_with_sizes([1, 2, 2], 2)
        sides = size.clamp(max=4).exp() * self.cell
        centres = self.centres + shift * sides.detach() / 4
        return Votes(logits[..., 0], torch.cat([centres - sides / 2, centres + sides / 2], 2))

    @torch.no_grad()
    def regions(self, votes: Votes) -> Regions:
        """The most certain regions first, after non-maximum suppression."""
        candidates = min(_CANDIDATES * self._count, votes.logits.shape[1])
        nearness, cells = votes.logits.sigmoid().topk(candidates)
        boxes = votes.boxes.take_along_dim(cells[..., None], 1)
        agree = _overlaps(boxes, boxes)
        is_first = agree.triu(1).amax(1) < _SAME_THING
        scores, first = (nearness * is_first).topk(min(self._count, candidates))
        valid = scores >= self._least
        overlaps = agree.take_along_dim(first[..., None], 1) * valid[..., None]  # [B, K, cells]
        is_voter = (overlaps >= _SAME_THING) & (overlaps == overlaps.amax(1, keepdim=True))
        weights = nearness.new_zeros(*valid.shape, votes.logits.shape[1])
        weights.scatter_(2, cells[:, None].expand_as(is_voter), is_voter * nearness[:, None] ** 2)
        missing = self._count - valid.shape[1]  # of a grid with very few cells
        return _pooled(pad(weights, (0, 0, 0, missing)), votes, pad(valid, (0, missing)))

    @torch.no_grad()
    def nearness(self, things: Tensor, valid: Tensor) -> Tensor:
        """Each cell's nearness [B, M, P] to marked things [B, M, 4]. A cell serves only one."""
        centres, sides = _centres_and_sides(things)
        spread = (_SPREAD * sides).maximum(_LEAST_SPREAD * self.cell)
        offsets = (self.centres - centres[:, :, None]) / spread[:, :, None]
        exponents = offsets.square().sum(3) / 2
        # The nearest cell gets 1, wherever the centre lies in it.
        nearness = (exponents.amin(2, keepdim=True) - exponents.clamp(max=30)).exp()
        nearness = nearness * valid[..., None]
        return nearness * (nearness == nearness.amax(1, keepdim=True))

    def loss(self, votes: Votes, things: Tensor, nearness: Tensor) -> Tensor:  # [B]
        """For a thing on average: the cross-entropy of nearness, and the error of the boxes."""
        wanted, owner = nearness.max(1)
        count = (nearness.amax(2) > 0).sum(1).clamp(min=1)
        entropy = binary_cross_entropy_with_logits(votes.logits, wanted, reduction="none")
        focus = (votes.logits.sigmoid() - wanted).abs()
        centres, sides = _centres_and_sides(things.take_along_dim(owner[..., None], 1))
        sides = sides.maximum(_LEAST_SIDE * self.cell)
        said_centres, said_sides = _centres_and_sides(votes.boxes)
        errors = 2 * ((said_centres - centres) / sides).abs() + (said_sides / sides).log().abs()
        shares = (nearness / nearness.sum(2, keepdim=True).clamp(min=1e-6)).amax(1)
        return ((entropy * focus).sum(1) + _BOX_WEIGHT * (errors.mean(2) * shares).sum(1)) / count

    @torch.no_grad()
    def marked_regions(self, votes: Votes, nearness: Tensor, things: Tensor) -> Regions:
        """Region i is marked thing i, as in teacher forcing. False proposals fill the rest."""
        is_marked, proposed = nearness.amax(2) > 0, self.regions(votes)
        weights = nearness**2 * torch.rand_like(nearness) ** 2
        marked = _pooled(weights, votes, is_marked)
        known = _overlaps(proposed.boxes, marked.boxes) * is_marked[:, None]
        is_false = proposed.valid & (known.amax(2) < _SAME_THING)
        # The last place takes the most certain false proposal, and so on.
        order = is_false.int().sort(dim=1, descending=True, stable=True).indices.flip(1)
        is_marked_row = is_marked[..., None]
        return Regions(
            marked.weights.where(is_marked_row, proposed.weights.take_along_dim(order[..., None], 1)),
            marked.boxes.where(is_marked_row, proposed.boxes.take_along_dim(order[..., None], 1)),
            is_marked | is_false.gather(1, order),
        )


def _pooled(weights: Tensor, votes: Votes, valid: Tensor) -> Regions:
    weights = weights / weights.sum(2, keepdim=True).clamp(min=1e-12)
    return Regions(weights, (weights @ votes.boxes).clamp(0, 1), valid)


def _centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = boxes.chunk(2, -1)
    return (low + high) / 2, high - low


def _overlaps(boxes: Tensor, others: Tensor) -> Tensor:
    """The intersection over union [B, n, m] of boxes [B, n, 4] and [B, m, 4]."""
    a, b = boxes[:, :, None], others[:, None]
    shared = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(3)
    areas = _centres_and_sides(a)[1].prod(3) + _centres_and_sides(b)[1].prod(3)
    return shared / (areas - shared).clamp(min=1e-12)
