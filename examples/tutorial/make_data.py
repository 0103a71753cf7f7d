"""Makes the tutorial's data set: 300 grids of printed digits, with programs and their answers.

    python examples/tutorial/make_data.py data/even

To teach another module, change `rounds_about`.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFont

COLORS = {
    "red": "#ba1d12",
    "blue": "#3159bf",
    "green": "#3e8c21",
    "violet": "#823a9c",
    "brown": "#773913",
}
BACKGROUNDS = {
    "cyan": "#47fffd",
    "yellow": "#fcfb64",
    "white": "#ffffff",
    "silver": "#cccccc",
    "salmon": "#ffad94",
}
STYLES = ["flat", "stroke"]
Round = dict[str, object]


@dataclass(frozen=True)
class Cell:
    number: int
    color: str
    background: str
    style: str


def rounds_about(cells: list[Cell]) -> Iterator[Round]:  # 16 cells, row by row
    for color in COLORS:
        count = sum(cell.color == color and cell.number % 2 == 0 for cell in cells)
        yield {"program": f"Count(Even(Find[{color}]))", "answer": count}


def random_grid(rng: Random) -> tuple[Image.Image, list[Cell]]:
    image, cells = Image.new("RGB", (112, 112)), []
    for index in range(16):
        digit, color, background, style = (
            rng.choice([*values]) for values in ("0123456789", COLORS, BACKGROUNDS, STYLES)
        )
        tile = Image.new("RGB", (28, 28), BACKGROUNDS[background])
        font, bold = ImageFont.load_default(rng.randint(20, 25)), rng.uniform(0, 0.8)
        draw = ImageDraw.Draw(tile)
        if style == "stroke":
            draw.text((14, 14), digit, "black", font, "mm", stroke_width=bold + 1)
        draw.text((14, 14), digit, COLORS[color], font, "mm", stroke_width=bold)
        angle = rng.uniform(-15, 15)
        tile = tile.rotate(angle, Image.Resampling.BILINEAR, fillcolor=BACKGROUNDS[background])
        image.paste(tile, (28 * (index % 4), 28 * (index // 4)))
        cells.append(Cell(int(digit), color, background, style))
    return image, cells


def main(rounds: Callable[[list[Cell]], Iterator[Round]], name: str = "dialogs.jsonl") -> None:
    """Write the images and a file of their `rounds` to the folder on the command line."""
    parser = argparse.ArgumentParser(description="Makes a data set of printed digits.")
    parser.add_argument("out", type=Path, help="the folder to write to")
    out, rng = parser.parse_args().out, Random(0)
    if any(out.glob("*")):
        parser.exit(1, f"{out} is not empty\n")
    out.mkdir(parents=True, exist_ok=True)
    with (out / name).open("w", encoding="utf-8") as file:
        for index in range(300):
            image, cells = random_grid(rng)
            image.save(out / f"{index}.png")
            split = "train" if index < 250 else "valid"
            line = {"image": f"{index}.png", "split": split, "rounds": list(rounds(cells))}
            print(json.dumps(line), file=file)
    print(out / name)


if __name__ == "__main__":
    main(rounds_about)
