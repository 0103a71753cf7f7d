"""The pictures of the playground: its examples, and those that pages upload."""

import base64
import io
import os
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from PIL import Image

from corefnmn.io.image_formats import OTHER_FORMATS
from corefnmn.io.images import Picture, read_image
from nmn_lang.errors import NmnError, printable, shortened

MOST_BYTES = 64_000_000  # of an upload; `read_image` limits its pixels, from the header alone
_PREVIEW_SIDE, _THUMBNAIL_SIDE = 640, 128
_EXAMPLES = Path(__file__).parent / "examples"


@dataclass(frozen=True, eq=False)
class PictureFile:
    """An image on the server's disk. A page is told its name, and never its path."""

    name: str
    path: Path
    questions: tuple[str, ...] = ()  # a dialog to suggest
    program: str | None = None  # one to suggest; a model that cannot run it is not for this picture
    is_digit_grid: bool = False

    def read(self, size: tuple[int, int] | int) -> Picture:
        try:
            return replace(read_image(self.path, size), name=self.name)
        except NmnError as error:
            message = error.message.replace(str(self.path), self.name)
            raise NmnError(message, hint=error.hint) from None

    @cached_property
    def preview(self) -> str:
        """As a data URL. Its pixels are encoded anew, so no upload is ever served as it came."""
        return _data_url(self.read(_PREVIEW_SIDE))

    @cached_property
    def thumbnail(self) -> str:
        return _data_url(self.read(_THUMBNAIL_SIDE))


def _grid(name: str, *questions: str) -> PictureFile:
    program = "Count(Find[red]) > Count(Find[blue])"
    return PictureFile(name, _EXAMPLES / name, questions, program, is_digit_grid=True)


EXAMPLES = (
    _grid(
        "grid1.png",
        "How many red digits are there?",
        "Is there a 4 among them?",
        "What color is the digit left of it?",
    ),
    _grid(
        "grid2.png",
        "How many 8's are there?",
        "Is there a blue one among them?",
        "What is the number of the digit above it?",
    ),
    _grid(
        "grid3.png",
        "Is there a 9?",
        "What is its background?",
        "What is the number of the digit above it?",
    ),
    PictureFile(
        "coffee.jpg",
        _EXAMPLES / "coffee.jpg",
        questions=(
            "Is there a cup?",
            "What is in it?",
            "Is there a spoon to the right of the cup?",
            "What is it made of?",
        ),
        program="Count(Find[cup])",
    ),
)


_uploads = weakref.WeakKeyDictionary[PictureFile, Callable[[], object]]()  # how each is deleted


def new_upload(name: str) -> PictureFile:
    """An empty temporary file, which is deleted when nothing refers to it any more."""
    suffix = os.path.splitext(name)[1].lower()  # by which a format that is not read is named
    descriptor, path = tempfile.mkstemp(suffix if suffix in OTHER_FORMATS else "", "nmn-upload-")
    os.close(descriptor)
    upload = PictureFile(_shown(name), Path(path))
    _uploads[upload] = weakref.finalize(upload, upload.path.unlink, missing_ok=True)
    return upload


def delete_uploads() -> None:
    for delete in list(_uploads.values()):
        delete()


def too_large(name: str) -> NmnError:
    message = f"the image {_shown(name)} is over the limit of {MOST_BYTES // 10**6} MB"
    return NmnError(message, hint="save it as a JPEG, or scale it down")


def _shown(name: str) -> str:
    return printable(shortened(name, 80))


def _data_url(picture: Picture) -> str:
    encoded, is_small = io.BytesIO(), max(picture.pixels.shape) <= _THUMBNAIL_SIDE
    Image.fromarray(picture.pixels).save(encoded, "webp", lossless=is_small, method=2)
    return f"data:image/webp;base64,{base64.b64encode(encoded.getvalue()).decode()}"
