"""Converts an image in any of Pillow's modes to plain sRGB."""

import io
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_WEB_STEP = 51  # between the levels of the web palette, which Pillow dithers to by default
_MOST_DITHERED_PIXELS = 10**6  # a larger image is smoothed enough by being scaled down
_ROWS = 128  # of a deep image, which are searched at a time


def as_rgb(image: Image.Image) -> Image.Image:
    """Convert to 8-bit sRGB, applying any colour profile. Transparent pixels become white."""
    is_palette, profile = image.mode == "P", image.info.get("icc_profile")
    image = opaque(image, white_level(image))
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, image.mode)):
        return transform.apply(image)
    image = image.convert("RGB") if image.mode == "CMYK" else image
    return _undithered(image) if is_palette else image


def white_level(image: Image.Image) -> int:
    """The level that stands for white. Deep grey may run to 1, to 255 or to 65,535."""
    if image.mode[0] not in "IF":
        return 255
    strips = (
        image.crop((0, top, image.width, min(top + _ROWS, image.height)))
        for top in range(0, image.height, _ROWS)
    )
    highest = max(_levels(strip).max() for strip in strips)
    return next(level for level in (1, 255, 65535) if highest <= level)


def opaque(image: Image.Image, white: int) -> Image.Image:
    """An image, or a part of one, in 8-bit RGB or CMYK. `white` is the whole's `white_level`."""
    if image.mode[0] in "IF":  # deep grey, which convert() would clip
        image = Image.fromarray((_levels(image) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("RGB", "CMYK") else image.convert("RGB")


def _levels(deep: Image.Image) -> NDArray[np.float64]:
    levels: NDArray[np.float64] = np.nan_to_num(np.asarray(deep, float))
    return levels.clip(0, 65535)


@lru_cache(maxsize=8)
def _to_srgb(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """The transform from an embedded ICC profile to sRGB, or None if the profile is damaged."""
    from PIL import ImageCms

    try:
        source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(ImageCms.ImageCmsProfile(source), target, mode, "RGB")
    except (ImageCms.PyCMSError, OSError):
        return None


def _undithered(image: Image.Image) -> Image.Image:
    """Smooth away dithering to the web palette. Other images are returned as they are.

    Each pixel becomes the mean of its neighbours within one level of it, so edges stay sharp.
    """
    width, height = image.size
    if width * height > _MOST_DITHERED_PIXELS or (np.asarray(image) % _WEB_STEP).any():
        return image
    pixels = np.asarray(image, np.int16)
    padded = np.pad(pixels, ((1, 1), (1, 1), (0, 0)), "edge")
    total, count = np.zeros_like(pixels), np.zeros_like(pixels[..., :1])
    for y, x in product(range(3), repeat=2):
        other = padded[y : y + height, x : x + width]
        is_near = np.abs(other - pixels).max(-1, keepdims=True) <= _WEB_STEP
        total += other * is_near
        count += is_near
    return Image.fromarray((total / count).round().astype(np.uint8))
