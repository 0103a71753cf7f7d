"""Finds the things in a grid of features, and makes each one region, so that Count counts things.

As in FCOS (Tian et al. 2019), each cell says how near it is to the centre of a thing, and gives
that thing's box. A region's box is the weighted mean over the cells that agree on it.
Shapes: B images, P cells, K regions.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from corefnmn.nn.boxes import centres_and_sides, iou

_WIDTH = 96
_CANDIDATES = 8  # cells that are considered, for each region
_NMS_OVERLAP = 0.45  # the overlap from which two cells' boxes are of one thing
_SPREAD = 0.26  # of a thing's side: the deviation of the Gaussian around its centre
_LEAST_SPREAD = 0.7  # in cells
_LEAST_SIDE = 1.0  # in cells; a point is given this much
_RECALL, _RECALL_RATE = 0.95, 0.05
_LOWEST_SCORE = 0.05
_BOX_WEIGHT = 3.0
_FIT_POWER = 3.0  # of the overlap of a cell's box with the thing's, in that cell's target
_REACH = 4.0  # the Gaussian's exponent, past which a cell has no part in a thing


class Votes(NamedTuple):
    """What each cell says."""

    logits: Tensor  # [B, P] of its nearness to a centre
    boxes: Tensor  # [B, P, 4] x0, y0, x1, y1 as fractions


class Regions(NamedTuple):
    """The regions of a batch of images."""

    boxes: Tensor  # [B, K, 4]
    valid: Tensor  # [B, K] bool, false for padding


class RegionProposals(nn.Module):
    """A small detector on frozen features. It knows no classes: Find tells those."""

    centres: Tensor  # [P, 2]
    cell: Tensor  # [2] a cell's width and height
    recalling: Tensor  # [] a running estimate of the score that `_RECALL` of the things reach

    def __init__(self, inputs: int, grid: tuple[int, int], count: int, least: float) -> None:
        """It gives up to `count` regions, each with a cell whose score is high enough.

        That is `least`; or less, if it takes less to find most of the things that it learns on.
        """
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
        self.register_buffer("recalling", torch.tensor(least))

    def forward(self, features: Tensor) -> Votes:  # [B, P, inputs]
        hidden = self.cells(features)
        around = self.around(hidden.unflatten(1, self._grid).permute(0, 3, 1, 2))
        hidden = hidden + around.permute(0, 2, 3, 1).flatten(1, 2)
        logits, shift, size = self.vote(hidden).float().split_with_sizes([1, 2, 2], 2)
        sides = size.clamp(-4, 4).exp() * self.cell
        centres = self.centres + shift * sides.detach() / 4
        return Votes(logits[..., 0], torch.cat([centres - sides / 2, centres + sides / 2], 2))

    @torch.no_grad()
    def regions(self, votes: Votes) -> Regions:
        """The most certain regions first, after non-maximum suppression."""
        candidates = min(_CANDIDATES * self._count, votes.logits.shape[1])
        nearness, cells = votes.logits.sigmoid().topk(candidates)
        boxes = votes.boxes.take_along_dim(cells[..., None], 1)
        overlaps = iou(boxes, boxes)
        is_first = overlaps.triu(1).amax(1) < _NMS_OVERLAP
        scores, first = (nearness * is_first).topk(min(self._count, candidates))
        valid = scores >= self.recalling.clamp(_LOWEST_SCORE, max(_LOWEST_SCORE, self._least))
        overlaps = overlaps.take_along_dim(first[..., None], 1) * valid[..., None]  # [B, K, cells]
        is_voter = (overlaps >= _NMS_OVERLAP) & (overlaps == overlaps.amax(1, keepdim=True))
        means = _mean_boxes(is_voter * nearness[:, None] ** 2, boxes)
        missing = self._count - valid.shape[1]  # if the grid has fewer cells than that
        return Regions(pad(means, (0, 0, 0, missing)), pad(valid, (0, missing)))

    def teach(self, votes: Votes, things: Regions) -> tuple[Regions, Tensor]:
        """Regions for training, and each image's loss [B], given the things that are marked.

        As in teacher forcing, region i is thing i, with the box that some of its cells give it.
        The other places take the proposals that are none of the things.
        """
        nearness = self._nearness(votes, things)
        with torch.no_grad():
            proposed = self.regions(votes)
            if self.training:
                scores = (votes.logits.sigmoid()[:, None] * (nearness > 0.5)).amax(2)
                excess = ((scores >= self.recalling).to(scores.dtype) - _RECALL) * things.valid
                self.recalling += _RECALL_RATE * excess.sum() / things.valid.sum().clamp(min=1)
            boxes = _mean_boxes((nearness * torch.rand_like(nearness)) ** 2, votes.boxes)
            # A thing that has lost all its cells to others keeps its own box.
            boxes = boxes.where(nearness.amax(2, keepdim=True) > 0, things.boxes)
            known = iou(proposed.boxes, boxes) * things.valid[:, None]
            is_other = proposed.valid & (known.amax(2) < _NMS_OVERLAP)
            rank = (~things.valid).cumsum(1).clamp(min=1) - 1  # among the places that are free
            source = (
                is_other.int().sort(dim=1, descending=True, stable=True).indices.gather(1, rank)
            )
            others = proposed.boxes.take_along_dim(source[..., None], 1)
        regions = Regions(
            boxes.where(things.valid[..., None], others), things.valid | is_other.gather(1, source)
        )
        return regions, self._loss(votes, things, nearness)

    @torch.no_grad()
    def _nearness(self, votes: Votes, things: Regions) -> Tensor:
        """The target [B, K, P]: how well each cell stands for each thing, which is 1 for the best.

        It falls with the distance from the thing's centre, and as in TOOD (Feng et al. 2021) with
        the error of the cell's own box. So a thing that is half hidden goes to its visible cells.
        """
        centres, sides = centres_and_sides(things.boxes)
        spread = (_SPREAD * sides).maximum(_LEAST_SPREAD * self.cell)
        exponents = ((self.centres - centres[:, :, None]) / spread[:, :, None]).square().sum(3) / 2
        sides = sides.maximum(_LEAST_SIDE * self.cell)
        overlaps = iou(torch.cat([centres - sides / 2, centres + sides / 2], 2), votes.boxes)
        fit = _FIT_POWER * overlaps.clamp(min=0.05).log() - exponents
        fit = fit.masked_fill(~things.valid[..., None] | (exponents > _REACH), -torch.inf)
        relative = fit - fit.amax(2, keepdim=True).clamp(min=-1e4)
        nearness = relative.exp()
        return nearness * (relative == relative.amax(1, keepdim=True))  # a cell serves one thing

    def _loss(self, votes: Votes, things: Regions, nearness: Tensor) -> Tensor:
        """For a thing on average: the focal loss of nearness, and the error of the boxes."""
        wanted, owner = nearness.max(1)
        entropy = binary_cross_entropy_with_logits(votes.logits, wanted, reduction="none")
        focal = entropy * (votes.logits.sigmoid() - wanted).abs()
        centres, sides = centres_and_sides(things.boxes.take_along_dim(owner[..., None], 1))
        sides = sides.maximum(_LEAST_SIDE * self.cell)
        said_centres, said_sides = centres_and_sides(votes.boxes)
        errors = 2 * ((said_centres - centres) / sides).abs() + (said_sides / sides).log().abs()
        shares = (nearness / nearness.sum(2, keepdim=True).clamp(min=1e-6)).amax(1)
        total = (focal + _BOX_WEIGHT * errors.mean(2) * shares).sum(1)
        return total / things.valid.sum(1).clamp(min=1)


def _mean_boxes(weights: Tensor, boxes: Tensor) -> Tensor:  # [B, K, n], [B, n, 4] -> [B, K, 4]
    return (weights / weights.sum(2, keepdim=True).clamp(min=1e-30) @ boxes).clamp(0, 1)
