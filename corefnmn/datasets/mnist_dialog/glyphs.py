"""Printed digits, in the fonts that come with Pillow and matplotlib, for `training.printed`."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from random import Random

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from corefnmn.datasets.augment import TYPEFACES
from corefnmn.text.digits import CELL_PIXELS

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_MATPLOTLIB_FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique"),
    *("DejaVuSansMono", "DejaVuSansMono-Bold", "DejaVuSerif", "DejaVuSerif-Bold"),
    *("STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic", "STIXGeneralBolIta"),
    *("cmr10", "cmss10", "cmtt10"),
)
# STIX also has sans-serif digits, among the mathematical symbols. Their 1 has no foot.
_SANS_SERIF_ZEROS = {"STIXGeneral": 0x1D7E2, "STIXGeneralBol": 0x1D7EC}
_PILLOW_SHARE, _BITMAP_SHARE = 0.25, 0.03


@cache
def glyphs(device: torch.device) -> Tensor:
    """[TYPEFACES * 10, 28, 28] uint8: 0 to 9, in a fixed draw of fonts, sizes and weights."""
    rng, faces = Random(0), _matplotlib_faces()
    drawn = []
    for _ in range(TYPEFACES):
        size, kind = rng.triangular(10, 36, 23), rng.random()
        if kind < _BITMAP_SHARE:
            font, zoom = ImageFont.load_default_imagefont(), rng.randint(1, 3)
            drawn += [_glyph(digit, font, 0, zoom, rng) for digit in "0123456789"]
            continue
        load, zero = (
            (ImageFont.load_default, ord("0")) if kind < _PILLOW_SHARE else rng.choice(faces)
        )
        scaled, bold = load(round(size)), max(0, rng.uniform(-0.04, 0.03)) * size
        drawn += [_glyph(chr(zero + digit), scaled, bold, 1, rng) for digit in range(10)]
    return torch.from_numpy(np.stack(drawn)).to(device)


def _matplotlib_faces() -> list[tuple[Callable[[int], Font], int]]:
    """How to load each face at a size, and the code point of its zero."""
    import matplotlib

    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    zeros = [(name, ord("0")) for name in _MATPLOTLIB_FONTS] + [*_SANS_SERIF_ZEROS.items()] * 2
    return [(partial(ImageFont.truetype, folder / f"{name}.ttf"), zero) for name, zero in zeros]


def _glyph(digit: str, font: Font, bold: float, zoom: int, rng: Random) -> np.ndarray:
    """A cell with the digit near its centre, and whole if it fits."""
    page = Image.new("L", (2 * CELL_PIXELS, 2 * CELL_PIXELS))
    ImageDraw.Draw(page).text((4, 4), digit, 255, font, stroke_width=bold)
    ink = page.crop(page.getbbox())
    ink = ink.resize((zoom * ink.width, zoom * ink.height), Image.Resampling.NEAREST)
    left, top = ((CELL_PIXELS - side) / 2 for side in ink.size)
    cell = Image.new("L", (CELL_PIXELS, CELL_PIXELS))
    corner = [round(gap + rng.triangular(-1, 1) * min(gap, 6)) for gap in (left, top)]
    cell.paste(ink, (corner[0], corner[1]))
    return np.asarray(cell)
