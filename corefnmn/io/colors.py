"""Converts an image in any of Pillow's modes to plain sRGB."""

import io
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_WEB_STEP = 51  # between the levels of the web palette, which Pillow dithers to by default
_MOST_DITHERED_PIXELS = 10**6  # a larger image is smoothed enough by being scaled down


def as_rgb(image: Image.Image) -> Image.Image:
    """Convert to 8-bit sRGB, applying any colour profile. Transparent pixels become white."""
    is_palette, profile = image.mode == "P", image.info.get("icc_profile")
    if image.mode[0] in "IF":  # deep grey, which convert() would clip
        grey = np.nan_to_num(np.asarray(image, float)).clip(0, 65535)
        white = next(level for level in (1, 255, 65535) if grey.max() <= level)
        image = Image.fromarray((grey * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image if image.mode == "CMYK" else image.convert("RGB")
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, image.mode)):
        return transform.apply(image)
    image = image.convert("RGB") if image.mode == "CMYK" else image
    return _undithered(image) if is_palette else image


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
