"""COCO's own instances file (Lin et al. 2014): the boxes that its crowd workers drew."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import TypedDict

from corefnmn.datasets import image_folders
from corefnmn.io import formats
from corefnmn.io.validation import validated

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 as fractions of the image


class _Image(TypedDict):
    id: int
    width: int
    height: int


class _Annotation(TypedDict):
    image_id: int
    category_id: int
    bbox: list[float]  # x, y, width and height, in pixels


class _Category(TypedDict):
    id: int
    name: str


class _Instances(TypedDict):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


@dataclass(frozen=True)
class BoxedPhoto:
    """A photo with every thing of COCO's classes boxed."""

    path: Path
    things: dict[str, list[Box]]  # by class
    absent: list[str]  # the other classes


def read(path: Path, images: Sequence[Path], most: int | None = None) -> list[BoxedPhoto]:
    """The file's first `most` photos. They are looked for in the folders `images`, by number."""
    stored = validated(_Instances, formats.read_json(path), path)
    classes = {category["id"]: category["name"] for category in stored["categories"]}
    sizes = {image["id"]: (image["width"], image["height"]) for image in stored["images"][:most]}
    things: dict[int, dict[str, list[Box]]] = {number: defaultdict(list) for number in sizes}
    for annotation in stored["annotations"]:
        if (number := annotation["image_id"]) in sizes:
            (x, y, w, h), (width, height) = annotation["bbox"], sizes[number]
            box = x / width, y / height, (x + w) / width, (y + h) / height
            things[number][classes[annotation["category_id"]]].append(box)
    paths = image_folders.by_number(images, sizes)
    return [
        BoxedPhoto(paths[number], dict(own), [name for name in classes.values() if name not in own])
        for number, own in things.items()
    ]
