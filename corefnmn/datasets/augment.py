"""Data augmentation: warped handwriting, and the damage that screenshots and JPEG do.

The host draws the random numbers, and the pixels' own device applies them in fixed shapes.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from corefnmn.core.config import TrainingConfig
from corefnmn.datasets.jpeg import compressed
from corefnmn.text.digits import CELLS

TYPEFACES = 512  # how many settings of the ten digits `mnist_dialog.glyphs` has
_FILTERS = (Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)
_RESAMPLINGS = 96
_KNOTS = 5  # of a bend, along each side
_WARP = (1, 1, 1, 4, 2, 2 * _KNOTS**2, 1)  # chosen or not, angle, scale, shear, shift, bend, weight


class Noise(NamedTuple):
    """The random parameters of one batch's augmentation. None turns that part off."""

    warps: Tensor | None  # [B, 16, 60] for `warp`
    faults: Tensor | None  # [B, 2] for `degrade`: a resampling and a JPEG quality, or 0 for none
    typefaces: Tensor | None = None  # [B, 16] in which each digit is printed, or -1 for by hand


def draw(config: TrainingConfig, count: int, rng: np.random.Generator, kept: slice) -> Noise:
    """Draw the noise for a whole batch of `count` images, and return this rank's slice, `kept`."""
    warps = 2 * rng.random((count, CELLS, sum(_WARP)), np.float32)[kept] - 1
    warps[..., 0] = warps[..., 0] < 2 * config.warp - 1
    faults = rng.integers((1, 45), (_RESAMPLINGS + 1, 96), (count, 2))
    kinds = np.array([[1, 0], [0, 1], [1, 1]])[rng.integers(3, size=count)]
    faults *= kinds * (rng.random((count, 1)) < config.degrade)
    typefaces = None
    if config.printed:
        is_printed = rng.random((count, CELLS)) < config.printed
        typefaces = np.where(is_printed, rng.integers(TYPEFACES, size=is_printed.shape), -1)
    return Noise(
        torch.from_numpy(warps) if config.warp else None,
        torch.from_numpy(faults[kept]) if config.degrade else None,
        None if typefaces is None else torch.from_numpy(typefaces[kept]),
    )


def warp(ink: Tensor, warps: Tensor) -> Tensor:
    """Rotate, scale, shear, shift, bend and thicken the chosen digits, [n, H, H] in [0, 1]."""
    chosen, angle, scale, shear, shift, bend, weight = warps[..., None].split_with_sizes(_WARP, 1)
    cos, sin = (0.2 * angle).cos(), (0.2 * angle).sin()  # radians
    rotation = torch.cat([cos, -sin, sin, cos], 1).view(-1, 2, 2)
    linear = rotation * (0.1 * scale).exp() + 0.08 * shear.view(-1, 2, 2)
    # Linear interpolation keeps an affine map exact, so it is enough to move the knots.
    knots, spread = _knots(ink.shape[1], ink.device)
    moved = linear @ knots + 0.12 * shift + 0.09 * bend.view(-1, *knots.shape)
    grid = (moved.flatten(1) @ spread).view(*ink.shape, 2)
    warped = grid_sample(ink[:, None], grid, align_corners=False)[:, 0]
    warped = warped + 0.9 * weight * warped * (1 - warped)
    return torch.where(chosen > 0, warped, ink)


def degrade(pixels: Tensor, faults: Tensor) -> Tensor:
    """Resample and JPEG-compress the chosen images, [B, H, W, 3] uint8."""
    resampling, quality = faults.unbind(1)
    down, across = (
        _resamplings(side, pixels.device)[:, axis, None].index_select(0, resampling)
        for axis, side in enumerate(pixels.shape[1:3])
    )
    planes = down @ pixels.permute(0, 3, 1, 2).float() @ across.mT
    planes = planes.clamp(0, 255)
    planes = torch.where(quality[:, None, None, None] > 0, compressed(planes, quality), planes)
    return planes.round().to(torch.uint8).permute(0, 2, 3, 1)


@cache
def _knots(side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The knots' x and y [2, knots], in an image that spans -1 to 1, and their interpolation.

    That is a matrix [2 * knots, pixels * 2], which suits many tiny images.
    """
    places = torch.linspace(-1, 1, _KNOTS) * (1 - 1 / side)
    knots = torch.stack(torch.meshgrid(places, places, indexing="xy")).flatten(1)
    line = interpolate(torch.eye(_KNOTS)[None], side, mode="linear", align_corners=True)[0]
    spread = torch.einsum("ab,kp->akpb", torch.eye(2), torch.kron(line, line))
    return knots.to(device), spread.reshape(knots.numel(), -1).to(device)


@cache
def _resamplings(side: int, device: torch.device) -> Tensor:
    """[1 + R, 2, side, side]: what a zoom and a zoom back do to rows and to columns.

    Resizing is linear, so Pillow gives the matrix of one by resizing the identity.
    """
    rng, identity = np.random.default_rng(0), np.eye(side, dtype=np.float32)
    matrices = [identity, identity]
    for _ in range(_RESAMPLINGS):
        zoom = np.exp(rng.uniform(np.log(0.75), np.log(2.5)))
        kind = _FILTERS[rng.integers(zoom < 1, len(_FILTERS))]
        for near, far in rng.uniform(0, 1.5, (2, 2)) * (rng.random() < 0.3):  # a loose crop
            box = 0, near, side, side - far
            zoomed = Image.fromarray(identity).resize((side, round(side * zoom)), kind, box)
            matrices.append(np.asarray(zoomed.resize((side, side), Image.Resampling.LANCZOS)))
    return torch.from_numpy(np.stack(matrices)).view(-1, 2, side, side).to(device)
