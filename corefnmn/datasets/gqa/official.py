"""GQA's own question files. They are streamed, since the train file is about 800 MB."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NotRequired

from pydantic import FiniteFloat
from typing_extensions import TypedDict

from corefnmn.datasets import image_folders
from corefnmn.datasets.jsonl.answers import as_text
from corefnmn.datasets.photo_dialogs import PhotoDialog, PhotoRound
from corefnmn.io.formats import errors_at, json_members
from corefnmn.io.progress import reading
from corefnmn.io.validation import validated
from corefnmn.text.answers import plain_answer
from corefnmn.text.lexicon import checked_words
from nmn_lang.errors import NmnError, shortened

_NEEDED = "imageId", "question"


class _Step(TypedDict):
    operation: str
    argument: str
    dependencies: list[int]


class _Types(TypedDict):
    structural: NotRequired[str | None]


class Question(TypedDict):
    """The keys of a question that are read. Test files have only the first two."""

    imageId: str | int
    question: str
    answer: NotRequired[str | bool | int | FiniteFloat | None]
    semantic: NotRequired[list[_Step] | None]
    types: NotRequired[_Types | None]


def questions(path: Path, title: str, show_progress: bool) -> Iterator[tuple[str, Question]]:
    """Yield each question, validated, after its place for messages. `title` is the progress's."""
    is_empty = True
    for key, value in reading(json_members(path), path, title, shown=show_progress):
        place = f"{path}: question {shortened(key)}"
        if not isinstance(value, dict) or (is_empty and value.keys().isdisjoint(_NEEDED)):
            raise _not_gqa(path)
        question, is_empty = validated(Question, value, place), False
        with errors_at(place):
            checked_words(question["question"])
        yield place, question
    if is_empty:
        raise _not_gqa(path)


def answer_of(question: Question) -> str | None:
    """As text; None if it is absent or blank."""
    answer = question.get("answer")
    return None if answer is None or not plain_answer(str(answer)) else as_text(answer)


def by_photo(path: Path, images: Sequence[Path], most: int | None) -> list[list[PhotoDialog]]:
    """The questions about the file's first `most` photos, each as a dialog of one round."""
    rounds: dict[str, list[PhotoRound]] = defaultdict(list)
    for _, asked in questions(path, "reading GQA", show_progress=False):
        if (name := str(asked["imageId"])) in rounds or most is None or len(rounds) < most:
            rounds[name].append(PhotoRound(asked["question"], answer_of(asked)))
    paths = image_folders.by_name(images, rounds)
    return [
        [PhotoDialog(paths[name], None, None, (round_,)) for round_ in own]
        for name, own in rounds.items()
    ]


def _not_gqa(path: Path) -> NmnError:
    hint = "that is one JSON object, which maps each question's id to its imageId and question"
    return NmnError(f"{path} is no GQA question file", hint=hint)
