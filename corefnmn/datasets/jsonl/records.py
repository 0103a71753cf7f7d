"""Reads and validates a JSON Lines data set. Each error names its line."""

import hashlib
import logging
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from typing_extensions import TypedDict

from corefnmn.datasets.image_folders import Missing
from corefnmn.datasets.jsonl import marks
from corefnmn.datasets.jsonl.answers import NUMBERS, checked_answer
from corefnmn.datasets.jsonl.image_paths import ImagePaths
from corefnmn.datasets.jsonl.marks import Frame, Places, Thing
from corefnmn.datasets.jsonl.missing_images import MissingImages
from corefnmn.datasets.jsonl.programs import fills_pool, named_part, parse_round
from corefnmn.datasets.overlap import Overlap
from corefnmn.io import formats
from corefnmn.io.formats import errors_at
from corefnmn.io.validation import validated
from corefnmn.text.lexicon import checked_words
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.tree import Let, Node, type_of

FORMAT, VERSION = "corefnmn-dialogs", 3
ANSWERS_OPTIONAL_SINCE = 2  # a line's version, which is 1 unless it says otherwise
OBJECTS_SINCE = 3  # before it, `objects` was a key of the user's own
NO_PROGRAM = "no program"  # the type of a round that has neither a type nor a program
_log = logging.getLogger(__name__)

TrueMap = NDArray[np.bool_] | Places  # rows of cells, or boxes and points


class _RoundKeys(TypedDict):
    program: NotRequired[str]
    question: NotRequired[str]
    type: NotRequired[str | int]
    maps: NotRequired[dict[str, Any]]


class _AnsweredRound(_RoundKeys):
    answer: Any


class _Round(_RoundKeys):
    answer: NotRequired[Any]


class _RecordKeys(TypedDict):
    image: Annotated[str, Field(min_length=1)] | None
    split: Literal["train", "valid", "val", "test"]
    version: NotRequired[int]


class _Record(_RecordKeys):
    rounds: Annotated[list[Any], Field(min_length=1)]


class _RecordWithObjects(_RecordKeys):
    objects: list[Any]
    rounds: NotRequired[list[Any]]


@dataclass(frozen=True)
class Round:
    """One validated round of a dialog."""

    program: Node | None  # with its let names inlined
    question: str | None
    answer: str  # empty if the file does not give it
    type: str
    maps: dict[Node, TrueMap] = field(repr=False)  # by lowered tree

    @property
    def count(self) -> int | None:
        """The answer as a number, if the program counts."""
        counts = self.program is not None and type_of(self.program) == "number"
        return NUMBERS.get(self.answer) if counts else None


@dataclass(frozen=True)
class Record:
    """One line of the file: a dialog about an image."""

    origin: str  # the file and the line
    image: str  # empty for a dialog that only trains the generator
    rounds: tuple[Round, ...]

    def place(self, number: int) -> str:
        """The file, line and round, for an error message."""
        return f"{self.origin}: round {number}"


@dataclass(frozen=True)
class Stored:
    """What `read` found in one split of the file."""

    records: list[Record]  # the dialogs about images
    without_image: list[Record]
    objects: dict[str, tuple[Thing, ...]]  # by image, where the file lists them
    splits: tuple[str, ...]  # all that the file has
    digest: str
    origins: dict[str, str]  # the first line of each image that has objects


def read(
    path: Path, split: str, *, needs_images: bool = True, missing: Missing = "refuse absent"
) -> Stored:
    """Read one split. Every line's keys are checked, but only this split's programs and images.

    Without `needs_images`, an image may be absent. Otherwise `missing` says what comes of that.
    """
    records, objects = list[Record](), dict[str, tuple[Thing, ...]]()
    origins, find_image = dict[str, str](), ImagePaths(path.parent)
    splits, ignored, digest = dict[str, None](), dict[str, None](), hashlib.sha256()
    lacking = MissingImages(missing)
    overlap = Overlap()  # of a split that is scored, with the one that is learned
    parts = {name: overlap.part(f"the {name} split") for name in dict.fromkeys(["train", split])}
    for origin, line in formats.numbered_lines(path):
        digest.update(line + b"\n")
        record, rounds = _checked_keys(line, origin, ignored)
        name = "valid" if record["split"] == "val" else record["split"]
        splits[name] = None
        image = find_image(record["image"]) if record["image"] else ""
        if split != "train" and name in parts and image and rounds:
            asked = (r.get("question") or r.get("program") for r in rounds)
            parts[name].add(os.path.abspath(image), asked)
        if name != split:
            continue
        if not image and (split != "train" or "objects" in record):
            hint = "only a train line may have none, and then its questions train the generator"
            raise NmnError(f"{origin}: it needs an image", hint=hint)
        if image and needs_images and lacking.has(image, record["image"], origin):
            continue
        frame = Frame.of(image, record.get("objects"), (r.get("maps") for r in rounds))
        if "objects" in record:
            origins.setdefault(image, origin)
            with errors_at(origin):
                things = marks.read_objects(record["objects"], frame)
                if objects.setdefault(image, things) != things:
                    raise NmnError("an earlier line gives its image other objects")
        if rounds:
            needs_answers = record.get("version", 1) < ANSWERS_OPTIONAL_SINCE and bool(image)
            records.append(Record(origin, image, _rounds(rounds, origin, frame, needs_answers)))
    lacking.report()
    about_images = [record for record in records if record.image]
    if not about_images:
        hint = f"it has {' and '.join(splits)}" if splits else "it is empty"
        if objects:
            hint = "objects alone are not enough: give some of their lines rounds too"
        what = "dialog about an image in" if split in splits else "line of"
        raise NmnError(f"{path} has no {what} the split {split}", hint=hint)
    overlap.warn()
    if split != "valid":
        _report_ignored(path, list(ignored))
    without_image = [record for record in records if not record.image]
    return Stored(about_images, without_image, objects, tuple(splits), digest.hexdigest(), origins)


def require_fit(records: Iterable[Record], shape: tuple[int, ...], *, counts: bool = True) -> None:
    """Refuse maps, and `counts`, that do not fit a model's maps: a grid, or (regions,)."""
    most = int(np.prod(shape))
    limit = f"the grid's {most} cells" if len(shape) == 2 else f"the model's {most} regions"
    for record in records:
        for number, round_ in enumerate(record.rounds, 1):
            if counts and round_.program is not None and (round_.count or 0) > most:
                message = f"{round_.program.module} answers from 0 to {limit}, not '{round_.count}'"
                raise NmnError(f"{record.place(number)}: {message}")
            for tree, given in round_.maps.items():
                if not isinstance(given, Places) and given.shape != shape:
                    raise marks.wrong_shape(record.place(number), tree, shape)


def check_round(source: str, answer: object) -> None:
    """Raise the error that `read` would for a first round with this program and answer."""
    program, _ = parse_round(source, (), False)
    if answer is not None:
        checked_answer(answer, program)


def _checked_keys(line: bytes, origin: str, ignored: dict[str, None]) -> tuple[Any, list[_Round]]:
    """A line's keys, and those of each round. The ones that mean nothing are added to `ignored`."""
    try:
        value = _without_nulls(formats.parse_json(line, origin))
    except NmnError as error:
        if error.hint == formats.RESTORE:
            raise
        start = shortened(line[:100].decode(errors="replace"), 40)
        hint = f"each dialog is one object, on one line of UTF-8; this line is: {start}"
        raise NmnError(error.message, hint=hint) from None
    version = validated(int, value.get("version", 1), f"{origin}: version")
    formats.check_format(origin, (FORMAT, version), FORMAT, VERSION)
    has_objects = version >= OBJECTS_SINCE and "objects" in value
    line_keys: Any = _RecordWithObjects if has_objects else _Record
    record = validated(line_keys, value, origin)
    needs_answers = version < ANSWERS_OPTIONAL_SINCE and record["image"] is not None
    round_keys: Any = _AnsweredRound if needs_answers else _Round
    given = record.get("rounds", [])
    rounds = [validated(round_keys, r, f"{origin}: round {n}") for n, r in enumerate(given, 1)]
    for keys, kept in zip([value, *given], [record, *rounds], strict=True):
        ignored |= dict.fromkeys(key for key in keys if key not in kept)
    return record, rounds


def _without_nulls(value: Any, depth: int = 6) -> Any:
    """pandas and Arrow give each record the keys of all the others, as null or NaN."""
    if depth and isinstance(value, list) and value and isinstance(value[0], dict):
        return [_without_nulls(item, depth - 1) for item in value]
    if not (depth and isinstance(value, dict)):
        return value
    kept = {}
    for key, item in value.items():
        if not (item is None or (isinstance(item, float) and math.isnan(item))):
            kept[key] = _without_nulls(item, depth - 1)
        elif key in ("image", "answer"):  # where null has a meaning, or a message, of its own
            kept[key] = None
    return kept


def _report_ignored(path: Path, keys: list[str]) -> None:
    if keys:
        _log.warning("%s: ignoring the keys %r", path, list(map(shortened, keys))[:10])
    if "objects" in keys:
        _log.warning('objects are read only from a line with "version": %d', OBJECTS_SINCE)


def _rounds(
    stored: list[_Round], origin: str, frame: Frame, needs_answers: bool
) -> tuple[Round, ...]:
    rounds, lets, has_pool = [], tuple[Let, ...](), False
    for number, given in enumerate(stored, 1):
        with errors_at(f"{origin}: round {number}"):
            program, question = None, given.get("question")
            if question is not None:
                checked_words(question)
            if not frame.image and (question is None or given.get("program") is None):
                raise NmnError("without an image, it needs both a question and a program")
            if (source := given.get("program")) is not None:
                program, lets = parse_round(source, lets, has_pool)
            elif question is None:
                raise NmnError("it has neither a program nor a question")
            maps = _maps(given.get("maps") or {}, program, lets, frame)
            module = None if program is None else program.module
            has_pool = has_pool or program is None or (number < len(stored) and fills_pool(program))
            has_answer = needs_answers or given.get("answer") is not None
            answer = checked_answer(given["answer"], program) if has_answer else ""
            kind = str(given.get("type", "")) or module or NO_PROGRAM
            rounds.append(Round(program, question, answer, kind, maps))
    return tuple(rounds)


def _maps(
    stored: dict[str, Any], program: Node | None, lets: tuple[Let, ...], frame: Frame
) -> dict[Node, TrueMap]:
    maps = {}
    for key, given in stored.items():
        if program is None:
            raise NmnError("it has maps, but no program that they could belong to")
        true_map = marks.read_map(given, f"the map of {shortened(key)}", frame)
        maps[named_part(key, program, lets)] = true_map
    return maps
