"""The symbolic evaluation of typed programs, on a scene small enough to check by eye."""

import pytest

from corefnmn.datasets.mnist_dialog.truth import Scene, Truth
from corefnmn.text.digits import ATTRIBUTES
from nmn_lang import parse

GRID = """
    4:red   1:blue  4:green 7:red
    2:blue  2:blue  9:brown 0:red
    5:green 4:brown 3:blue  8:violet
    6:brown 1:red   3:green 7:blue
"""


def answers(source):
    cells = [cell.split(":") for cell in GRID.split()]
    truth = Truth(Scene([(int(n), ATTRIBUTES["color"].index(c), 0, 0) for n, c in cells]))
    return [truth.run(statement) for statement in parse(source).statements]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Count(Scene); Count(Filter[red](Find[4]))", ["sixteen", "one"]),
        ("Count(Same[color](Find[9])); Count(Same[color](Find[4]))", ["two", "seven"]),
        ("Count(Most[top](Find[4])); Count(Most[large](Find[4]))", ["two", "three"]),
        ("Describe[color](Most[right](Most[top](Find[4])))", ["green"]),
        ("Describe[number](Most[left](Most[bottom](Scene)))", ["6"]),
        ("Count(Most[left](Find[8] & Find[red]))", ["zero"]),
        (
            "let n = Count(Find[4]); n > 2 & ~Exist(Find[9]); n; n < 100",
            [None, "no", "three", "yes"],
        ),
        ("3; 17; (1 < 2) == Exist(Find[0])", ["three", "17", "yes"]),
        ("Describe[color](Find[9]) == Describe[color](Find[6])", ["yes"]),
        ("Describe[color](Find[4]) == Describe[color](Find[6])", [None]),
        ("Count(Find[4]) > Count(Find[red]); 2 > 1; Count(Refer[them])", ["no", "yes", "six"]),
    ],
)
def test_typed_programs(source, expected):
    assert answers(source) == expected
