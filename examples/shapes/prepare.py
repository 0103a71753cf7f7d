"""Turns SHAPES into images and one JSON Lines file, for `nmn train` and `nmn eval`.

python examples/shapes/prepare.py SHAPES_DIR data/shapes
"""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image

SPLITS = {"train": "train", "val": "train", "test": "test"}  # both train and val are learned from


def program(query: str) -> str:
    """(is green (left_of red)) -> Is(Find[green], Relocate[left of](Find[red]))"""
    _, subject, *relations, thing = query.replace("(", " ").replace(")", " ").split()
    there = f"Find[{thing}]"
    for relation in reversed(relations):
        there = f"Relocate[{relation.replace('_', ' ')}]({there})"
    return f"Is(Find[{subject}], {there})"


def prepare(source: Path, out: Path) -> Path:
    (out / "images").mkdir(parents=True, exist_ok=True)
    lines = []
    for name, split in SPLITS.items():
        with np.load(source / f"{name}.npz") as arrays:
            columns = [arrays[key] for key in ("images", "queries", "questions", "answers")]
        for index, (pixels, query, question, answer) in enumerate(zip(*columns, strict=True)):
            image = f"images/{name}-{index:04d}.png"
            Image.fromarray(pixels[..., ::-1]).save(out / image)  # the arrays are BGR
            round_ = {
                "question": str(question),
                "program": program(query),
                "answer": bool(answer),
                "type": f"relations: {query.count('(') - 1}",
            }
            lines.append(json.dumps({"image": image, "split": split, "rounds": [round_]}) + "\n")
    (out / "shapes.jsonl").write_text("".join(lines), encoding="utf-8")
    return out / "shapes.jsonl"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder of train.npz, val.npz and test.npz")
    parser.add_argument("out", type=Path, help="the folder to write to")
    options = parser.parse_args()
    if any(options.out.glob("*")):
        parser.exit(1, f"{options.out} is not empty\n")
    print(prepare(options.source, options.out))
