"""Reads images from files, PIL images and arrays as RGB pixels, and writes them."""

import math
import os
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from corefnmn.io import colors, files
from corefnmn.io.image_formats import (
    PILLOW_SUFFIXES,
    decoding,
    handling_large_image,
    opened,
    require_size,
)
from nmn_lang.errors import NmnError

ImageLike = str | os.PathLike[str] | Image.Image | NDArray[Any]
Size = tuple[int, int] | int  # a height and a width, or a limit on the longer side

_LARGE = 50_000_000  # pixels; a larger image is never copied whole
_STRIP = 2_000_000  # pixels, which are converted at a time
_MARGIN = 3  # how much larger than wanted an image stays before the last, exact scaling
_SMALL_PALETTE = 100  # colours
_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap the sides


@dataclass(frozen=True)
class Picture:
    """An image as `read_image` returns it: upright, in RGB and scaled."""

    name: str | None  # its path, if it came from a file
    pixels: NDArray[np.uint8]  # [H, W, 3]
    size: tuple[int, int] | None = None  # its width and height before it was scaled
    has_small_palette: bool = False  # whether it had few colours before it was scaled


def read_image(image: ImageLike, size: Size) -> Picture:
    """Read an image, turn it upright, put transparency on white, and scale it to `size`.

    `size` is a height and a width, or one number: a limit on the longer side, keeping the shape.
    """
    if isinstance(image, str | os.PathLike):
        name = os.fspath(image)
        with decoding(f"the image {name}"), opened(name) as file:
            return _picture(file, size, name)
    with decoding("the image"):
        return _picture(image if isinstance(image, Image.Image) else _from_array(image), size, None)


def upright_size(path: str | Path) -> tuple[int, int]:
    """The width and height of an image file, as `read_image` would turn it, from its header."""
    with decoding(f"the image {path}"), opened(path) as image:
        # Pillow gives a TIFF's size upright.
        return image.size if image.format == "TIFF" else _turned(image.size, _orientation(image))


def write_image(pixels: NDArray[np.uint8], path: Path, force: bool = False) -> None:
    """Write pixels [H, W, 3] in the format that the file's suffix names."""
    if path.suffix.lower() not in PILLOW_SUFFIXES:
        raise NmnError(f"{path} is not the name of an image", hint="end it in .png")
    files.refuse_to_overwrite(path, force)
    with files.replacing(path) as partial:
        Image.fromarray(pixels).save(partial, Image.registered_extensions()[path.suffix.lower()])


def _picture(image: Image.Image, size: Size, name: str | None) -> Picture:
    require_size(*image.size)
    whole = None
    if image.width * image.height > _LARGE:
        with handling_large_image():
            image, whole = _shrunk(image, size, may_draft=name is not None)
    image.load()
    with suppress(struct.error, TypeError):  # damaged EXIF data is no reason to refuse the pixels
        image = ImageOps.exif_transpose(image)
    whole = whole or image.size
    rgb = colors.as_rgb(image)
    scaled = rgb.resize(_scaled(whole, size), Image.Resampling.LANCZOS)
    return Picture(name, np.array(scaled), whole, rgb.getcolors(_SMALL_PALETTE) is not None)


def _shrunk(image: Image.Image, size: Size, may_draft: bool) -> tuple[Image.Image, tuple[int, int]]:
    """A large image at `size`, with its orientation and profile; and its upright size before.

    A draft is decoded at a fraction of the size, which changes `image`. JPEG has them.
    """
    width, height = image.size
    least = _scaled(image.size, size) if isinstance(size, int) else (max(size), max(size))
    draft = image.draft(None, (_MARGIN * least[0], _MARGIN * least[1])) if may_draft else None
    image.load()  # which also turns a TIFF, and finds EXIF data that follows a PNG's pixels
    orientation = _orientation(image)
    whole = _turned((width, height), orientation)
    wanted = _turned(_scaled(whole, size), orientation)
    across, down = (max(1, image.size[axis] // (_MARGIN * wanted[axis])) for axis in (0, 1))
    right, bottom = draft[1][2:] if draft else image.size  # in a draft, perhaps within a pixel
    box = 0, 0, right / across, bottom / down
    small = _reduced(image, across, down).resize(wanted, Image.Resampling.LANCZOS, box)
    small.info = {"icc_profile": image.info.get("icc_profile")}
    small.getexif()[ExifTags.Base.Orientation] = orientation
    return small, whole


def _reduced(image: Image.Image, across: int, down: int) -> Image.Image:
    """The mean of each block of pixels. It converts a strip at a time, to save memory."""
    white, rows = colors.white_level(image), down * math.ceil(_STRIP / (down * image.width))
    mode = "CMYK" if image.mode == "CMYK" else "RGB"
    small = Image.new(mode, (math.ceil(image.width / across), math.ceil(image.height / down)))
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        small.paste(colors.opaque(strip, white).reduce((across, down)), (0, top // down))
    return small


def _scaled(whole: tuple[int, int], size: Size) -> tuple[int, int]:
    """The width and height that `size` asks of an image of this width and height."""
    if not isinstance(size, int):
        return size[1], size[0]
    scale = min(1, size / max(whole))
    return max(1, round(whole[0] * scale)), max(1, round(whole[1] * scale))


def _orientation(image: Image.Image) -> int:
    with suppress(struct.error, TypeError):
        found = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # a PNG's own decodes it
        return found if isinstance(found, int) else 1
    return 1


def _turned(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation in _SIDEWAYS else size


def is_one_array(value: object) -> bool:
    """Whether `value` is an array with the dimensions of one image, and not of a batch."""
    return getattr(value, "ndim", None) in (2, 3)


def _from_array(image: object) -> Image.Image:
    """Convert an array or tensor of integers from 0 to 255, or of floats from 0 to 1.

    Its shape is [H, W], [H, W, 3 or 4] or [3 or 4, H, W].
    """
    if not hasattr(image, "__array__"):
        raise NmnError(f"an image is a path, a PIL image or an array, not {type(image).__name__}")
    if hasattr(image, "detach"):  # a tensor, perhaps of a type or on a device that NumPy lacks
        tensor = image.detach().cpu()
        image = tensor.float() if tensor.is_floating_point() else tensor
    array = np.asarray(image)
    if array.ndim == 3 and array.shape[2] not in (3, 4) and array.shape[0] in (3, 4):
        array = array.transpose(1, 2, 0)
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise NmnError(f"an image array has shape [H, W, 3], not {list(array.shape)}")
    require_size(*array.shape[1::-1])
    top = {"f": 1, "b": 1, "i": 255, "u": 255}.get(array.dtype.kind)
    if top is None or not (array.min() >= 0 and array.max() <= top):
        raise NmnError("an image array holds integers from 0 to 255, or floats from 0 to 1")
    if array.dtype != np.uint8:
        strips = np.array_split(array, math.ceil(array.size / _STRIP))
        array = np.concatenate([(rows * (255 / top)).round().astype(np.uint8) for rows in strips])
    return Image.fromarray(array)
