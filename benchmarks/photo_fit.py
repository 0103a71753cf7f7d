"""Fits a photo model's two logistic regressions, on the tuning half of the photos.

python -m benchmarks.photo_fit PHOTOS_DIR --out runs/photo [--model DIR]

Neither is told a class: they read only logits and boxes, so they hold for any noun.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

import corefnmn
from benchmarks.photo_set import photos
from corefnmn.families.photo import geometry, nouns
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.io.images import read_image

VISIBLE = 0.01  # the least share of the picture that a thing fills, to be asked about
CROWD = 5  # of more, COCO often boxes only some
ABSENT = 12  # classes drawn for each photo
ODDS = 0.7  # against a thing's being there: people mostly ask about what they see
MATCH = 0.4  # IoU


def regression(features: Tensor, truth: Tensor, weights: Tensor | None = None) -> tuple[float, ...]:
    inputs, fitted = pad(features, (0, 1), value=1), torch.zeros(features.shape[1] + 1)
    optimizer = torch.optim.LBFGS(
        [fitted.requires_grad_()], max_iter=500, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = binary_cross_entropy_with_logits(inputs @ fitted, truth, weights, reduction="sum")
        total = total + 0.005 * fitted.square().sum()
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return tuple(round(value, 3) for value in fitted.tolist())


def matched(logits: Tensor, boxes: Tensor, true: Tensor) -> Tensor:
    """1 for the best region on each true box."""
    overlap, found = geometry.iou(boxes, true), torch.zeros_like(logits)
    for region in logits.argsort(descending=True)[:15].tolist():
        if overlap[region].max() > MATCH:
            found[region], overlap[:, overlap[region].argmax()] = 1, 0
    return found


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="photo")
    options = parser.parse_args(arguments)
    if (options.out / "config.json").exists():
        parser.error(f"{options.out} already holds a model")
    model, rng = corefnmn.load(options.model, "cpu"), Random(0)
    assert isinstance(model.network, PhotoNetwork)
    encoder = model.network.encoder
    present, there, further, separate = [], [], [], []
    for photo in photos(options.photos, "tune"):
        scene = encoder(read_image(photo.path, model.network.image_size))
        visible = [n for n, true in photo.things.items() if geometry.areas(true).max() > VISIBLE]
        absent = rng.sample(photo.absent, min(ABSENT, len(photo.absent)))
        for name in visible + absent if len(scene.regions) else ():
            evidence = scene.finder.evidence(scene.regions, nouns.phrase(name))
            present.append(evidence.present)
            there.append(float((true := photo.things.get(name)) is not None))
            if true is not None and len(true) <= CROWD and geometry.areas(true).min() > VISIBLE:
                others = torch.arange(len(scene.regions)) != evidence.logits.argmax()
                further.append(evidence.further[others])
                separate.append(matched(evidence.logits, scene.regions.boxes, true)[others])
    truth = torch.tensor(there)
    weights = torch.where(truth > 0, 1, ODDS * truth.sum() / (1 - truth).sum())
    encoder.settings = replace(
        encoder.settings,
        present=regression(torch.stack(present), truth, weights),
        further=regression(torch.cat(further), torch.cat(separate)),
    )
    model.save(options.out)
    print(encoder.settings)


if __name__ == "__main__":
    main()
