"""The original MNIST Dialog's files: `dataset.json`, and a JPEG for each image.

    dataset.json  {"trainExamples": [DIALOG, ...], "validExamples": [...], "testExamples": [...]}
    DIALOG        {"img": 0, "qa": [{"question": "...", "answer": "...", "metaInfo": ["Qb", ...]}]}
    imgs/train/00000.jpg, imgs/valid/00000.jpg, imgs/test/00000.jpg

They hold no programs: a round's gold program follows from its type, the first item of `metaInfo`,
and its words. They hold no scenes either, so there are no distances to referents, no practice
dialogs, no warping of digits and no `nmn data show`.
"""

import hashlib
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import TypedDict

from corefnmn.datasets.dialogs import Dialogs, Line
from corefnmn.datasets.mnist_dialog import english, store, wordings
from corefnmn.datasets.mnist_dialog.questions import TYPES
from corefnmn.datasets.split import Split
from corefnmn.datasets.split_names import split_named
from corefnmn.io import formats
from corefnmn.io.blank_images import DataImageReader
from corefnmn.io.validation import validated
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.digits import ANSWERS, ATTRIBUTE_OF, ATTRIBUTES, COUNTS, DIRECTIONS, IMAGE_PIXELS
from corefnmn.text.lexicon import checked_words
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.constructors import Count, Describe, Exclude, Exist, Find, Refer, Relocate
from nmn_lang.syntax.tree import Node

FILE_NAME = store.ORIGINAL_FILE_NAME

_LOGIC = (  # words that none of the five types has a module for
    *("or", "either", "not", "non", "no", "arent", "isnt", "dont"),
    *("without", "neither", "except", "other"),
)


class _Round(TypedDict):
    question: str
    answer: str | int
    metaInfo: Annotated[list[object], Field(min_length=1)]


class _Dialog(TypedDict):
    img: Annotated[int, Field(ge=0)]
    qa: Annotated[list[_Round], Field(min_length=1)]


def is_at(data: Path) -> bool:
    if data.is_dir():
        return (data / FILE_NAME).is_file() and not (data / store.FILE_NAME).exists()
    return data.suffix == ".json" and data.is_file()


class OriginalMnistDialog(Split):
    wording = staticmethod(wordings.draw_one)

    def __init__(self, data: Path | str, split: str) -> None:
        split = split_named(split)
        self._path = Path(data) / FILE_NAME if Path(data).is_dir() else Path(data)
        self._read_image = DataImageReader()
        key = f"{split}Examples"
        stored = formats.read_json(self._path).get(key)
        if not stored or not isinstance(stored, list):
            hint = "a .json file is read as MNIST Dialog; nmn data converts GQA, CLEVR and VisDial"
            raise NmnError(f"{self._path} has no list of dialogs under {key}", hint=hint)
        about: dict[int, list[list[Line]]] = {}
        for index, item in enumerate(stored):
            origin = f"{self._path}: {key}[{index}]"
            dialog = validated(_Dialog, item, origin)
            about.setdefault(dialog["img"], []).append(_lines(dialog["qa"], origin))
        self._dialogs = [about[number] for number in sorted(about)]
        self._images = [self._path.parent / "imgs" / split / f"{n:05d}.jpg" for n in sorted(about)]
        if missing := [path for path in self._images if not path.is_file()]:
            more = f", and {len(missing) - 1:,} more" if missing[1:] else ""
            raise NmnError(f"{self._path}: {key} needs the missing image {missing[0]}{more}")

    @cached_property
    def digest(self) -> str:
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @cached_property
    def vocabulary(self) -> ClosedVocabulary:
        asked = {
            line.question or "" for about in self._dialogs for lines in about for line in lines
        }
        return english.vocabulary(asked)

    def valid_split(self) -> Split:
        return OriginalMnistDialog(self._path, "valid")

    def __len__(self) -> int:
        return len(self._dialogs)

    def image_files(self) -> list[Path]:
        return self._images

    def fetch(self, indices: Sequence[int]) -> Tensor:
        size = IMAGE_PIXELS, IMAGE_PIXELS
        return torch.from_numpy(
            np.stack([self._read_image(self._images[i], size).pixels for i in indices])
        )

    def dialogs(self, indices: Sequence[int], practice: bool = False) -> Dialogs:
        about = [self._dialogs[index] for index in indices]
        images = [row for row, dialogs in enumerate(about) for _ in dialogs]
        return Dialogs.of([dialog for dialogs in about for dialog in dialogs], images)


def _lines(rounds: list[_Round], origin: str) -> list[Line]:
    lines = []
    for number, round_ in enumerate(rounds, 1):
        kind, question = str(round_["metaInfo"][0]), round_["question"]
        try:
            program = gold_program(kind, question, number > 1)
            lines.append(Line(program, _answer(kind, round_["answer"]), question, kind))
        except NmnError as error:
            raise NmnError(f"{origin}, round {number}: {error.diagnostics[0].message}") from None
    return lines


@cache
def _answer(kind: str, stored: str | int) -> str:
    answer = str(stored).strip().casefold()
    if kind == "Qb":
        answer = {str(n): word for n, word in enumerate(COUNTS)}.get(answer, answer)
    answer = answer if answer in ANSWERS else english.LEXICON.spell(answer)
    if answer not in ANSWERS:
        raise NmnError(f"the answer '{shortened(str(stored))}' is not one of the grid's words")
    return answer


@cache
def gold_program(kind: str, question: str, has_pool: bool) -> Node:
    """The program of one of the five types, with its texts from the question's own words."""
    if kind not in TYPES:
        raise NmnError(f"the type '{shortened(kind)}' is not one of {', '.join(TYPES)}")
    lexicon = english.LEXICON
    words = [lexicon.spell(word) for word in checked_words(question)]
    things = [sense for word in words if (sense := lexicon.sense("Find", word)) in ATTRIBUTE_OF]

    cues = [word for word in words if word in _LOGIC and (kind, word) != ("Qe", "other")]
    if surplus := things[1:] + cues:
        raise NmnError(
            f"'{shortened(question)}' is of type {kind}, which has no use for '{surplus[0]}'"
        )

    def first(found: Sequence[str | None], what: str) -> str | None:
        if not found:
            raise NmnError(f"'{shortened(question)}' is of type {kind}, but names no {what}")
        return found[0]

    def refer(word: str | None) -> Node:
        if not has_pool:
            raise NmnError(f"'{shortened(question)}' refers back, but no round came before it")
        return Refer(word)

    if kind in ("Qc", "Qd"):
        subject = Find(things[0]) if things and not has_pool else refer([*things, "it"][0])
        if kind == "Qd":
            subject = Relocate(first([w for w in words if w in DIRECTIONS], "direction"), subject)
        return Describe(first([w for w in words if w in ATTRIBUTES], "attribute"), subject)
    thing = first(things, "number, color, background or style")
    if kind == "Qe":
        return Exist(Exclude(thing, refer("it")))
    among = not {"them", "those", "these"}.isdisjoint(words)
    subject = refer("them") & Find(thing) if among else Find(thing)
    return Exist(subject) if kind == "Qa" else Count(subject)
