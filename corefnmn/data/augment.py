"""Augmentation: other handwriting, and what screenshots and JPEG do to an image."""

import io

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate

_FILTERS = (Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)


def warp(ink: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    """Rotate, scale, shear, shift, bend and thicken a share of the digits, [n, H, W] in [0, 1]."""
    count = len(ink)
    chosen = torch.from_numpy(rng.random(count) < share)

    def noise(limit: float, *shape: int) -> Tensor:
        return torch.from_numpy(rng.uniform(-limit, limit, (count, *shape))).float()

    angle = noise(0.2)  # radians
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    linear = rotation * noise(0.1, 1, 1).exp() + noise(0.08, 2, 2)
    affine = torch.cat([linear, noise(0.12, 2, 1)], dim=2)  # the image spans -1 to 1
    grid = affine_grid(affine, [count, 1, *ink.shape[1:]], align_corners=False)
    bend = interpolate(noise(0.09, 2, 5, 5), ink.shape[1:], mode="bilinear", align_corners=True)
    warped = grid_sample(ink[:, None], grid + bend.permute(0, 2, 3, 1), align_corners=False)[:, 0]
    warped = warped + noise(0.9, 1, 1) * warped * (1 - warped)
    return torch.where(chosen[:, None, None], warped, ink)


def degrade(pixels: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    """Resample or JPEG-compress a share of the images, [B, H, W, 3] uint8."""
    arrays = pixels.numpy().copy()
    for index in np.flatnonzero(rng.random(len(arrays)) < share):
        image = Image.fromarray(arrays[index])
        size = image.size
        resample, compress = ((True, False), (False, True), (True, True))[rng.integers(3)]
        if resample:
            zoom = np.exp(rng.uniform(np.log(0.75), np.log(2.5)))
            left, top, right, bottom = rng.uniform(0, 1.5, 4) * (rng.random() < 0.3)  # a loose crop
            image = image.resize(
                (round(size[0] * zoom), round(size[1] * zoom)),
                _FILTERS[rng.integers(zoom < 1, len(_FILTERS))],
                (left, top, size[0] - right, size[1] - bottom),
            )
        if compress:
            encoded = io.BytesIO()
            image.save(encoded, "JPEG", quality=int(rng.integers(45, 96)))
            image = Image.open(encoded)
        arrays[index] = np.asarray(image.resize(size, Image.Resampling.LANCZOS))
    return torch.from_numpy(arrays)
