"""Writes results as a page or a figure, whichever the file's name asks for."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from corefnmn.io import files
from corefnmn.io.protection import note_inputs, protecting_inputs
from nmn_lang.errors import NmnError

if TYPE_CHECKING:
    from corefnmn.core.results import Result

_MOST_IMAGES = {".html": 200, ".htm": 200, ".png": 12, ".pdf": 12, ".svg": 12}


def check(path: Path, images: int, force: bool) -> None:
    """Refuse a trace's path or number of images, so that a command fails before the model runs."""
    most = _MOST_IMAGES.get(path.suffix.lower())
    if most is None:
        hint = "end it in .html for a page, or in .png, .pdf or .svg for a figure"
        raise NmnError(f"cannot tell the format of {path}", hint=hint)
    if images > most:
        raise NmnError(f"a {path.suffix} trace holds at most {most} images, not {images:,}")
    files.refuse_to_overwrite(path, force)


@protecting_inputs()
def write(results: Sequence["Result"], path: Path, *, force: bool) -> None:
    note_inputs(*(result.image for result in results if result.image))
    check(path, len(results), force)
    if path.suffix.lower().startswith(".htm"):
        from corefnmn.views import page

        files.write(path, page.document(results))
    else:
        from corefnmn.views import figure

        files.write(path, figure.drawn(results, path.suffix.lower()[1:]))
