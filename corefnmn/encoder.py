"""The image encoder: one small CNN, applied to each cell of the grid."""

import torch
from torch import Tensor, nn

from corefnmn.config import ModelConfig
from corefnmn.grid import CELL_PIXELS, CELLS, SIDE
from nmn_lang.backend.calls import Images

# kernel, stride, padding; a cell shrinks 28 -> 14 -> 12 -> 6 -> 6 -> 4
_CONVOLUTIONS = ((4, 2, 1), (3, 1, 0), (3, 2, 1), (3, 1, 1), (3, 1, 0))
_HUES = 32


class CellEncoder(nn.Module):
    boxes: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs, size = 3, CELL_PIXELS
        for outputs, (kernel, stride, padding) in zip(config.channels, _CONVOLUTIONS, strict=True):
            convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
            inputs, size = outputs, (size + 2 * padding - kernel) // stride + 1
        self.convolutions = nn.Sequential(*layers)
        self.shape = nn.Linear(inputs * size * size, config.feature_size, bias=False)
        # Learning to read digits makes the convolutions colour-blind, so colour has its own path.
        self.palette = nn.Linear(3, _HUES)
        self.color = nn.Sequential(nn.BatchNorm1d(_HUES), nn.Linear(_HUES, config.feature_size))
        self.norm = nn.BatchNorm1d(config.feature_size)
        cell = torch.arange(CELLS)
        corner = torch.stack([cell % SIDE, cell // SIDE], dim=1)
        boxes = torch.cat([corner, corner + 1], dim=1)[None] / SIDE
        self.register_buffer("boxes", boxes, persistent=False)

    def forward(self, pixels: Tensor) -> Images:
        """[B, 112, 112, 3] uint8 -> features [B, 16, D], row by row."""
        cells = pixels.reshape(-1, SIDE, CELL_PIXELS, SIDE, CELL_PIXELS, 3).transpose(2, 3)
        cells = cells.reshape(-1, CELL_PIXELS, CELL_PIXELS, 3).to(self.boxes.dtype) / 127.5 - 1
        # The permutations cost nothing: the data stays channels-last, which is the faster layout.
        hidden = self.convolutions(cells.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1)
        centre = cells[:, 2:-2:2, 2:-2:2].flatten(1, 2)  # [cells, 144, 3]
        hues = self.palette(centre).max(1).values  # how far the cell reaches towards each hue
        features = (self.norm(self.shape(hidden)) + self.color(hues)).relu()
        return Images(features.unflatten(0, (-1, CELLS)), self.boxes)
