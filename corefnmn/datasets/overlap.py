"""Finds dialogs that two files or splits share. A score on training dialogs would flatter."""

import logging
from array import array
from collections.abc import Hashable, Iterable
from itertools import combinations

import numpy as np

from nmn_lang.errors import printable

_log = logging.getLogger(__name__)


class Overlap:
    """The dialogs of several parts of a data set, each kept as a hash of eight bytes."""

    def __init__(self) -> None:
        self._parts: list[tuple[str, array[int]]] = []

    def part(self, name: str) -> "Part":
        """Start another file or split. `name` is what a warning calls it."""
        self._parts.append((name, hashes := array("q")))
        return Part(hashes)

    def warn(self) -> None:
        """Log a warning for each two parts that share a dialog."""
        for (first, earlier), (second, later) in combinations(self._parts, 2):
            if shared := int(np.isin(later, earlier).sum()):
                counts = f"{shared:,} of {len(later):,}"
                message = f"dialogs of {second} that are also in {first}: {counts}"
                _log.warning("%s", printable(message))


class Part:
    """Takes the dialogs of one file or split."""

    def __init__(self, hashes: "array[int]") -> None:
        self._hashes = hashes

    def add(self, image: Hashable, questions: Iterable[str | None]) -> None:
        """Two dialogs are the same if they ask the same questions about the same image."""
        self._hashes.append(hash((image, *questions)))


def option_for(split: str) -> str:
    """The option of `nmn data` that gives a split's files."""
    return "--val" if split == "valid" else f"--{split}"
