"""Makes a small data set of printed digits, with two words that the digits model lacks.

python examples/myfind/make_data.py data/mine
"""

import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from examples.tutorial.make_data import BACKGROUNDS, COLORS, STYLES, Cell, Round, main

WORDS = [*"0123456789", "even", "odd", *COLORS, *BACKGROUNDS, *STYLES]


def words_of(cell: Cell) -> set[str]:
    parity = "odd" if cell.number % 2 else "even"
    return {str(cell.number), parity, cell.color, cell.background, cell.style}


def counts_of_each_word(cells: list[Cell]) -> Iterator[Round]:
    for word in WORDS:
        found = [int(word in words_of(cell)) for cell in cells]
        rows = [found[start : start + 4] for start in range(0, 16, 4)]
        find = f"Find[{word}]"
        yield {"program": f"Count({find})", "answer": sum(found), "maps": {find: rows}}


if __name__ == "__main__":
    main(counts_of_each_word, "mine.jsonl")
