"""The photo model's modules, against COCO's boxes and captions, on one half of the photos.

python -m benchmarks.photo PHOTOS_DIR [--half tune] [--model DIR]

Programs are written, so no English is read. No rule or weight is specific to a class, but the
model's list of nouns holds most of COCO's, and its VQA network was trained on COCO's photos. On
252 photos, a standard error is 1 point for Exist, and 3 or 4 for the rest.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import corefnmn
from benchmarks.photo_marks import Marks
from benchmarks.photo_set import HALVES, Photo, photos
from corefnmn.families.photo import attributes, nouns
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.nn.boxes import areas

_VISIBLE, _APART = 0.01, 0.15  # of the picture: a box's area, and the distance of two centres
_COLORED = re.compile(rf"(?<!and )(?<![,&] )\b({'|'.join(attributes.COLOR.values)}) (\w+)( \w+)?")


def colored_things(captions: Sequence[str]) -> dict[str, set[str]]:
    """From "a red bus", bus: red. People, and "a red and white bus", are left out."""
    found = defaultdict(set)
    for color, first, second in _COLORED.findall(
        " . ".join(captions).lower().replace("grey", "gray")
    ):
        names = (nouns.phrase(text) for text in (first + second, first))
        name = next((n for n in names if nouns.is_listed(n) and n != "orange"), None)
        if name and name not in nouns.covered("person"):
            found[name].add(color)
    return found


def side_by_side(photo: Photo) -> tuple[str, str] | None:
    """Two kinds of thing, one of each, of which the first is clearly left of the second."""
    alone = {
        name: float(boxes[0, ::2].mean())
        for name, boxes in photo.things.items()
        if len(boxes) == 1 and areas(boxes) > _VISIBLE
    }
    left, *_, right = sorted(alone, key=alone.__getitem__) if len(alone) > 1 else ("", "")
    return (left, right) if left and alone[right] - alone[left] > _APART else None


def add_marks(marks: Marks, model: corefnmn.Model, photo: Photo) -> None:
    assert isinstance(model.network, PhotoNetwork)
    asked = [(q["kind"], q["program"], {q["answer"]}) for q in photo.questions]
    for name, colors in colored_things(photo.captions).items():
        asked.append(("color", f"Describe[color](Find[{name}])", colors))
    if pair := side_by_side(photo):
        first, second = sorted(pair)
        for side, name in zip(("left", "right"), pair, strict=True):
            most = f"Most[{side}](Find[{first}] | Find[{second}])"
            program = f"Describe[is this a {first} or a {second}]({most})"
            asked.append(("which of two, by Most", program, {name}))
    image = model.network.see_cached(photo.path)
    results = model.run_batch((image, program) for _, program, _ in asked)
    for (kind, _, right), result in zip(asked, results, strict=True):
        marks.add(kind, result.answer in right, result.rounds[-1].confidence)
    for name, other in list(pairwise(photo.things))[:1]:
        there = f"Exist(Find[{name}])"
        programs = {
            "alone": f"Count(Find[{name}])",
            "two rounds agree": f"{there}; Count(Refer[them])",
            "past another thing": f"{there}; Exist(Find[{other}]); Count(Refer[the {name}])",
        }
        alone, *referred = model.run_batch((image, program) for program in programs.values())
        for kind, result in zip(list(programs)[1:], referred, strict=True):
            marks.add(kind, result.answer == alone.answer)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path)
    parser.add_argument("--half", choices=HALVES, default="report")
    parser.add_argument("--model", default="photo")
    options = parser.parse_args(arguments)
    model, marks = corefnmn.load(options.model), Marks()
    for photo in photos(options.photos, options.half):
        add_marks(marks, model, photo)
    print(json.dumps(marks.to_json(), indent=1))


if __name__ == "__main__":
    main()
