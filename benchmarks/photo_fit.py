"""Fits Find's two regressions alone, for another detector, on the tuning half of the photos.

python -m benchmarks.photo_fit PHOTOS_DIR --out runs/photo [--model DIR]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from random import Random

import corefnmn
from benchmarks.photo_set import photos
from corefnmn.datasets.coco import BoxedPhoto
from corefnmn.families.photo.fitting.boxes import calibrated
from corefnmn.families.photo.network import PhotoNetwork


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="photo")
    options = parser.parse_args(arguments)
    if (options.out / "config.json").exists():
        parser.error(f"{options.out} already holds a model")
    model = corefnmn.load(options.model, "cpu")
    assert isinstance(model.network, PhotoNetwork)
    boxed = [
        BoxedPhoto(p.path, {name: boxes.tolist() for name, boxes in p.things.items()}, p.absent)
        for p in photos(options.photos, "tune")
    ]
    model.network.encoder.settings = calibrated(model.network, boxed, Random(0))
    model.save(options.out)
    print(model.network.encoder.settings)


if __name__ == "__main__":
    main()
