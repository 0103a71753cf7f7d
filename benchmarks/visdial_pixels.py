"""Does the VisDial model use the image? The same training, on true and on shuffled features.

python benchmarks/photo_dialogs.py PHOTOS_DIR data/photo_dialogs
nmn features PHOTOS_DIR/images --out data/photos.h5
python benchmarks/visdial_pixels.py data/photo_dialogs data/photos.h5 --out runs/pixels

Finished runs are kept, so it can be stopped and started again.

The dialogs are scripted from COCO's boxes and captions, so the figures are not VisDial's.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import corefnmn
from corefnmn.datasets.visdial import store
from corefnmn.datasets.visdial.prepare import prepare
from corefnmn.io import hdf5
from corefnmn.io.features.store import FeatureFiles
from corefnmn.parsing.labelling.labeller import Labeller

FIGURES = ("mrr", "r@1", "caption_accuracy")


def shuffled(features: Path, out: Path) -> Path:
    """Each photo gets another's features, and keeps them throughout."""
    source = FeatureFiles([features])
    ids = np.random.default_rng(0).permutation(source.image_ids)
    shape = source.grid or (source.positions,)
    with hdf5.writing(out) as file:
        file["features"] = source.read(ids).reshape(len(ids), *shape, source.dim)
        file["image_id"] = np.roll(ids, 1)
    return out


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dialogs", type=Path, help="the folder of train, val and test.json")
    parser.add_argument("features", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--split", default="test")
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    names = {"train": "train", "valid": "val", "test": "test"}
    splits = {split: options.dialogs / f"{name}.json" for split, name in names.items()}
    config = {"training": {"steps": options.steps, "validate_every": 50}}
    other = shuffled(options.features, options.out / "shuffled.h5")
    for name, features in {"true": options.features, "shuffled": other}.items():
        if not store.is_at(data := options.out / name):
            prepare(data, splits, features=[features], labeller=Labeller)
        found = []
        for seed in range(options.seeds):
            run = options.out / f"{name}-{seed}"
            model = corefnmn.train(data, run, config=config, seed=seed, resume=True)
            result = corefnmn.evaluate(data, model, split=options.split)
            assert isinstance(result, corefnmn.Ranking)
            found.append([result.to_json()[figure] for figure in FIGURES])
        seeds = dict(zip(FIGURES, np.round(found, 4).T.tolist(), strict=True))
        print(json.dumps({"features": name} | seeds), flush=True)


if __name__ == "__main__":
    main()
