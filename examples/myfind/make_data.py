"""Makes a small data set of printed digits, with two words that the digits model lacks.

python examples/myfind/make_data.py data/mine
"""

import argparse
import json
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFont

INKS = {
    "red": "#ba1d12",
    "blue": "#3159bf",
    "green": "#3e8c21",
    "violet": "#823a9c",
    "brown": "#773913",
}
GROUNDS = {
    "cyan": "#47fffd",
    "yellow": "#fcfb64",
    "white": "#ffffff",
    "silver": "#cccccc",
    "salmon": "#ffad94",
}
STYLES = ["flat", "stroke"]
WORDS = [*"0123456789", "even", "odd", *INKS, *GROUNDS, *STYLES]


def grid(rng: Random) -> tuple[Image.Image, list[set[str]]]:
    """An image, and the words that hold for each cell."""
    image, cells = Image.new("RGB", (112, 112)), []
    for index in range(16):
        digit, ink, ground, style = (
            rng.choice([*c]) for c in ("0123456789", INKS, GROUNDS, STYLES)
        )
        cell = Image.new("RGB", (28, 28), GROUNDS[ground])
        font, bold = ImageFont.load_default(rng.randint(20, 25)), rng.uniform(0, 0.8)
        for color, width in [("black", bold + 1)] * (style == "stroke") + [(INKS[ink], bold)]:
            ImageDraw.Draw(cell).text((14, 14), digit, color, font, "mm", stroke_width=width)
        angle = rng.uniform(-15, 15)
        cell = cell.rotate(angle, Image.Resampling.BILINEAR, fillcolor=GROUNDS[ground])
        image.paste(cell, (28 * (index % 4), 28 * (index // 4)))
        cells.append({digit, ("even", "odd")[int(digit) % 2], ink, ground, style})
    return image, cells


def counting(word: str, cells: list[set[str]]) -> dict[str, object]:
    found = [int(word in cell) for cell in cells]
    rows = [found[start : start + 4] for start in range(0, 16, 4)]
    return {
        "program": f"Count(Find[{word}])",
        "answer": sum(found),
        "maps": {f"Find[{word}]": rows},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to write to")
    out, rng = parser.parse_args().out, Random(0)
    if any(out.glob("*")):
        parser.exit(1, f"{out} is not empty\n")
    out.mkdir(parents=True, exist_ok=True)
    with (out / "mine.jsonl").open("w", encoding="utf-8") as file:
        for index in range(300):
            image, cells = grid(rng)
            image.save(out / f"{index}.png")
            rounds = [counting(word, cells) for word in WORDS]
            split = "train" if index < 250 else "valid"
            print(
                json.dumps({"image": f"{index}.png", "split": split, "rounds": rounds}), file=file
            )
    print(out / "mine.jsonl")
