import json

import pytest
import torch
from safetensors.torch import save_file


@pytest.fixture(scope="session")
def make_vgg():
    """Writes a random VGG-16 of 8 channels to a folder, with timm's names."""

    def make(folder, seed=0, gain=1.0):
        rng, weights = torch.Generator().manual_seed(seed), {"head.fc.bias": torch.zeros(3)}
        for layer in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28):
            kernel = torch.randn(8, 8 if layer else 3, 3, 3, generator=rng) / 5
            weights[f"features.{layer}.weight"] = kernel * gain
            weights[f"features.{layer}.bias"] = torch.full((8,), 0.1)
        folder.mkdir(exist_ok=True)
        save_file(weights, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps({"architecture": "vgg16"}))
        return folder

    return make


@pytest.fixture
def vgg(make_vgg, tmp_path):
    return make_vgg(tmp_path / "vgg")
