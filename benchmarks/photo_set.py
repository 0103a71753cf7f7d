"""COCO photos with boxes and captions, in two halves: one to tune on, and one to report on.

The folder has index.json, as benchmarks/photo_dialogs.py reads it, with each image's "file"; and
questions.jsonl, whose lines are {"image": file, "kind", "program", "answer"}.
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

HALVES = ("tune", "report")  # even and odd image ids


@dataclass(frozen=True)
class Photo:
    path: Path
    things: dict[str, Tensor]  # each class that is there -> [n, 4] corners, as fractions
    absent: list[str]
    captions: list[str]
    questions: list[dict[str, str]]


def photos(folder: Path, half: str) -> list[Photo]:
    index, questions = json.loads((folder / "index.json").read_text()), defaultdict(list)
    for line in (folder / "questions.jsonl").read_text().splitlines():
        question = json.loads(line)
        questions[question["image"]].append(question)
    found = []
    for image in index["images"]:
        if HALVES[image["image_id"] % 2] != half:
            continue
        boxes = defaultdict(list)
        for kind, x, y, w, h in image["boxes"]:
            boxes[index["classes"][kind]].append([x - w / 2, y - h / 2, x + w / 2, y + h / 2])
        things = {name: torch.tensor(corners) for name, corners in boxes.items()}
        absent, file = [name for name in index["classes"] if name not in things], image["file"]
        found.append(Photo(folder / file, things, absent, image["captions"], questions[file]))
    return found
