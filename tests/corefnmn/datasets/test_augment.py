"""Augmentation in tensor operations, against Pillow."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

from corefnmn.core.config import TrainingConfig
from corefnmn.datasets import augment


@pytest.fixture
def pixels(grid1):
    return torch.from_numpy(np.array(Image.open(grid1).convert("RGB").resize((112, 112))))


def distance(a, b):
    return (a.float() - b.float()).abs().mean()


@pytest.mark.parametrize("quality", [45, 75, 95])
def test_jpeg_loses_what_the_real_codec_does(pixels, quality):
    encoded = io.BytesIO()
    Image.fromarray(pixels.numpy()).save(encoded, "JPEG", quality=quality)
    real = torch.from_numpy(np.array(Image.open(encoded)))
    (ours,) = augment.degrade(pixels[None], torch.tensor([[0, quality]]))
    assert distance(ours, real) < distance(pixels, real) / 4


def test_each_resampling_is_a_slight_change_and_none_is_no_change(pixels):
    faults = torch.stack([torch.arange(97), torch.zeros(97, dtype=torch.long)], 1)
    none, *changes = (
        distance(x, pixels) for x in augment.degrade(pixels.repeat(97, 1, 1, 1), faults)
    )
    assert none == 0 < np.median(changes) < max(changes) < 25


def test_the_shares_are_those_of_the_settings():
    config = TrainingConfig(warp=0.8, degrade=0.3)
    noise = augment.draw(config, 2000, np.random.default_rng(0), slice(None))
    assert noise.faults.any(1).float().mean() == pytest.approx(0.3, abs=0.03)
    ink = torch.rand(1600, 8, 8)
    changed = (augment.warp(ink, noise.warps[:100].flatten(0, 1)) != ink).flatten(1).any(1)
    assert changed.float().mean() == pytest.approx(0.8, abs=0.03)
