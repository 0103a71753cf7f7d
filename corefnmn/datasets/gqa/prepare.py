"""`nmn data gqa`: the official files to JSON Lines, with a one-round dialog for each question."""

import json
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from corefnmn.datasets import image_folders, locations
from corefnmn.datasets.gqa.official import Question, questions
from corefnmn.datasets.gqa.programs import translate
from corefnmn.datasets.jsonl import records
from corefnmn.io import files
from nmn_lang.errors import NmnError, printable
from nmn_lang.syntax.printers import infix

_log = logging.getLogger(__name__)


def prepare(
    out: Path,
    splits: Mapping[str, Sequence[Path]],
    images: Sequence[Path],
    *,
    force: bool = False,
    show_progress: bool = False,
) -> dict[str, int]:
    """Write the data set into the folder `out`, and return each split's number of questions.

    The files are read twice: first to check them and find their images, which is the quick part.
    """
    sources = [(split, source) for split, given in splits.items() for source in given]
    path = locations.new_json_lines(out, [source for _, source in sources], force)
    image_folders.require_folders(images)
    ids = {
        str(question["imageId"]): None
        for _, source in sources
        for _, question in questions(source, f"checking {source.name}", show_progress)
    }
    found = image_folders.by_name([folder.resolve() for folder in images], ids)
    folder = out.resolve()
    relative = {key: os.path.relpath(image, folder) for key, image in found.items()}

    counts, untranslated, first_fault = Counter[str](), 0, ""
    with files.replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        for split, source in sources:
            for place, question in questions(source, f"{split}, {source.name}", show_progress):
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


def _round(question: Question) -> dict[str, str]:
    types = question.get("types")
    values = {
        "question": question["question"],
        "answer": (question.get("answer") or "").strip(),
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
