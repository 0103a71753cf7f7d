"""Streams CLEVR's question and scene files, and names each faulty record."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypeVar

from pydantic import Field, FiniteFloat
from typing_extensions import TypedDict

from corefnmn.io.formats import json_items
from corefnmn.io.progress import reading
from corefnmn.io.validation import validated
from nmn_lang.errors import NmnError

_Triple = Annotated[list[FiniteFloat], Field(min_length=3, max_length=3)]
_Word = Annotated[str, Field(min_length=1)]
Record = TypeVar("Record")


class _Step(TypedDict):
    function: NotRequired[str]  # as the released files call it
    type: NotRequired[str]  # as CLEVR's question generator does
    inputs: list[int]
    value_inputs: list[str]


class Question(TypedDict):
    """A test file's questions have no answer and no program, and CLEVR-Humans' have no program."""

    image_filename: str
    question: str
    answer: NotRequired[Any]
    program: NotRequired[list[_Step] | None]


SceneObject = TypedDict(
    "SceneObject",
    {
        "color": _Word,
        "material": _Word,
        "shape": _Word,
        "size": _Word,
        "pixel_coords": _Triple,  # of its centre: x, y and the distance from the camera
        "3d_coords": _Triple,
    },
)


class Scene(TypedDict):
    image_filename: str
    objects: list[SceneObject]
    relationships: NotRequired[dict[str, list[list[int]]] | None]  # each object's on that side


def questions(path: Path, show_progress: bool) -> Iterator[tuple[str, Question]]:
    """Yield each question after its place for messages."""
    return _records(path, "questions", Question, show_progress)


def scenes(path: Path, show_progress: bool) -> Iterator[tuple[str, Scene]]:
    """Yield each scene after its place for messages."""
    return _records(path, "scenes", Scene, show_progress)


def _records(
    path: Path, key: str, kind: type[Record], show_progress: bool
) -> Iterator[tuple[str, Record]]:
    values = reading(json_items(path, f"{key}.item"), path, path.name, shown=show_progress)
    index = -1
    for index, value in enumerate(values):
        place = f"{path}: {key}[{index}]"
        yield place, validated(kind, value, place)
    if index < 0:
        hint = f'that is one JSON object, with a list under "{key}"'
        raise NmnError(f"{path} is not a file of CLEVR's {key}, or it has none", hint=hint)
