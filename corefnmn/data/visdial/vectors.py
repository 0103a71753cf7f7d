"""Word vectors in GloVe's text format: on each line, a word and its numbers."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corefnmn.data.jsonl.records import json_lines
from nmn_lang.errors import NmnError


def read(path: Path, ids: Mapping[str, int]) -> NDArray[np.float32]:
    """[words, size], with NaN for the words that the file lacks. It is read line by line."""
    table, size = np.empty((0, 0), np.float32), 0
    for origin, line in json_lines(path):
        fields = line.decode("utf-8", "replace").split(" ")
        if not size:
            if len(fields) == 2 and fields[0].isdigit() and fields[1].isdigit():
                continue  # the header of word2vec and fastText
            size = len(fields) - 1
            table = np.full((len(ids), size), np.nan, np.float32)
        if not 0 < size < len(fields):
            raise NmnError(f"{origin}: a line holds a word and {size or 'its'} numbers")
        row = ids.get(" ".join(fields[:-size]))
        if row is not None and np.isnan(table[row, 0]):
            try:
                table[row] = fields[-size:]
            except ValueError:
                raise NmnError(f"{origin}: the word is not followed by {size} numbers") from None
            if not np.isfinite(table[row]).all():
                raise NmnError(f"{origin}: a number is not finite")
    if np.isnan(table).all():
        raise NmnError(f"{path} has a vector for none of the data's words")
    return table
