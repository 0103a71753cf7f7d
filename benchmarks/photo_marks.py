"""What the photo model's benchmarks share: options, tallies, and the VQA network as a baseline."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.steering import Ask
from corefnmn.inference.encoded_images import EncodedImage


class Marks:
    """Accuracy and mean confidence, for each kind of question."""

    def __init__(self) -> None:
        self._marks: dict[str, list[tuple[bool, float | None]]] = defaultdict(list)

    def add(self, kind: str, is_right: bool, confidence: float | None = None) -> None:
        self._marks[kind].append((is_right, confidence))

    def to_json(self) -> dict[str, object]:
        figures: dict[str, object] = {}
        for kind, marks in sorted(self._marks.items()):
            own = {"questions": len(marks), "accuracy": round(mean(m[0] for m in marks), 4)}
            if confidences := [confidence for _, confidence in marks if confidence is not None]:
                own["confidence"] = round(mean(confidences), 4)
            figures[kind] = own
        return figures


def parse_options(description: str | None, arguments: Sequence[str] | None) -> argparse.Namespace:
    """Of a benchmark on a data set's file and its folder of photos."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--model", default="photo")
    parser.add_argument("--max-images", type=int)
    return parser.parse_args(arguments)


def answers_alone(image: EncodedImage, questions: Sequence[str]) -> list[tuple[str, float]]:
    """The VQA network's likeliest answer to each question as it stands, with its probability."""
    scene = image.encoding.images
    assert isinstance(scene, Scene)
    answers = scene.vqa.ask([Ask(question) for question in questions])
    return [max(chances.items(), key=lambda item: item[1]) for chances in answers]
