"""`nmn data gqa`: the official files to JSON Lines, with a one-round dialog for each question."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from corefnmn.datasets import image_folders, locations
from corefnmn.datasets.gqa.official import Question, answer_of, questions
from corefnmn.datasets.gqa.programs import translate
from corefnmn.datasets.jsonl import records
from corefnmn.datasets.overlap import Overlap, option_for
from corefnmn.io import files
from corefnmn.io.protection import protecting_inputs
from nmn_lang.errors import NmnError, printable
from nmn_lang.syntax.printers import infix

_log = logging.getLogger(__name__)


@protecting_inputs()
def prepare(
    out: Path,
    splits: Mapping[str, Sequence[Path]],
    images: Sequence[Path],
    *,
    skip_missing: bool = False,
    force: bool = False,
    show_progress: bool = False,
) -> dict[str, int]:
    """Write the data set into the folder `out`, and return each split's number of questions.

    The files are read twice: first to check them and find their images, which is the quick part.
    `skip_missing` leaves out the questions whose image is absent or cannot be read.
    """
    sources = [(split, source) for split, given in splits.items() for source in given]
    path = locations.new_json_lines(out, [source for _, source in sources], force)
    image_folders.require_folders(images)
    folders = [folder.resolve() for folder in images]
    found = _find_images(sources, folders, skip_missing, show_progress)
    folder = out.resolve()
    relative = {key: files.relative_path(image, folder) for key, image in found.items()}

    counts, untranslated, first_fault = Counter[str](), 0, ""
    with files.replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        for split, source in sources:
            for place, question in questions(source, f"{split}, {source.name}", show_progress):
                if str(question["imageId"]) not in relative:
                    continue
                round_ = _round(question)
                try:
                    round_ |= _program(question, round_.get("answer"))
                except NmnError as error:
                    untranslated += 1
                    first_fault = first_fault or f"{place}: {error.message}"
                line = {
                    "version": 1 if "answer" in round_ else records.ANSWERS_OPTIONAL_SINCE,
                    "image": relative[str(question["imageId"])],
                    "split": split,
                    "rounds": [round_],
                }
                file.write(json.dumps(line) + "\n")
                counts[split] += 1
    if untranslated:
        message = "questions kept without a program, as theirs does not translate: %s; first, %s"
        _log.warning(message, f"{untranslated:,}", printable(first_fault))
    return dict(counts)


def _find_images(
    sources: Sequence[tuple[str, Path]],
    folders: Sequence[Path],
    skip_missing: bool,
    show_progress: bool,
) -> dict[str, Path]:
    """Check each (split, file), and return the images whose questions are kept, by id."""
    overlap, by_split = Overlap(), defaultdict[str, dict[str, None]](dict)
    for split, source in sources:
        part = overlap.part(f"{option_for(split)} {source}")
        for _, question in questions(source, f"checking {source.name}", show_progress):
            by_split[split][image := str(question["imageId"])] = None
            part.add(image, [question["question"]])
    ids = [image for own in by_split.values() for image in own]
    found = image_folders.by_name(folders, ids, "skip" if skip_missing else "refuse")
    for split, own in by_split.items():
        if found.keys().isdisjoint(own):
            raise NmnError(f"no question of {option_for(split)} is left, as all lack their images")
    overlap.warn()
    return found


def _round(question: Question) -> dict[str, str]:
    types = question.get("types")
    values = {
        "question": question["question"],
        "answer": answer_of(question),
        "type": types.get("structural") if types else None,
    }
    return {key: value for key, value in values.items() if value}


def _program(question: Question, answer: str | None) -> dict[str, str]:
    """The round's `program` key, if it has `semantic`. It raises if a reader would refuse it."""
    if not (steps := question.get("semantic")):
        return {}
    for number, step in enumerate(steps):
        if not all(0 <= index < number for index in step["dependencies"]):
            raise NmnError(f"step {number} depends on one that is not before it")
    source = infix(translate(steps))
    records.check_round(source, answer)
    return {"program": source}
