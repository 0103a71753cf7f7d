"""The photo model's accuracy, calibration and speed, on one half of the photos.

python -m benchmarks.photo PHOTOS_DIR [--half tune] [--model DIR]
"""

import argparse
import json
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, median

import corefnmn
from benchmarks.photo_set import HALVES, Photo, photos
from corefnmn.core.results import Round
from corefnmn.families.photo import attributes, nouns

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


class Scores:
    def __init__(self, model: corefnmn.Model) -> None:
        self._model = model
        self._marks: dict[str, list[tuple[bool, float]]] = defaultdict(list)
        self._measures: dict[str, list[float]] = defaultdict(list)

    def add(self, photo: Photo) -> None:
        started = time.perf_counter()
        dialog = self._model.dialog(photo.path)
        self._measures["seconds to encode"].append(time.perf_counter() - started)
        assert dialog.result.regions is not None
        self._measures["regions"].append(len(dialog.result.regions))
        unheard = f"Exist(Find[thing {len(self._measures['regions'])}])"  # which must be encoded
        self._last(dialog, unheard, "seconds for a round with a new phrase")
        for question in photo.questions:
            said = self._last(dialog, question["program"])
            self._mark(question["kind"], said, {question["answer"]})
        for name in photo.things:
            alone = self._last(dialog, f"Count(Find[{name}])")
            referred = self._last(dialog, f"Exist(Find[{name}]); Count(Refer[them])")
            self._mark("two rounds agree", referred, {alone.answer})
            for other in [other for other in photo.things if other != name][:1]:
                rounds = f"Exist(Find[{name}]); Exist(Find[{other}]); Count(Refer[the {name}])"
                self._mark("past another thing", self._last(dialog, rounds), {alone.answer})
        for name, colors in colored_things(photo.captions).items():
            said = self._last(dialog, f"Describe[color](Find[{name}])", "seconds for Describe")
            self._mark("color", said, {*colors})

    def to_json(self) -> dict[str, dict[str, float]]:
        marks = {
            kind: {
                "questions": len(pairs),
                "accuracy": round(mean(is_right for is_right, _ in pairs), 4),
                "confidence": round(mean(confidence for _, confidence in pairs), 4),
            }
            for kind, pairs in sorted(self._marks.items())
        }
        return marks | {
            name: {"median": round(median(values), 3), "most": round(max(values), 3)}
            for name, values in self._measures.items()
        }

    def _last(self, dialog: corefnmn.Dialog, program: str, measure: str | None = None) -> Round:
        """On an empty pool."""
        started = time.perf_counter()
        result = dialog.run(program)
        if measure:
            self._measures[measure].append(time.perf_counter() - started)
        dialog.undo()
        return result.rounds[-1]

    def _mark(self, kind: str, said: Round, right: set[str | None]) -> None:
        self._marks[kind].append((said.answer in right, said.confidence or 0))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--half", choices=HALVES, default="report")
    parser.add_argument("--model", default="photo")
    options = parser.parse_args(arguments)
    scores = Scores(corefnmn.load(options.model))
    for photo in photos(options.photos, options.half):
        scores.add(photo)
    print(json.dumps(scores.to_json(), indent=1))


if __name__ == "__main__":
    main()
