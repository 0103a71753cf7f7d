"""Trains on COCO photos to count things and say if they are there, and scores on other photos.

python -m benchmarks.own_photos PHOTOS --out runs/photos

PHOTOS is as benchmarks/photo_set.py describes it. A quarter of the photos are held out, by their
ids. Three models are trained: the question-only baseline, one on answers alone, and one with boxes.

The questions are made from COCO's boxes, about its 80 classes. No count is zero, and most are one.
"""

import argparse
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import corefnmn
from benchmarks.photo_set import HALVES, Photo, photos

_QUESTIONS = {"exist": "is there a {} in the photo?", "count": "how many {} are there?"}
_BASELINE = {
    "model": {"baseline": "question", "grid": [6, 6], "cell_pixels": 8, "channels": [1] * 5},
    "training": {"steps": 300},
}


def lines(folder: Path, with_boxes: bool) -> Iterator[dict[str, Any]]:
    for photo in (photo for half in HALVES for photo in photos(folder, half)):
        remainder = int(photo.path.stem) // 2 % 8
        split = "test" if remainder < 2 else "valid" if remainder == 2 else "train"
        start = {"version": 3, "image": str(photo.path.resolve()), "split": split}
        if with_boxes:
            yield start | {"objects": list(_objects(photo))}
        for asked in (q for q in photo.questions if q["kind"] in _QUESTIONS):
            (name,) = re.findall(r"\[(.*)]", asked["program"])
            round_ = {"question": _QUESTIONS[asked["kind"]].format(name), "type": asked["kind"]}
            yield start | {"rounds": [round_ | {key: asked[key] for key in ("program", "answer")}]}


def _objects(photo: Photo) -> Iterator[dict[str, Any]]:
    for name, boxes in photo.things.items():
        yield from ({"box": box, "labels": [name]} for box in boxes.clamp(0, 1).tolist())


def main(arguments: Sequence[str] | None = None) -> None:
    runs: dict[str, dict[str, Any]] = {
        "question": {"config": _BASELINE},
        "answers": {"backbone": "dinov2"},
        "boxes": {"backbone": "dinov2"},
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--runs", nargs="+", choices=list(runs), default=list(runs))
    parser.add_argument("--max-steps", type=int)
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.runs:
        data = options.out / f"{name}.jsonl"
        data.write_text(
            "".join(json.dumps(x) + "\n" for x in lines(options.photos, name == "boxes"))
        )
        model = corefnmn.train(
            data, options.out / name, resume=True, max_steps=options.max_steps, **runs[name]
        )
        score = corefnmn.evaluate(data, model, split="test")
        assert isinstance(score, corefnmn.Evaluation)
        figures = {"questions": score.questions, "accuracy": score.accuracy} | score.by_type
        print(json.dumps({"model": name} | figures), flush=True)


if __name__ == "__main__":
    main()
