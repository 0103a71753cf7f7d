"""The image encoders. Each gives one vector for each cell of the grid, row by row."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool2d, max_pool2d

from corefnmn.core.config import ModelConfig
from nmn_lang.backend.calls import Images

# kernel, stride, padding; a cell of 28 pixels shrinks to 14, 12, 6, 6 and 4
_CONVOLUTIONS = ((4, 2, 1), (3, 1, 0), (3, 2, 1), (3, 1, 1), (3, 1, 0))
_SMALLEST_UNPADDED = 6  # a smaller map is padded, so that a small cell lasts through all layers
_HUES = 32


class Encoder(nn.Module):
    """The base of the encoders. `boxes` [1, N, 4] holds each cell's corners, from 0 to 1."""

    boxes: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        rows, columns = self.grid = config.grid
        cell = torch.arange(rows * columns)
        corner = torch.stack([cell % columns, cell // columns], dim=1)
        boxes = torch.cat([corner, corner + 1], dim=1)[None] / torch.tensor([columns, rows] * 2)
        self.register_buffer("boxes", boxes, persistent=False)


def _block(inputs: int, outputs: int, kernel: int, stride: int, padding: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class CellEncoder(Encoder):
    """One small CNN, applied to each cell by itself."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        layers: list[nn.Module] = []
        inputs, size = 3, config.cell_pixels
        for outputs, (kernel, stride, padding) in zip(config.channels, _CONVOLUTIONS, strict=True):
            padding = max(padding, int(size < _SMALLEST_UNPADDED))
            layers += _block(inputs, outputs, kernel, stride, padding)
            inputs, size = outputs, (size + 2 * padding - kernel) // stride + 1
        self.convolutions = nn.Sequential(*layers)
        self.shape = nn.Linear(inputs * size * size, config.feature_size, bias=False)
        # Learning to read digits makes the convolutions colour-blind, so colour has its own path.
        self.palette = nn.Linear(3, _HUES)
        self.color = nn.Sequential(nn.BatchNorm1d(_HUES), nn.Linear(_HUES, config.feature_size))
        self.norm = nn.BatchNorm1d(config.feature_size)

    def forward(self, pixels: Tensor) -> Images:  # [B, H, W, 3] uint8 -> [B, N, D]
        (rows, columns), side = self.grid, pixels.shape[1] // self.grid[0]
        cells = pixels.reshape(-1, rows, side, columns, side, 3).transpose(2, 3)
        cells = cells.reshape(-1, side, side, 3).to(self.boxes.dtype) / 127.5 - 1
        # The permutations cost nothing: the data stays channels-last, which is the faster layout.
        hidden = self.convolutions(cells.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1)
        hues = self._hues(cells[:, 2:-2:2, 2:-2:2].contiguous())
        features = (self.norm(self.shape(hidden)) + self.color(hues)).relu()
        return Images(features.unflatten(0, (-1, rows * columns)), self.boxes)

    def _hues(self, pixels: Tensor) -> Tensor:  # [cells, side, side, 3] -> [cells, hues]
        """How far a cell reaches towards each hue: the maximum of `palette` over its pixels.

        The farthest pixels are found first, so that the backward pass visits only those.
        """
        weight, bias = self.palette.weight, self.palette.bias
        reach = (pixels @ weight.detach().T).permute(0, 3, 1, 2)
        _, places = max_pool2d(reach, pixels.shape[1], return_indices=True)
        farthest = pixels.flatten(1, 2).gather(1, places.flatten(2).expand(-1, -1, 3))
        return (farthest * weight).sum(2) + bias


class WholeEncoder(Encoder):
    """A CNN over the whole image, pooled onto the grid: for things that cross the cells' edges."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        sizes = zip((3, *config.channels), config.channels, _CONVOLUTIONS, strict=False)
        self.convolutions = nn.Sequential(
            *(layer for i, o, (k, stride, _) in sizes for layer in _block(i, o, k, stride, 1))
        )
        self.cells = nn.Sequential(
            *_block(config.channels[-1], config.feature_size, kernel=1, stride=1, padding=0)
        )

    def forward(self, pixels: Tensor) -> Images:  # [B, H, W, 3] uint8 -> [B, N, D]
        hidden = self.convolutions(pixels.permute(0, 3, 1, 2).to(self.boxes.dtype) / 127.5 - 1)
        features = self.cells(adaptive_max_pool2d(hidden, self.grid))
        return Images(features.flatten(2).transpose(1, 2), self.boxes)


ENCODERS = {"cells": CellEncoder, "whole": WholeEncoder}
