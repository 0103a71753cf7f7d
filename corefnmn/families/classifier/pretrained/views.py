"""Augmentation for frozen features: a few fixed views of an image, each encoded once.

A view is a little zoomed and shifted, so things fall on the backbone's grid in new ways, and some
are mirrored. Regions are mapped back to the image itself, so every answer stays true.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from corefnmn.core.config import ModelConfig, TrainingConfig

_ZOOM, _SHIFT = 0.08, 0.05  # at most, as shares of the image's side
_MOST_VIEWS = 600  # of a whole data set; a large one has variety enough


def view_count(config: ModelConfig, recipe: TrainingConfig, images: int) -> int:
    """How many views to make of each training image, besides the image itself."""
    is_possible = config.regions and config.thumbnails and not recipe.text_only
    return min(recipe.views, _MOST_VIEWS // images) if is_possible else 0


def draw_view(seed: int, number: int, *, may_mirror: bool) -> Tensor:
    """The `FrozenFeatures.views` [2, 2] of an image's view `number`. View 0 is the image."""
    zoom, *shift = np.random.default_rng([seed, number]).uniform(-1, 1, 3) * (number > 0)
    sign = -1 if may_mirror and number % 2 else 1
    scale = (1 + _ZOOM * zoom) * np.array([sign, 1])
    return torch.tensor(np.array([scale, (1 - scale) / 2 + _SHIFT * np.array(shift)])).float()


def warped(pixels: Tensor, view: Tensor) -> Tensor:  # [S, S, 3] uint8
    scale, shift = view
    theta = torch.cat(
        [scale.diag(), (2 * shift + scale - 1)[:, None]], 1
    )  # for places from -1 to 1
    image = pixels.permute(2, 0, 1)[None].float()
    places = affine_grid(theta[None], list(image.shape), align_corners=False)
    sampled = grid_sample(image, places, "bicubic", "border", align_corners=False)
    return sampled[0].clamp(0, 255).round().byte().permute(1, 2, 0)
