"""`nmn data clevr`: the official files to JSON Lines, with a line for each question and scene."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from corefnmn.datasets import image_folders, locations
from corefnmn.datasets.clevr import official
from corefnmn.datasets.clevr.programs import ATTRIBUTES, question_type, translate
from corefnmn.datasets.jsonl import records
from corefnmn.datasets.jsonl.answers import checked_answer
from corefnmn.datasets.named_images import NamedImages
from corefnmn.datasets.overlap import Overlap, option_for
from corefnmn.io import files
from corefnmn.io.formats import errors_at
from corefnmn.io.images import upright_size
from corefnmn.io.protection import protecting_inputs
from corefnmn.io.unreadable_images import unreadable
from corefnmn.text.lexicon import checked_words
from nmn_lang.compiler.checker import diagnose
from nmn_lang.errors import NmnError, printable, raise_errors, shortened
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import is_context

WITHOUT_IMAGE = "image-less"  # what the counts call the questions that train only the generator
_FOCAL_LENGTH = 525 / 480  # of CLEVR's camera, in image widths
_log = logging.getLogger(__name__)


@protecting_inputs()
def prepare(
    out: Path,
    splits: Mapping[str, Sequence[Path]],
    scenes: Sequence[Path],
    images: Sequence[Path],
    *,
    force: bool = False,
    show_progress: bool = False,
) -> dict[str, int]:
    """Write the data set into the folder `out`, and return each split's number of questions.

    Each file is read once, as a stream. Only the images' names are held in memory.
    """
    sources = [(split, source) for split, given in splits.items() for source in given]
    path = locations.new_json_lines(out, [*(source for _, source in sources), *scenes], force)
    image_folders.require_folders(images)
    found = NamedImages([folder.resolve() for folder in images])
    if broken := unreadable(paths := found.paths()):  # their questions fare as absent images' do
        named = image_folders.counted(broken, len(paths))
        _log.warning("images that cannot be read, and count as absent: %s", printable(named))
        for image in broken:
            found.discard(image)
    converter = _Converter(found, out.resolve(), show_progress)
    with files.replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        for split, source in sources:
            file.writelines(map(_as_line, converter.questions(split, source)))
        converter.require_images(images)
        for source in scenes:
            file.writelines(map(_as_line, converter.scenes(source)))
    converter.warn()
    return dict(converter.counts)


def _as_line(line: dict[str, Any]) -> str:
    return json.dumps({"version": records.OBJECTS_SINCE} | line) + "\n"


class _Converter:
    """Makes the lines. A scene's line goes to each split that has questions about its image."""

    def __init__(self, images: NamedImages, out: Path, show_progress: bool) -> None:
        self.counts = Counter[str]()
        self._images, self._out, self._show_progress = images, out, show_progress
        self._splits: dict[Path, dict[str, None]] = defaultdict(dict)  # by image
        self._with_scene: set[Path] = set()
        self._overlap = Overlap()
        self._left_out, self._first_left_out = Counter[str](), dict[str, str]()  # by split

    def questions(self, split: str, source: Path) -> Iterator[dict[str, Any]]:
        part = self._overlap.part(f"{option_for(split)} {source}")
        for place, question in official.questions(source, self._show_progress):
            name = question["image_filename"]
            part.add(name, [question["question"]])
            with errors_at(place):
                round_, found = _round(question), self._images.find(name)
            if found is None and (split != "train" or "program" not in round_):
                self._left_out[split] += 1
                self._first_left_out.setdefault(
                    split, f"{place}: there is no image {shortened(name)}"
                )
                continue
            image = None if found is None else self._relative(found)
            if found is not None:
                self._splits[found][split] = None
            self.counts[split if image else WITHOUT_IMAGE] += 1
            yield {"image": image, "split": split, "rounds": [round_]}

    def scenes(self, source: Path) -> Iterator[dict[str, Any]]:
        for place, scene in official.scenes(source, self._show_progress):
            name = scene["image_filename"]
            with errors_at(place):
                if (image := self._images.find(name)) is None or image not in self._splits:
                    continue
                if image in self._with_scene:
                    raise NmnError(f"{shortened(name)} has had a scene before")
                objects = _objects(scene, upright_size(image))
            self._with_scene.add(image)
            for split in self._splits[image]:
                yield {"image": self._relative(image), "split": split, "objects": objects}

    def require_images(self, folders: Sequence[Path]) -> None:
        for split, first in self._first_left_out.items():
            if not self.counts[split]:
                message = f"{first}, nor one for any other {split} question"
                raise NmnError(message, hint="--images may repeat")
        if self.counts[WITHOUT_IMAGE] and not self.counts["train"]:
            message = f"no training question has its image in {' or '.join(map(str, folders))}"
            raise NmnError(message, hint="--images may repeat")

    def warn(self) -> None:
        self._overlap.warn()
        for split, first in self._first_left_out.items():
            message = "%s questions that are left out for want of their images: %s; first, %s"
            _log.warning(message, split, f"{self._left_out[split]:,}", printable(first))
        trained_on = [name for name, splits in self._splits.items() if "train" in splits]
        if shared := sum(len(self._splits[name]) > 1 for name in trained_on):
            _log.warning("training images that are in another split too: %s", f"{shared:,}")
        if bare := sum(name not in self._with_scene for name in trained_on):
            message = "training images without a scene, which teach by their answers alone: %s"
            _log.warning(message, f"{bare:,}")
        if trained_on and bare == len(trained_on):
            _log.warning("with no scene at all, give nmn train --backbone dinov2")

    def _relative(self, image: Path) -> str:
        return files.relative_path(image, self._out)


def _round(question: official.Question) -> dict[str, Any]:
    """It raises if a reader of the line would."""
    checked_words(question["question"])
    round_: dict[str, Any] = {"question": question["question"]}
    program = None
    if steps := question.get("program"):
        program = translate(steps)
        raise_errors(diagnose([program]))
        if not is_context(program, {}):
            raise NmnError("its program ends in no answer")
        round_ |= {"program": infix(program), "type": question_type(program)}
    if (answer := question.get("answer")) is not None:
        round_["answer"] = checked_answer(answer, program)
    return round_


def _objects(scene: official.Scene, size: tuple[int, int]) -> list[dict[str, Any]]:
    count, sides = len(scene["objects"]), scene.get("relationships") or {}
    for side, lists in sides.items():
        if len(lists) != count or not all(0 <= i < count for others in lists for i in others):
            raise NmnError(f"its relationship {shortened(side)} does not fit its {count} objects")
    return [
        {
            "box": _box(thing, index, size),
            "attributes": {name: value for name, value in thing.items() if name in ATTRIBUTES},
            "relations": {side: lists[index] for side, lists in sides.items()},
        }
        for index, thing in enumerate(scene["objects"])
    ]


def _box(thing: official.SceneObject, index: int, size: tuple[int, int]) -> list[float]:
    """As fractions. An object stands on the floor, so the height of its centre is its radius."""
    (width, height), (x, y, distance) = size, thing["pixel_coords"]
    if not (0 <= x <= width and 0 <= y <= height and distance > 0):
        raise NmnError(
            f"objects[{index}] is at {x:g}, {y:g}, outside its image of {width}x{height} pixels",
            hint="the images must have the size at which they were rendered",
        )
    radius = _FOCAL_LENGTH * width * abs(thing["3d_coords"][2]) / distance
    corners = (x - radius, width), (y - radius, height), (x + radius, width), (y + radius, height)
    return [round(min(1, max(0, place / side)), 4) for place, side in corners]
