"""x_vis, from a backbone's features: read from a file in training, computed for a new photo."""

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from corefnmn.backbones.backbone import backbone_of
from corefnmn.core.config import ModelConfig
from corefnmn.nn.encoders import Encoder
from nmn_lang.backend.calls import Images
from nmn_lang.errors import NmnError

BOX = 4  # features that say where a position is
_BOX_GAIN = 8.0  # they are few, among hundreds
_PHOTOS_AT_ONCE = 8


class FeatureEncoder(Encoder):
    """Makes x_vis from a frozen backbone's features: layer-normalized, with each box appended."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self._config = config

    def forward(self, pixels: Tensor) -> Images:  # [B, S, S, 3] uint8
        config = self._config
        backbone = backbone_of(config, self.boxes.device)
        if (backbone.grid, backbone.dim + BOX) != (config.grid, config.feature_size):
            raise NmnError(f"{config.backbone} does not give features of this model's size")
        features = torch.cat([backbone(some) for some in torch.split(pixels, _PHOTOS_AT_ONCE)])
        return self.stored(features.flatten(1, 2).half())  # rounded as in the file

    def stored(
        self, features: Tensor, boxes: Tensor | None = None, valid: Tensor | None = None
    ) -> Images:
        """x_vis from precomputed features [B, N, D - 4]. Only regions need their `boxes`."""
        if boxes is None:
            boxes = self.boxes if self._config.regions is None else features.new_ones(1, 1, BOX) / 2
        features, boxes = features.to(self.boxes.dtype), boxes.to(self.boxes.dtype)
        places = (_BOX_GAIN * (boxes - 0.5)).expand(*features.shape[:2], BOX)
        return Images(
            torch.cat([layer_norm(features, features.shape[2:]), places], 2), boxes, valid
        )
