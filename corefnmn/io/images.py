"""Reads images from files, PIL images and arrays as RGB pixels, and writes them."""

import os
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from corefnmn.io import files
from corefnmn.io.colors import as_rgb
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError

ImageLike = str | os.PathLike[str] | Image.Image | NDArray[Any]
MAX_PIXELS = 50_000_000
SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".webp",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".ppm",
    ".avif",
)
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")  # none runs another program
_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap the sides
# How Pillow's decoders report a damaged file
_DECODER_ERRORS = (SyntaxError, ValueError, EOFError, RuntimeError, struct.error)


@dataclass(frozen=True)
class Picture:
    """An image as `read_image` returns it: upright, in RGB and scaled."""

    name: str | None  # its path, if it came from a file
    pixels: NDArray[np.uint8]  # [H, W, 3]
    size: tuple[int, int] | None = None  # its width and height before it was scaled


def image_files(paths: Iterable[str]) -> list[str]:
    """The paths, with each folder replaced by the images in it, sorted by name."""
    found = []
    for path in paths:
        if not os.path.isdir(path):
            found.append(path)
            continue
        with files.os_errors("read", path):
            names = sorted(os.listdir(path))
        inside = [
            os.path.join(path, n) for n in names if n.lower().endswith(SUFFIXES) and n[0] != "."
        ]
        inside = [name for name in inside if not os.path.isdir(name)]
        if not inside:
            raise NmnError(
                f"the folder {path} has no images", hint=f"their names end in {' '.join(SUFFIXES)}"
            )
        found += inside
    note_inputs(*found)
    return found


def read_image(image: ImageLike, size: tuple[int, int] | int) -> Picture:
    """Read an image, turn it upright, put transparency on white, and scale it to `size`.

    `size` is a height and a width, or one number: a limit on the longer side, keeping the shape.
    """
    name = os.fspath(image) if isinstance(image, str | os.PathLike) else None
    label = "the image" if name is None else f"the image {name}"
    with _decoding(label):
        if name is not None:
            with Image.open(Path(name), formats=_FORMATS) as opened:
                rgb = _upright_rgb(opened, label)
        else:
            rgb = _upright_rgb(
                image if isinstance(image, Image.Image) else _from_array(image), label
            )
    if isinstance(size, int):
        scale = min(1, size / max(rgb.size))
        size = max(1, round(rgb.height * scale)), max(1, round(rgb.width * scale))
    return Picture(name, np.array(rgb.resize(size[::-1], Image.Resampling.LANCZOS)), rgb.size)


def upright_size(path: str | Path) -> tuple[int, int]:
    """The width and height of an image file, as `read_image` would turn it, from its header."""
    with _decoding(f"the image {path}"), Image.open(Path(path), formats=_FORMATS) as opened:
        orientation = None
        with suppress(struct.error, TypeError):
            orientation = Image.Image.getexif(opened).get(ExifTags.Base.Orientation)
        return opened.size[::-1] if orientation in _SIDEWAYS else opened.size


@contextmanager
def _decoding(label: str) -> Iterator[None]:
    """Turn Pillow's errors in the block into ones that name the image."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's notes on size and odd metadata
            yield
    except Image.DecompressionBombError:
        raise _too_large(label) from None
    except UnidentifiedImageError:
        hint = f"the formats are {', '.join(_FORMATS)}"
        raise NmnError(
            f"cannot read {label}: it is damaged or is not an image", hint=hint
        ) from None
    except OSError as error:
        raise files.cannot("read", label, error) from None
    except _DECODER_ERRORS as error:
        raise NmnError(f"cannot read {label}: {error}") from None


def write_image(pixels: NDArray[np.uint8], path: Path, force: bool = False) -> None:
    """Write pixels [H, W, 3] in the format that the file's suffix names."""
    if path.suffix.lower() not in SUFFIXES:
        raise NmnError(f"{path} is not the name of an image", hint="end it in .png")
    files.refuse_to_overwrite(path, force)
    with files.replacing(path) as partial:
        Image.fromarray(pixels).save(partial, Image.registered_extensions()[path.suffix.lower()])


def _too_large(label: str) -> NmnError:
    return NmnError(f"{label} is over the limit of {MAX_PIXELS:,} pixels")


def _upright_rgb(image: Image.Image, label: str) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(label)
    if not image.width * image.height:
        raise NmnError(f"{label} has no pixels")
    image.load()
    with suppress(struct.error, TypeError):  # damaged EXIF data is no reason to refuse the pixels
        image = ImageOps.exif_transpose(image)
    return as_rgb(image)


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
    top = {"f": 1, "b": 1, "i": 255, "u": 255}.get(array.dtype.kind)
    if top is None or not (array.min() >= 0 and array.max() <= top):
        raise NmnError("an image array holds integers from 0 to 255, or floats from 0 to 1")
    return Image.fromarray((array * (255 / top)).round().astype(np.uint8))
