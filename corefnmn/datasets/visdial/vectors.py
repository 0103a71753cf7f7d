"""Word vectors in GloVe's text format: on each line, a word and its numbers."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corefnmn.io.formats import numbered_lines
from nmn_lang.errors import NmnError

_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def check(path: Path) -> None:
    """Refuse a truncated file, or one of another kind, such as the archive that GloVe comes in."""
    for number, (origin, _, fields) in enumerate(_entries(path)):
        if number < 2:
            _vector(fields, origin)


def read(path: Path, ids: Mapping[str, int]) -> NDArray[np.float32]:
    """The vectors of the words in `ids`, [words, size], with NaN for those that the file lacks.

    The file is read line by line.
    """
    table = np.empty((0, 0), np.float32)
    for origin, word, fields in _entries(path):
        if not table.size:
            table = np.full((len(ids), len(fields)), np.nan, np.float32)
        if (row := ids.get(word)) is not None and np.isnan(table[row, 0]):
            table[row] = _vector(fields, origin)
    if np.isnan(table).all():
        raise NmnError(f"{path} has a vector for none of the data's words")
    return table


def _entries(path: Path) -> Iterator[tuple[str, str, list[bytes]]]:
    """Yield each line's location, word and numbers.

    The first line sets the size, so a later word may hold spaces.
    """
    size = 0
    for origin, line in numbered_lines(path):
        fields = line.split()
        if not size:
            if len(fields) == 2 and fields[0].isdigit() and fields[1].isdigit():
                continue  # the header of word2vec and fastText
            if not (size := len(fields) - 1):
                raise NmnError(f"{origin}: a line holds a word and its numbers")
        word = fields[:-size]
        if not word or (len(word) > 1 and _NUMBER.fullmatch(word[-1])):
            message = f"{origin} has {len(fields) - 1} numbers, and the first line had {size}"
            raise NmnError(message, hint=None if word else "is the file truncated?")
        yield origin, b" ".join(word).decode("utf-8", "replace"), fields[-size:]


def _vector(fields: list[bytes], origin: str) -> NDArray[np.float32]:
    try:
        vector = np.array(list(map(float, fields)))
    except ValueError:
        raise NmnError(f"{origin}: the word is not followed by {len(fields)} numbers") from None
    if not (np.abs(vector) <= np.finfo(np.float32).max).all():
        raise NmnError(f"{origin}: a number is not finite")
    return vector.astype(np.float32)
