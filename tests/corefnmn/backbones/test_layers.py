"""Our layers and precisions for frozen networks, against transformers' and torch's own."""

import pickle

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity, scaled_dot_product_attention

from corefnmn.backbones import precision
from corefnmn.backbones.embedders import Detector
from corefnmn.backbones.layers import KeysValues, attend
from corefnmn.backbones.text_encoder import TextEncoder
from corefnmn.core.devices import CPU
from corefnmn.families.photo.vqa import Query, Vqa

needs_bf16 = pytest.mark.skipif(not precision.gains_by_bf16(CPU), reason="no bfloat16")
PHOTOS = list(np.random.default_rng(0).integers(256, size=(2, 40, 30, 3), dtype=np.uint8))


@pytest.mark.parametrize("length", [5, 400])
def test_attention_to_an_image_is_that_of_the_fused_kernel(length):
    rng = torch.Generator().manual_seed(0)
    queries, keys, values = (torch.randn(2, 4, n, 8, generator=rng) for n in (length, 400, 400))
    bias = -5 * torch.rand(length, 400, generator=rng)
    theirs = scaled_dot_product_attention(queries, keys, values, bias).transpose(1, 2).flatten(2)
    read = KeysValues(keys.bfloat16(), values.bfloat16())
    ours = attend(queries.bfloat16(), read, bias.bfloat16())
    torch.testing.assert_close(ours.float(), theirs, atol=0.04, rtol=0)


def test_a_texts_vector_is_the_mean_of_transformers_states(tiny_photo):
    encoder, texts = TextEncoder(str(tiny_photo / "bert")), ["a", "is it a cup?"]
    for text, ours in zip(texts, encoder.embed_texts(texts), strict=True):
        states = encoder.net(**encoder.tokenizer(text, return_tensors="pt")).last_hidden_state
        torch.testing.assert_close(ours, torch.nn.functional.normalize(states.mean(1))[0])


def detections(detector):
    return detector.detect(*PHOTOS)[0] @ detector.queries(["cup", "dog"]).T


def answers(vqa):
    image, query = vqa.project(vqa.encode_image(PHOTOS[0])), Query("what?", None, ("ab", "x", "no"))
    return torch.tensor([*vqa.answer(image, [query])[0].values()]).log()


@needs_bf16
@pytest.mark.parametrize(
    ("kind", "folder", "output"),
    [
        (Detector, "owl", detections),
        (Vqa, "blip", answers),
        (TextEncoder, "bert", lambda encoder: encoder.embed_words([["a", "cup"], ["no"]])),
    ],
)
def test_bfloat16_is_near_float32_and_can_be_pickled(tiny_photo, kind, folder, output):
    wide, narrow = (kind(str(tiny_photo / folder), bf16=bf16) for bf16 in (False, True))
    copied, expected = pickle.loads(pickle.dumps(narrow)), output(wide)
    assert not (found := output(narrow)).equal(expected)
    assert cosine_similarity(found.flatten(), expected.flatten(), 0) > 0.999
    assert output(copied).equal(found)


@pytest.mark.parametrize("has_it", [False, True])
def test_the_device_that_runs_decides_the_precision(tiny_photo, monkeypatch, has_it):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: not has_it)
    monkeypatch.setattr(precision, "has_bf16", lambda device: has_it)
    encoder = TextEncoder(str(tiny_photo / "bert"), bf16=True, device=torch.device("meta"))
    assert encoder.is_bf16 == has_it
