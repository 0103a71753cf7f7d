"""Keeps on disk what the VQA network has said about a photograph, for training's many passes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from corefnmn.core.version import __version__
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.steering import Ask, Steering
from corefnmn.inference.encoded_images import EncodedImage


@contextmanager
def remembered(network: PhotoNetwork, photo: Path) -> Iterator[EncodedImage]:
    """The photo as `see_cached` gives it, with its earlier answers. New ones are kept afterwards.

    A question is steered to positions, so the answers are those of just these regions.
    """
    image = network.see_cached(photo)
    scene, vqa = image.encoding.images, network.encoder.vqa
    assert isinstance(scene, Scene)
    about = "answers", __version__, image.picture.pixels.shape, scene.boxes.tolist()
    key, answers = repr(about).encode() + image.picture.pixels.tobytes(), scene.vqa.answers
    kept = vqa.recall(key)
    rows = json.loads(kept["json"].numpy().tobytes()) if kept else []
    for (question, (positions, strength), candidates), chances in rows:
        answers[Ask(question, Steering(tuple(positions), strength), tuple(candidates))] = chances
    yield image
    if len(answers) > len(rows):
        text = bytearray(json.dumps([*answers.items()]).encode())
        vqa.keep(key, {"json": torch.frombuffer(text, dtype=torch.uint8)})
