"""Finds images by name in folders as they were unpacked: nested, and with hidden files."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from corefnmn.io.files import os_errors
from corefnmn.io.image_formats import PILLOW_SUFFIXES, SUFFIXES
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError

_LEVELS = 4  # of folders in which an image is looked for


class NamedImages:
    """The images in some folders and below them, as in CLEVR_v1.0/images/train.

    Within one of the folders, an image hides those of its name further down, such as thumbnails.
    """

    def __init__(self, folders: Sequence[str | Path]) -> None:
        self._paths: dict[str, list[str]] = defaultdict(list)  # by the last part of `_bare`
        for folder in folders:
            levels: dict[str, int] = {}
            for level, path in _images_below(folder):
                if levels.setdefault(name := _bare(path).rpartition("/")[2], level) == level:
                    self._paths[name].append(path)

    def paths(self) -> list[Path]:
        return [Path(path) for named in self._paths.values() for path in named]

    def discard(self, path: Path) -> None:
        name = _bare(str(path)).rpartition("/")[2]
        self._paths[name] = [other for other in self._paths[name] if Path(other) != path]

    def find(self, name: str) -> Path | None:
        """The image whose path ends so, whatever its extension. Two such are an error."""
        ending = f"/{_bare(name)}"
        named = self._paths.get(ending.rpartition("/")[2], [])
        if not (alike := [path for path in named if _bare(path).endswith(ending)]):
            return None
        exact = [path for path in alike if path.endswith(name)]
        converted = [path for path in alike if path.lower().endswith(PILLOW_SUFFIXES)]
        first, *others = exact or converted or alike
        for other in others:
            if not os.path.samefile(first, other):
                raise NmnError(f"{first} and {other} have one name", hint="keep one of the two")
        note_inputs(first)
        return Path(first)


def _images_below(folder: str | Path) -> Iterator[tuple[int, str]]:
    """Yield (level, path), level by level. What is hidden or unreadable is passed over."""
    folders = [os.fspath(folder)]
    for level in range(_LEVELS):
        entries: list[os.DirEntry[str]] = []
        for inner in folders:
            with suppress(OSError) if level else os_errors("read", inner):
                entries += (entry for entry in os.scandir(inner) if not entry.name.startswith("."))
        entries.sort(key=lambda entry: entry.path)
        yield from ((level, e.path) for e in entries if _is_image(e.name) and e.is_file())
        folders = [entry.path for entry in entries if entry.is_dir()]


def _is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _bare(path: str) -> str:
    """With slashes, in one Unicode form, and without an image's extension."""
    name = unicodedata.normalize("NFC", path.replace("\\", "/"))
    return name.rpartition(".")[0] if _is_image(name) else name
