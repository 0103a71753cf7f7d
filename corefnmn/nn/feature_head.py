"""The learned layers between a frozen network's features and the modules."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import (
    adaptive_avg_pool2d,
    adaptive_max_pool2d,
    dropout1d,
    gelu,
    layer_norm,
    pixel_unshuffle,
)

from corefnmn.core.config import ModelConfig
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.nn.boxes import geometry
from corefnmn.nn.encoders import Encoder
from corefnmn.nn.proposals import RegionProposals, Regions
from corefnmn.nn.region_pooling import RegionPooling
from nmn_lang.backend.calls import Images

_HUES = 32
_DROPPED_CHANNELS = 0.2
_DROPPED_REGIONS = 0.15  # lose their features in training, so that colour is learned from pixels
_COLOR_GAIN = 3.0
_MEAN_PIXEL = 0.45
_CELL_COLORS = 2  # along a cell's side, for the detector


@dataclass(frozen=True)
class TaughtImages(Images):
    """Images whose first regions are the things that the data marks."""

    box_loss: Tensor | None = None  # [B] the detector's


class FeatureHead(Encoder):
    """Makes x_vis on one of three kinds of positions.

    They are a grid that the features are pooled onto, the regions of a feature file, or regions
    that it learns to propose on the features' grid. Pretrained networks are nearly blind to exact
    colour, so that comes from a thumbnail, if there is one.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        assert config.backbone_size is not None
        size, self._cells, hues = config.feature_size, config.backbone_grid, 0
        self.project = nn.Linear(config.backbone_size, size)
        self.hues = self.color = self.place = self.proposals = self.pooling = None
        if config.thumbnails:
            hues = _HUES
            self.hues = nn.Sequential(
                nn.Linear(6, hues), nn.GELU(), nn.Linear(hues, hues), nn.GELU()
            )
            self.color = nn.Linear(hues, size)
        if config.regions:
            self.place = nn.Sequential(nn.Linear(4, 32), nn.GELU(), nn.Linear(32, size))
        if config.regions and self._cells:
            inputs = config.backbone_size + (3 * _CELL_COLORS**2 if hues else 0)
            self.proposals = RegionProposals(
                inputs, self._cells, config.regions, config.least_score
            )
            self.pooling = RegionPooling(self._cells, size, hues)

    def from_features(self, frozen: FrozenFeatures, things: Regions | None = None) -> Images:
        """`things` are those that the data marks, if it proposes regions and is to learn from them.

        Under autocast, only the layers that read every cell's features are narrowed.
        """
        features = layer_norm(frozen.features.to(self.boxes.dtype), frozen.features.shape[2:])
        features = dropout1d(features.mT, _DROPPED_CHANNELS, self.training).mT
        pixels = None
        if frozen.thumbnails is not None:
            pixels = frozen.thumbnails.permute(0, 3, 1, 2).to(self.boxes.dtype) / 255
        cells = self.project(features).to(self.boxes.dtype)
        votes = self.proposals(self._with_colors(features, pixels)) if self.proposals else None
        with torch.autocast(features.device.type, enabled=False):
            if self.proposals is not None and votes is not None:
                if things is None:
                    return self._in_regions(cells, pixels, self.proposals.regions(votes), frozen)
                things = things._replace(boxes=_into_views(things.boxes, frozen.warps))
                regions, box_loss = self.proposals.teach(votes, things)
                return self._in_regions(cells, pixels, regions, frozen, box_loss)
            if self.place is None:
                return self._on_grid(cells, pixels)
            boxes = cells.new_zeros(*cells.shape[:2], 4) if frozen.boxes is None else frozen.boxes
            return Images(gelu(cells + self.place(geometry(boxes))), boxes, frozen.valid)

    def _with_colors(self, features: Tensor, pixels: Tensor | None) -> Tensor:
        if pixels is None:
            return features
        assert self._cells is not None
        rows, columns = self._cells
        pooled = adaptive_avg_pool2d(pixels, (_CELL_COLORS * rows, _CELL_COLORS * columns))
        colors = pixel_unshuffle(pooled, _CELL_COLORS).flatten(2).mT
        return torch.cat([features, 8 * (colors - _MEAN_PIXEL)], 2)

    def _on_grid(self, cells: Tensor, pixels: Tensor | None) -> Images:
        """A coarser grid takes the maximum over its cells, which keeps small things."""
        assert self._cells is not None
        if pixels is not None and self.color is not None:
            means = adaptive_avg_pool2d(pixels, self._cells).flatten(2).mT
            cells = cells + _COLOR_GAIN * self.color(self._hues_of(means))
        pooled = adaptive_max_pool2d(
            cells.view(len(cells), *self._cells, -1).permute(0, 3, 1, 2), self.grid
        )
        return Images(gelu(pooled).flatten(2).mT.contiguous(), self.boxes)

    def _in_regions(
        self,
        cells: Tensor,
        pixels: Tensor | None,
        regions: Regions,
        frozen: FrozenFeatures,
        box_loss: Tensor | None = None,
    ) -> Images:
        assert self.pooling is not None
        assert self.place is not None
        offsets, hues = self.pooling.sample(regions), None
        if pixels is not None:
            hues = self._hues_of(self.pooling.pixels(pixels, regions, offsets))
        features, hues = self.pooling(cells, hues, regions, offsets)
        if self.color is not None:
            if self.training:
                features = features * (torch.rand_like(features[..., :1]) > _DROPPED_REGIONS)
            features = features + _COLOR_GAIN * self.color(hues)
        boxes = _out_of_views(regions.boxes, frozen.warps)
        features = gelu(features + self.place(geometry(boxes)))
        return TaughtImages(features, boxes, regions.valid, box_loss=box_loss)

    def _hues_of(self, colors: Tensor) -> Tensor:  # [..., 3] from 0 to 1 -> [..., _HUES]
        """The ratios of the channels are given too, since shadows hardly change them."""
        assert self.hues is not None
        logs = (colors + 0.05).log()
        ratios = logs - logs.mean(-1, keepdim=True)
        hues: Tensor = self.hues(torch.cat([6 * (colors - _MEAN_PIXEL), 4 * ratios], -1))
        return hues


def _into_views(boxes: Tensor, warps: Tensor | None) -> Tensor:  # [B, K, 4]
    """Boxes of the images, as their warped views show them."""
    if warps is None:
        return boxes
    scale, shift = warps.unbind(1)
    return _moved(boxes, 1 / scale, -shift / scale)


def _out_of_views(boxes: Tensor, warps: Tensor | None) -> Tensor:
    return boxes if warps is None else _moved(boxes, *warps.unbind(1))


def _moved(boxes: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    corners = boxes.view(*boxes.shape[:2], 2, 2) * scale[:, None, None] + shift[:, None, None]
    return torch.cat([corners.amin(2), corners.amax(2)], 2).clamp(0, 1)
