"""Finds the images of a JSON Lines file that was written on another system."""

import os
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from corefnmn.io.protection import note_inputs


class ImagePaths:
    """Reads paths from one folder. A path that exists as it is written is never changed.

    Windows writes backslashes, macOS may store é as two characters, and neither heeds case.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}  # a folder's names, by `_folded`
        self._found: dict[str, str] = {}  # by the path as it is written

    def __call__(self, written: str) -> str:
        """The file that is meant. If there is none, the path where it would be."""
        if written not in self._found:
            self._found[written] = self._find(written)
            note_inputs(self._found[written])
        return self._found[written]

    def _find(self, written: str) -> str:
        if os.path.isfile(path := self._folder / written):
            return str(path)
        path = self._folder
        for part in Path(written.replace("\\", "/")).parts:
            path /= part if os.path.exists(path / part) else self._name_in(path, part)
        return str(path)

    def _name_in(self, folder: Path, written: str) -> str:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            with suppress(OSError, ValueError):  # the caller says that there is no such image
                for name in os.listdir(folder):
                    self._listings[folder][_folded(name)].append(name)
        alike = self._listings[folder].get(_folded(written), [])
        return alike[0] if len(alike) == 1 else written


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
