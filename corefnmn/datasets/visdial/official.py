"""VisDial's own JSON, v0.9 and v1.0. It is streamed: held whole, the train file takes over 5 GB."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corefnmn.io.formats import json_items
from nmn_lang.errors import NmnError, shortened


@dataclass(frozen=True)
class Round:
    """One round of an official file. The test split hides some fields, which are then None."""

    question: int  # an index into the file's questions
    answer: int | None  # into its answers
    options: NDArray[np.int32] | None
    truth: int | None  # the answer's place among the options


@dataclass(frozen=True)
class Dialog:
    image_id: int
    caption: str
    rounds: tuple[Round, ...]


class DialogFile:
    """An official VisDial file. Iterating yields its dialogs, each validated.

    An error names its dialog and round.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.questions, self.answers = self._strings("questions"), self._strings("answers", [])
        self.megabytes = 1 + self.path.stat().st_size // 10**6
        self.megabytes_read = 0  # by the iteration that is under way

    def __iter__(self) -> Iterator[Dialog]:
        count = 0
        for count, value in enumerate(self._items("data.dialogs.item"), 1):
            yield self._dialog(value, count)
        if not count:
            raise NmnError(f"{self.path} has no dialogs under data.dialogs")

    def place(self, number: int, image_id: int) -> str:
        """The file and dialog, for an error message."""
        return f"{self.path}: dialog {number} (image {image_id})"

    def _items(self, prefix: str) -> Any:
        for item, read in json_items(self.path, prefix):
            self.megabytes_read = 1 + read // 10**6
            yield item

    def _strings(self, key: str, default: list[str] | None = None) -> list[str]:
        with closing(self._items(f"data.{key}")) as found:
            strings = next(found, default)
        if not isinstance(strings, list) or not all(isinstance(s, str) for s in strings):
            raise NmnError(f"{self.path} is no VisDial file: data.{key} must be a list of strings")
        return strings

    def _dialog(self, value: Any, number: int) -> Dialog:
        value = value if isinstance(value, dict) else {}
        image_id, caption, rounds = map(value.get, ("image_id", "caption", "dialog"))
        if type(image_id) is not int or not 0 <= image_id < 2**63:
            raise NmnError(f"{self.path}: dialog {number} needs an image_id, a whole number")
        place = self.place(number, image_id)
        if not isinstance(caption, str):
            raise NmnError(f"{place} needs a caption, a string")
        if not isinstance(rounds, list):
            raise NmnError(f"{place} needs a dialog, a list of rounds")
        checked = (self._round(r, f"{place}, round {n}") for n, r in enumerate(rounds, 1))
        return Dialog(image_id, caption, tuple(checked))

    def _round(self, value: Any, place: str) -> Round:
        value = value if isinstance(value, dict) else {}
        question = _index(value, "question", len(self.questions), place)
        if question is None:
            raise NmnError(f"{place} has no question")
        answer = _index(value, "answer", len(self.answers), place)
        if (given := value.get("answer_options")) is None:
            return Round(question, answer, None, None)
        is_list = isinstance(given, list) and set(map(type, given)) == {int}
        if not (is_list and min(given) >= 0 and max(given) < len(self.answers)):
            raise NmnError(f"{place}: answer_options must be indices under {len(self.answers):,}")
        truth = _index(value, "gt_index", len(given), place)
        if truth is None and answer is not None:
            if answer not in given:
                raise NmnError(f"{place}: its answer is not among its answer_options")
            truth = given.index(answer)
        if answer is None and truth is not None:
            answer = given[truth]
        return Round(question, answer, np.array(given, np.int32), truth)


def _index(record: dict[str, Any], key: str, count: int, place: str) -> int | None:
    value = record.get(key)
    if value is not None and (type(value) is not int or not 0 <= value < count):
        found = shortened(repr(value))
        raise NmnError(f"{place}: {key} must be an index under {count:,}, not {found}")
    return value
