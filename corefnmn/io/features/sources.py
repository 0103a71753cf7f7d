"""Lists the images whose features are to be extracted, and gives each an id."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from corefnmn.io.image_formats import image_files
from nmn_lang.errors import NmnError


@dataclass(frozen=True)
class Source:
    """An image file to extract features from."""

    image_id: int
    path: str
    size: int  # in bytes; -1 if there is no such file


def image_id(path: str) -> int:
    """An image's id, the last run of digits in its name: COCO_val2014_000000000042.jpg is 42."""
    runs = re.findall("[0-9]+", Path(path).stem)
    hint = "dialogs find an image by the last run of digits in its name, as in photo_42.jpg"
    if not runs:
        raise NmnError(f"the name of {path} has no digits to give it an id", hint=hint)
    if len(runs[-1]) > 255 or int(runs[-1]) >= 2**63:
        raise NmnError(f"the number in the name of {path} is too large for an id", hint=hint)
    return int(runs[-1])


def find_sources(paths: Iterable[str | Path], shard: tuple[int, int] = (0, 1)) -> list[Source]:
    """List the images in these files and folders, in order of id.

    Shard (i, n) is every nth image. (n, n) is the same as (0, n), so shards may count from 0 or 1.
    """
    index, count = shard
    if count < 1 or not 0 <= index <= count:
        raise NmnError(f"there is no shard {index}/{count}", hint="of 2, they are 1/2 and 2/2")
    given = [os.fspath(path) for path in paths]
    for path in given:
        if not os.path.lexists(path):
            raise NmnError(f"cannot read {path}: no such file or directory")
    found: dict[int, str] = {}
    for path in image_files(given):
        first = found.setdefault(number := image_id(path), path)
        if first != path and os.path.realpath(first) != os.path.realpath(path):
            hint = "an id is the last run of digits in a name; rename one of them"
            raise NmnError(f"{first} and {path} both have the id {number}", hint=hint)
    chosen = sorted(found.items())[index % count :: count]
    if not chosen:
        raise NmnError(f"shard {index}/{count} gets none of the {len(found):,} images")
    return [Source(number, path, _size(path)) for number, path in chosen]


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:  # it is named when its turn comes
        return -1
