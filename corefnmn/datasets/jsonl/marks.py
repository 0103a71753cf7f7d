"""Reads where a data set says that things are: its boxes, points, objects and maps."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, NotRequired, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FiniteFloat
from typing_extensions import TypedDict

from corefnmn.datasets.jsonl.answers import as_text
from corefnmn.io.formats import errors_at
from corefnmn.io.images import upright_size
from corefnmn.io.validation import validated
from corefnmn.text.vocabulary import plain_words
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Node

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 as fractions; a point has no extent

_SLACK = 0.01  # of the image's side, by which rounding may take a box outside it
_LARGEST_FRACTION = 2  # so that a fraction that is too large is refused, and not read as pixels
_BoxKey = Annotated[list[FiniteFloat], Field(min_length=4, max_length=4)]
_PointKey = Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)]
_Rows = list[list[Annotated[float, Field(ge=0, le=1)]]]


class _Places(TypedDict):
    boxes: NotRequired[list[_BoxKey]]
    points: NotRequired[list[_PointKey]]


class _Object(TypedDict):
    box: NotRequired[_BoxKey]
    point: NotRequired[_PointKey]
    labels: NotRequired[list[str]]
    attributes: NotRequired[dict[str, str | bool | int | FiniteFloat]]
    relations: NotRequired[dict[str, list[int]]]


@dataclass(frozen=True)
class Places:
    """A true map that is given as boxes and points, and so fits any grid or regions."""

    boxes: tuple[Box, ...]


@dataclass(frozen=True, slots=True)
class Thing:
    """One of an image's `objects`."""

    box: Box
    labels: tuple[str, ...]  # the texts for which Find takes it; its attributes' values too
    attributes: dict[str, str]  # Describe's text -> its answer
    relations: dict[str, tuple[int, ...]]  # Relocate's text -> the objects that it leads to


@dataclass(frozen=True)
class Frame:
    """The units of one line's coordinates: fractions if none is over 2, and otherwise pixels."""

    image: str
    in_pixels: bool

    @classmethod
    def of(cls, image: str, objects: object, maps: Iterable[dict[str, Any] | None]) -> Self:
        """From a line's `objects` and each round's `maps`, which are not yet validated."""
        marked = [objects, *(list(given.values()) for given in maps if given)]
        return cls(image, any(number > _LARGEST_FRACTION for number in _coordinates(marked)))

    def box(self, given: Sequence[float]) -> Box:
        """A box or a point as fractions. It is refused if it lies outside the image."""
        kind, corners = ("box", given) if len(given) == 4 else ("point", [*given, *given])
        width, height = _size_of(self.image) if self.in_pixels else (1, 1)
        x0, y0, x1, y1 = box = np.divide(corners, [width, height] * 2)
        written = f"the {kind} [{', '.join(f'{number:g}' for number in given)}]"
        hint = "a box is [x0, y0, x1, y1]: its top left and bottom right corners, not its size"
        if x1 < x0 or y1 < y0:
            raise NmnError(f"{written} ends before it starts", hint=hint)
        if max(x1, y1) < 0 or (kind == "box" and not box.any()):
            raise NmnError(f"{written} marks nothing", hint="leave out what only pads a list")
        if self.in_pixels and max(given) <= 1 and not all(n.is_integer() for n in given):
            hint = "give all the boxes and points of a line in pixels, or all as fractions"
            raise NmnError(f"{written} is in fractions, and others are in pixels", hint=hint)
        if box.min() < -_SLACK or box.max() > 1 + _SLACK:
            size = f", which has {width}x{height} pixels when upright" if self.in_pixels else ""
            message = f"{written} lies outside the image {self.image}{size}"
            raise NmnError(message, hint=hint if kind == "box" else None)
        x0, y0, x1, y1 = box.clip(0, 1).tolist()
        return x0, y0, x1, y1


def read_map(given: object, name: str, frame: Frame) -> NDArray[np.bool_] | Places:
    """A value of a round's `maps`, which messages call `name`."""
    if not isinstance(given, dict):
        hint = 'a map is rows of 0 and 1; boxes are given as {"boxes": [[x0, y0, x1, y1]]}'
        try:
            rows = validated(_Rows, given, name)
        except NmnError as error:
            raise NmnError(error.message, hint=hint) from None
        if len(set(map(len, rows))) != 1:
            raise NmnError(f"{name} needs rows of one length", hint=hint)
        return np.array(rows) > 0.5
    places = validated(_Places, given, name)
    if places.keys() != given.keys() or not places:
        raise NmnError(f"{name} takes the keys boxes and points, not {shortened(str([*given]))}")
    return Places(tuple(map(frame.box, [*places.get("boxes", ()), *places.get("points", ())])))


def wrong_shape(place: str, tree: Node, shape: tuple[int, ...]) -> NmnError:
    """The error for rows of cells that do not fit a model's maps."""
    start = f"{place}: the map of {shortened(infix(tree))}"
    if len(shape) == 1:
        hint = 'give it as {"boxes": [[x0, y0, x1, y1]]}, or train with --grid RxC'
        return NmnError(f"{start} has cells, and the model has regions", hint=hint)
    hint = 'nmn train takes --grid RxC, and the others a --model; boxes are {"boxes": [...]}'
    return NmnError(f"{start} is not {shape[0]}x{shape[1]}, as the grid is", hint=hint)


def read_objects(given: Sequence[object], frame: Frame) -> tuple[Thing, ...]:
    things = []
    for index, value in enumerate(given):
        name = f"objects[{index}]"
        keys = validated(_Object, value, name)
        if isinstance(value, dict) and (unknown := [key for key in value if key not in keys]):
            hint = "it takes box or point, labels, attributes and relations"
            raise NmnError(f"{name} has the key '{shortened(unknown[0])}'", hint=hint)
        if ("box" in keys) == ("point" in keys):
            raise NmnError(f"{name} needs either a box or a point")
        attributes = {}
        for key, answer in keys.get("attributes", {}).items():
            with errors_at(f"{name}: {shortened(key)}"):
                attributes[_text(key, "it")] = as_text(answer)
        relations = {_text(k, name): tuple(v) for k, v in keys.get("relations", {}).items()}
        if not all(0 <= other < len(given) for others in relations.values() for other in others):
            raise NmnError(f"the relations of {name} must be from 0 to {len(given) - 1}")
        labels = [_text(label, name) for label in (*keys.get("labels", ()), *attributes.values())]
        box = frame.box(keys["box"] if "box" in keys else keys["point"])
        things.append(Thing(box, tuple(dict.fromkeys(labels)), attributes, relations))
    return tuple(things)


@lru_cache(maxsize=4096)
def _words_of(text: str) -> str:
    return " ".join(plain_words(text))


def _text(given: str, owner: str) -> str:
    """As a module's text is read."""
    if not (text := _words_of(given)):
        raise NmnError(f"{owner} has a text without words, '{shortened(given)}'")
    return text


def _coordinates(value: object, are_wanted: bool = False) -> Iterator[float]:
    """The numbers under the keys that hold places."""
    if isinstance(value, dict):
        for key in value.keys() & {"box", "point", "boxes", "points"}:
            yield from _coordinates(value[key], True)
    elif isinstance(value, list):
        for item in value:
            yield from _coordinates(item, are_wanted)
    elif are_wanted and isinstance(value, int | float | str):
        with suppress(ValueError, OverflowError):  # validation then names it
            yield float(value)


@lru_cache(maxsize=1024)
def _size_of(image: str) -> tuple[int, int]:
    """The width and height of the upright image."""
    try:
        return upright_size(image)
    except NmnError as error:
        hint = "boxes in pixels need the image; without it, give fractions of its sides"
        raise NmnError(error.message, hint=hint) from None
