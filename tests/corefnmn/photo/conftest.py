"""Tiny random networks, and a way to tell the detector what it sees."""

import json
import string
import zlib

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

import corefnmn
from corefnmn.photo.networks import Detector

TOWER = {"hidden_size": 64, "intermediate_size": 16, "num_hidden_layers": 1}
TOWER |= {"num_attention_heads": 2}
VISION = TOWER | {"image_size": 32, "patch_size": 8}


def write_detector(folder):
    letters = [*string.ascii_lowercase, *(f"{c}</w>" for c in string.ascii_lowercase)]
    tokens = [*letters, "<|startoftext|>", "<|endoftext|>"]
    ends = {"bos_token_id": len(tokens) - 2, "eos_token_id": len(tokens) - 1}
    text = TOWER | ends | {"vocab_size": len(tokens), "max_position_embeddings": 40}
    config = transformers.OwlViTConfig(text_config=text, vision_config=VISION, projection_dim=64)
    transformers.OwlViTForObjectDetection(config).save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")


def write_describer(folder):
    tokens = ["</s>", "?", *string.ascii_lowercase]
    text = TOWER | {"vocab_size": len(tokens), "max_position_embeddings": 40}
    text |= {"bos_token_id": None, "eos_token_id": 0, "pad_token_id": 0}
    config = transformers.SiglipConfig(text_config=text, vision_config=VISION)
    transformers.SiglipModel(config).save_pretrained(folder)
    tokenizer = Tokenizer(models.BPE({t: i for i, t in enumerate(tokens)}, [], unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"pad_token": "</s>"}')


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch, request):
    if not request.node.get_closest_marker("pretrained"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def tiny_photo(tmp_path_factory):
    """A model folder."""
    folder = tmp_path_factory.mktemp("photo")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        write_detector(folder / "owl"), write_describer(folder / "siglip")
    settings = {"detector": "owl", "describer": "siglip", "least_logit": -1e6}
    config = {"format": "corefnmn-photo", "version": 1, "model": settings}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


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
        features = 20 * model.detector.queries([noun for noun, _, _ in things])
        features[:, -1] = torch.tensor([logit - 20 for *_, logit in things])
        boxes = torch.tensor([box for _, box, _ in things], dtype=torch.float32)
        monkeypatch.setattr(model.detector, "detect", lambda _: (features, boxes))
        return model.dialog(np.zeros((100, 200, 3), np.uint8))

    return stage
