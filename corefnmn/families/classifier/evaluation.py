"""The loop over a split, for `nmn eval` and for validation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TextIO

import torch

from corefnmn.datasets.split import Split
from corefnmn.evaluation import accuracy
from corefnmn.evaluation.scores import Tally
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.families.classifier.prediction import Predictor
from corefnmn.io.progress import Advance
from corefnmn.nn.modes import evaluating
from nmn_lang.backend import Images
from nmn_lang.backend.packing import moved

# Images in a batch, and in one pass of the CNN, which on a CPU should stay within its cache.
_SIZES = {"cpu": (512, 16), "cuda": (2048, 1024)}
_PIXELS = 112 * 112  # of such an image; of larger ones, fewer are taken


def batch_sizes(device: torch.device, pixels: int) -> tuple[int, int]:
    """How many images of so many pixels to score at once, and how many to encode at once."""
    scored, encoded = _SIZES.get(device.type, _SIZES["cpu"])
    share = min(1, _PIXELS / pixels)
    return max(1, int(scored * share)), max(1, int(encoded * share))


def tally(
    network: ClassifierNetwork,
    predictor: Predictor,
    examples: Split,
    indices: range,
    *,
    own_histories: Sequence[bool] = (False,),
    advance: Advance | None = None,
    file: TextIO | None = None,
) -> list[Tally]:
    """Score these images once for each of `own_histories`: on the model's answers, or the true.

    `file` gets a line for each round, on the first of them.
    """
    tallies = [Tally() for _ in own_histories]
    size, at_once = batch_sizes(network.device, math.prod(network.config.image_size))
    for start in range(0, len(indices), size):
        some = indices[start : start + size]
        dialogs = examples.dialogs(some)
        dialogs = dialogs if network.config.refer else dialogs.without_refer()
        with evaluating(network):
            images = _encoded(network, examples, some, at_once)
        for total, own_history in zip(tallies, own_histories, strict=True):
            predicted = predictor(images, dialogs, own_history)
            accuracy.score(
                total, dialogs, predicted, network.vocabulary, any_spelling=examples.spells_freely
            )
            if file is not None and total is tallies[0]:
                accuracy.write_predictions(
                    file, dialogs.records(some), predicted, network.vocabulary
                )
        if advance:
            advance(len(some))
    return tallies


def _encoded(network: ClassifierNetwork, examples: Split, indices: range, at_once: int) -> Images:
    fetched = examples.fetch(indices).to(network.device)
    if (frozen := examples.features(indices)) is not None:
        return replace(network.encode_features(moved(frozen, network.device)), pixels=fetched)
    pixels = [examples.render(part) for part in torch.split(fetched, at_once)]
    features = torch.cat([network.encode_pixels(part).features for part in pixels])
    return Images(features, network.encoder.boxes, pixels=torch.cat(pixels))
