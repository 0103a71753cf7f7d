"""A way to tell the detector what it sees."""

import json
import zlib

import numpy as np
import pytest
import torch

import corefnmn
from corefnmn.families.photo.pretrained import Detector


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch, request):
    if not request.node.get_closest_marker("pretrained"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def coffee(root):
    return root / "examples" / "photo" / "coffee.jpg"


@pytest.fixture
def staged(tiny_photo, tmp_path, monkeypatch):
    """Opens a dialog in which the detector sees these things: (noun, box) or (noun, box, logit)."""

    def encode(_, texts):
        rngs = (np.random.default_rng(zlib.crc32(text.encode())) for text in texts)
        return torch.tensor(np.array([rng.normal(size=64) for rng in rngs]), dtype=torch.float32)

    monkeypatch.setattr(Detector, "_encode", encode)
    settings = {"detector": str(tiny_photo / "owl"), "describer": str(tiny_photo / "siglip")}
    config = {"format": "corefnmn-photo", "version": 1, "model": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = corefnmn.load(tmp_path, "cpu")

    def stage(*things):
        things = [(*thing, 0.0)[:3] for thing in (*things, ("rock", (0, 0, 1, 1), -30.0))]
        features = 20 * model.encoder.detector.queries([noun for noun, _, _ in things])
        features[:, -1] = torch.tensor([logit - 20 for *_, logit in things])
        boxes = torch.tensor([box for _, box, _ in things], dtype=torch.float32)
        monkeypatch.setattr(model.encoder.detector, "detect", lambda _: (features, boxes))
        return model.dialog(np.zeros((100, 200, 3), np.uint8))

    return stage
