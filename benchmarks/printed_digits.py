"""How well does a model read printed digits, drawn as a user would draw them with Pillow?

python -m benchmarks.printed_digits [FONT.ttf ...] [--model digits] [--images 40]

Pillow's own font comes first, and then each family of the given files.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

import corefnmn
from corefnmn.datasets.mnist_dialog.glyphs import Font
from corefnmn.text.digits import ATTRIBUTES, BACKGROUNDS, CELL_PIXELS, CELLS, COLORS, SIDE, WORDS

Face = Callable[[int], Font]  # from a size in pixels
_FIND_ALL = "\n".join(f"Exist(Find[{word}])" for word in WORDS)


def grid(
    face: Face, rng: Random, sizes: tuple[int, int] = (14, 30)
) -> tuple[Image.Image, list[list[str]]]:
    """A grid, and each cell's number, color, background and style. A digit may be 2 pixels off."""
    cells = [[rng.choice(words) for words in ATTRIBUTES.values()] for _ in range(CELLS)]
    image, font = Image.new("RGB", (SIDE * CELL_PIXELS,) * 2), face(rng.randint(*sizes))
    for index, (digit, color, background, style) in enumerate(cells):
        cell = Image.new("RGB", (CELL_PIXELS, CELL_PIXELS), BACKGROUNDS[background])
        centre = CELL_PIXELS / 2 + rng.randint(-2, 2), CELL_PIXELS / 2 + rng.randint(-2, 2)
        outline = int(style == "stroke")
        ImageDraw.Draw(cell).text(
            centre, digit, COLORS[color], font, "mm", stroke_width=outline, stroke_fill="black"
        )
        image.paste(cell, (CELL_PIXELS * (index % SIDE), CELL_PIXELS * (index // SIDE)))
    return image, cells


def read_cells(
    model: corefnmn.Model, images: Sequence[Image.Image], truths: Sequence[Sequence[Sequence[str]]]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether Find is right on each attribute [images, 16, 4], and whether each image warns."""
    results = list(model.run_many(_FIND_ALL, images))
    found = np.array([[r.steps[0].membership for r in result.rounds] for result in results]) > 0.5
    true = np.array([[[word in cell for cell in cells] for word in WORDS] for cells in truths])
    ends = np.cumsum([len(words) for words in ATTRIBUTES.values()])[:-1]
    right = [part.all(1) for part in np.split(found.reshape(true.shape) == true, ends, axis=1)]
    return np.stack(right, -1), np.array([bool(result.warnings) for result in results])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("fonts", nargs="*")
    parser.add_argument("--model", default="digits")
    parser.add_argument("--images", type=int, default=40, help="for each family")
    options = parser.parse_args(arguments)
    model, rng = corefnmn.load(options.model), Random(0)
    families: dict[str, list[Face]] = {"Pillow's own": [ImageFont.load_default]}
    for path in options.fonts:
        family = str(ImageFont.truetype(path).getname()[0])
        families.setdefault(family, []).append(partial(ImageFont.truetype, path))
    print(f"{'':<24}{''.join(f'{name:>12}' for name in (*ATTRIBUTES, 'warned'))}")
    for family, faces in families.items():
        images, truths = zip(
            *(grid(rng.choice(faces), rng) for _ in range(options.images)), strict=True
        )
        right, warned = read_cells(model, images, truths)
        shares = *right.mean((0, 1)), warned.mean()
        print(f"{family:<24}{''.join(f'{share:12.1%}' for share in shares)}")


if __name__ == "__main__":
    main()
