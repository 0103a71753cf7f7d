"""Makes a small data set of printed digits, with two words that the digits model lacks.

python examples/myfind/make_data.py data/mine
"""

import argparse
import json
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFont

INKS = {"red": "#ba1d12", "blue": "#3159bf", "green": "#3e8c21", "violet": "#823a9c"}
GROUNDS = {"cyan": "#47fffd", "yellow": "#fcfb64", "white": "#ffffff", "salmon": "#ffad94"}
WORDS = [*"0123456789", "even", "odd", *INKS, *GROUNDS]


def grid(rng: Random) -> tuple[Image.Image, list[set[str]]]:
    """An image, and the words that hold for each cell."""
    image, cells = Image.new("RGB", (112, 112)), []
    for index in range(16):
        digit, ink, ground = rng.randrange(10), rng.choice([*INKS]), rng.choice([*GROUNDS])
        cell = Image.new("RGB", (28, 28), GROUNDS[ground])
        font = ImageFont.load_default(rng.randint(20, 25))
        ImageDraw.Draw(cell).text((14, 14), str(digit), INKS[ink], font, "mm", stroke_width=0.5)
        cell = cell.rotate(rng.uniform(-15, 15), Image.Resampling.BILINEAR, fillcolor=GROUNDS[ground])
        image.paste(cell, (28 * (index % 4), 28 * (index // 4)))
        cells.append({str(digit), ("even", "odd")[digit % 2], ink, ground})
    return image, cells


def counting(word: str, cells: list[set[str]]) -> dict[str, object]:
    found = [int(word in cell) for cell in cells]
    rows = [found[start : start + 4] for start in range(0, 16, 4)]
    return {"program": f"Count(Find[{word}])", "answer": sum(found), "maps": {f"Find[{word}]": rows}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to write to")
    out, rng = parser.parse_args().out, Random(0)
    out.mkdir(parents=True, exist_ok=True)
    with (out / "mine.jsonl").open("w", encoding="utf-8") as file:
        for index in range(300):
            image, cells = grid(rng)
            image.save(out / f"{index}.png")
            rounds = [counting(word, cells) for word in WORDS]
            split = "train" if index < 250 else "valid"
            print(json.dumps({"image": f"{index}.png", "split": split, "rounds": rounds}), file=file)
    print(out / "mine.jsonl")
