from functools import partial
from pathlib import Path
from random import Random

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from benchmarks import image_colors, image_files, printed_digits
from corefnmn.families.classifier.answer_warnings import about_image
from corefnmn.io.images import read_image
from corefnmn.text.digits import BACKGROUNDS, COLORS

NOT_THEIRS = "colors are not the data set's"
SLIGHT = ("gamma 0.85", *(f"{kind} {n}" for kind in ("contrast", "color") for n in (0.9, 1.1)))
UNSEEN = "16 colours, mediancut, as JPEG"  # it passes for JPEG's own damage


@pytest.fixture(scope="module")
def grids(root):
    return [Image.open(path).copy() for path in sorted(root.glob("examples/images/grid*.png"))]


def warnings(image, **options):
    return " ".join(about_image(read_image(image, (112, 112)), **options))


def typeset(ink, background="white", font=None, mode="L"):
    """The digits 0 to 9 and 0 to 5."""
    image = Image.new("RGB", (112, 112), BACKGROUNDS[background])
    draw, font = ImageDraw.Draw(image), font or ImageFont.load_default(24)
    draw.fontmode = mode
    for cell in range(16):
        left, top, right, bottom = font.getbbox(digit := str(cell % 10))
        corner = (
            28 * (cell % 4) + 14 - (left + right) // 2,
            28 * (cell // 4) + 14 - (top + bottom) // 2,
        )
        draw.text(corner, digit, ink, font)
    return image


@pytest.mark.parametrize("shift", [s for s in image_colors.SHIFTS if s not in (*SLIGHT, UNSEEN)])
def test_shifted_colours_get_a_warning(grids, shift):
    for grid in grids:
        assert NOT_THEIRS in warnings(image_colors.SHIFTS[shift](grid))


def test_the_model_gives_the_warning_unless_it_has_words_of_its_own(model, grids):
    (warning,) = model.run("Count(Find[red])", np.array(grids[0])[..., ::-1]).warnings
    assert NOT_THEIRS in warning
    assert warnings(typeset("orange"), has_own_words=True) == ""


@pytest.mark.parametrize("ink", ["orange", "magenta", COLORS["red"][::-1]])
def test_another_ink_on_a_known_background_gets_a_warning(ink):
    assert NOT_THEIRS in warnings(typeset(ink))


@pytest.mark.parametrize("kind", image_files.KINDS)
def test_ordinary_files_of_handwriting_and_of_print_get_none(grids, tmp_path, kind):
    printed, _ = printed_digits.grid(ImageFont.load_default, Random(0))
    for grid in (*grids[1:], printed, typeset(COLORS["blue"], "salmon")):
        image_files.KINDS[kind](grid, tmp_path / "grid")
        assert warnings(tmp_path / "grid") == ""


def test_few_colours_that_are_all_the_data_sets_get_none():
    for ink in COLORS.values():
        crisp = typeset(ink, "yellow", mode="1")
        assert warnings(crisp) == warnings(crisp.resize((392, 392), Image.Resampling.NEAREST)) == ""


def test_the_benchmark_tells_a_warning_from_silence(model, data, monkeypatch):
    def mirrored(image):
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)

    shifts = {"BGR": image_colors.SHIFTS["BGR"], "mirrored": mirrored}
    monkeypatch.setattr(image_colors, "SHIFTS", shifts)
    rows = image_colors.measure(model, image_colors.MnistDialog(data, "valid"), 3)
    assert rows == {"clean": (0, 0, 0), "BGR": (1, 1, 0), "mirrored": (1, 0, 1)}


@pytest.mark.parametrize("size", [14, 16, 20, 24, 28, 32])
def test_every_digit_of_pillows_font_is_read(model, size):
    images = [
        typeset(COLORS[color], background, ImageFont.load_default(size))
        for color, background in zip(COLORS, BACKGROUNDS, strict=True)
    ]
    truths = [
        [[str(cell % 10), color, background, "flat"] for cell in range(16)]
        for color, background in zip(COLORS, BACKGROUNDS, strict=True)
    ]
    right, warned = printed_digits.read_cells(model, images, truths)
    assert (right.all(), warned.any()) == (True, False)


@pytest.mark.parametrize("name", ["DejaVuSans", "DejaVuSansMono-Bold", "DejaVuSerif-Italic", None])
def test_printed_digits_are_read_outlined_and_off_centre(model, name):
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    face, rng = partial(ImageFont.truetype, path) if name else ImageFont.load_default, Random(0)
    images, truths = zip(*(printed_digits.grid(face, rng) for _ in range(8)), strict=True)
    right, warned = printed_digits.read_cells(model, images, truths)
    assert (right.all(2).mean() >= 0.98, warned.any()) == (True, False)
