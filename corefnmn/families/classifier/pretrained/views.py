"""Augmentation for frozen features: a few fixed views of an image, each encoded once.

A view is a little zoomed out and shifted, so things fall on the backbone's grid in new ways, and
some are mirrored. Nothing is cut off, and regions are mapped back, so every answer stays true.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from corefnmn.core.config import ModelConfig, TrainingConfig

_MARGINS = 0.03, 0.11  # the least and the most that a view adds to the image's side
_MOST_VIEWS = 600  # of a whole data set; a large one has variety enough


def view_count(config: ModelConfig, recipe: TrainingConfig, images: int) -> int:
    """How many views to make of each training image, besides the image itself."""
    is_possible = config.regions and config.thumbnails and not recipe.text_only
    return min(recipe.views, _MOST_VIEWS // images) if is_possible else 0


def draw_warp(seed: int, number: int, *, may_mirror: bool) -> Tensor:
    """The `FrozenFeatures.warps` [2, 2] of an image's view `number`. View 0 is the image."""
    rng = np.random.default_rng([seed, number])
    margin = rng.uniform(*_MARGINS) if number else 0
    scale, shift = np.full(2, 1 + margin), -margin * rng.random(2)
    if may_mirror and number % 2:
        scale[0], shift[0] = -scale[0], 1 - shift[0]
    return torch.tensor(np.array([scale, shift])).float()


def warped(pixels: Tensor, warp: Tensor) -> Tensor:  # [S, S, 3] uint8
    scale, shift = warp
    theta = torch.cat(
        [scale.diag(), (2 * shift + scale - 1)[:, None]], 1
    )  # for places from -1 to 1
    image = pixels.permute(2, 0, 1)[None].float()
    places = affine_grid(theta[None], list(image.shape), align_corners=False)
    sampled = grid_sample(image, places, "bicubic", "border", align_corners=False)
    return sampled[0].clamp(0, 255).round().byte().permute(1, 2, 0)
