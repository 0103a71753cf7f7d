"""Which files are images: finds them in folders, opens them, and names the unreadable."""

import logging
import os
import struct
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from corefnmn.io import files
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError, first_few, printable

MAX_PIXELS = 16_384 * 12_288  # a phone's "200 megapixels"
PILLOW_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".gif"),
    *(".tif", ".tiff", ".ppm", ".avif"),
)
SUFFIXES = (*PILLOW_SUFFIXES, ".heic", ".heif", ".hif")
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")  # none runs another program
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_RAW = "camera RAW"
# The formats that are not read, by their suffixes
OTHER_FORMATS = {
    suffix: name
    for name, suffixes in {
        _RAW: ".dng .raw .arw .cr2 .cr3 .crw .nef .nrw .orf .pef .raf .rw2 .srw .3fr .x3f",
        "JPEG XL": ".jxl",
        "JPEG 2000": ".jp2 .j2k .jpf .jpx",
        "JPEG XR": ".jxr .wdp",
        "SVG": ".svg .svgz",
        "EPS": ".eps",
        "PDF": ".pdf",
        "Photoshop": ".psd",
        "GIMP": ".xcf",
        "DICOM": ".dcm",
        "OpenEXR": ".exr",
        "Radiance": ".hdr",
        "Targa": ".tga",
        "PCX": ".pcx",
        "QOI": ".qoi",
        "icon": ".ico .icns",
    }.items()
    for suffix in suffixes.split()
}
_EXPORT = "export it as JPEG or PNG"
# How the decoders report a damaged file
_DECODER_ERRORS = (SyntaxError, ValueError, EOFError, RuntimeError, struct.error)

_log = logging.getLogger(__name__)
_large_image_lock = threading.Lock()


def image_files(paths: Iterable[str]) -> list[str]:
    """The paths, with each folder replaced by the images in it, sorted by name.

    A warning names any other file in a folder that looks like an image.
    """
    found = [file for path in paths for file in (_inside(path) if os.path.isdir(path) else [path])]
    note_inputs(*found)
    return found


def _inside(folder: str) -> list[str]:
    with files.os_errors("read", folder), os.scandir(folder) as entries:
        paths = sorted(e.path for e in entries if e.name[0] != "." and not os.path.isdir(e))
    converted = {os.path.splitext(p)[0] for p in paths if p.lower().endswith(PILLOW_SUFFIXES)}
    found, skipped = [], dict[str, list[str]]()
    for path in paths:
        stem, suffix = os.path.splitext(path)
        suffix = suffix.lower()
        if suffix in PILLOW_SUFFIXES or (suffix in SUFFIXES and stem not in converted):
            found.append(path)
        elif reason := _why_skipped(path, suffix):
            skipped.setdefault(reason, []).append(os.path.basename(path))
    for reason, names in skipped.items():
        _log.warning("%s", printable(f"in {folder}, skipped {first_few(names)}: {reason}"))
    if not found:
        raise NmnError(
            f"the folder {folder} has no images", hint=f"their names end in {' '.join(SUFFIXES)}"
        )
    return found


def _why_skipped(path: str, suffix: str) -> str | None:
    """For a file that its folder does not stand for. None if it does not look like an image."""
    if suffix in SUFFIXES:
        return "HEIC, beside an image of the same name in another format"
    if suffix in OTHER_FORMATS:
        return f"the format {OTHER_FORMATS[suffix]} is not read; {_EXPORT}"
    if os.path.isfile(path) and _starts_like_an_image(path):
        return f"an image's name must end in one of {' '.join(SUFFIXES)}"
    return None


def _starts_like_an_image(path: str) -> bool:
    try:
        with decoding(path), open(path, "rb") as file:
            return _is_heif(file) or bool(_open_with_pillow(file))
    except NmnError:
        return False


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    """An image file with its header read, whatever its name. Use it within `decoding`."""
    other = OTHER_FORMATS.get(Path(path).suffix.lower())
    with open(path, "rb") as file:
        try:
            image = _open_heif(file, path) if _is_heif(file) else _open_with_pillow(file)
        except UnidentifiedImageError:
            if other is None:
                raise
            image = None
        # Most RAW files are TIFF files too, whose first image is only a thumbnail.
        if image is None or (other == _RAW and image.format == "TIFF"):
            message = f"cannot read the image {path}: the format {other} is not read"
            raise NmnError(message, hint=_EXPORT)
        with image:
            yield image


def _is_heif(file: BufferedReader) -> bool:
    """HEIC and AVIF share a container, whose first box lists the brands that it conforms to."""
    head = file.peek(64)[:64]
    brands = head[8 : int.from_bytes(head[:4])]
    return head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS and b"avi" not in brands


def _open_heif(file: BufferedReader, path: str | Path) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise NmnError(
            f"cannot read the image {path}: it is HEIC, which needs the package pillow-heif",
            hint=f"for HEIC, run: pip install 'corefnmn[heic]', or {_EXPORT}",
        ) from None
    try:
        return HeifImageFile(file)  # type: ignore[no-untyped-call]
    except SyntaxError:
        message = f"cannot read the image {path}: it is HEIC, but is incomplete or damaged"
        raise NmnError(message, hint=f"copy it again, or {_EXPORT}") from None


def _open_with_pillow(file: BufferedReader) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError:
        with handling_large_image():
            return Image.open(file, formats=_FORMATS)


@contextmanager
def handling_large_image() -> Iterator[None]:
    """Put our limit in the place of Pillow's, which is lower. One thread at a time may do so."""
    with _large_image_lock:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


@contextmanager
def decoding(label: str) -> Iterator[None]:
    """Turn the decoders' errors in the block into ones that name the image."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's notes on size and odd metadata
            yield
    except Image.DecompressionBombError:
        message = f"{label} is over the limit of {MAX_PIXELS:,} pixels"
        raise NmnError(message, hint="scale it down") from None
    except UnidentifiedImageError:
        hint = f"the formats are {', '.join(_FORMATS)}, HEIC"
        raise NmnError(
            f"cannot read {label}: it is damaged or is not an image", hint=hint
        ) from None
    except OSError as error:
        raise files.cannot("read", label, error) from None
    except MemoryError:
        message = f"cannot read {label}: there is not enough memory"
        raise NmnError(message, hint="scale it down, or save it as a JPEG") from None
    except _DECODER_ERRORS as error:
        raise NmnError(f"cannot read {label}: {str(error).strip()}") from None


def require_size(width: int, height: int) -> None:
    """Refuse an image with no pixels or too many. Use it within `decoding`."""
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if not width * height:
        raise ValueError("it has no pixels")
