"""The SVG picture of a program's graph."""

from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest

import nmn_lang

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["05_dialog.nmn", "06_references.nmn"])
def test_nodes_lie_apart_inside_the_picture_and_edges_point_down(name):
    svg = ElementTree.fromstring(nmn_lang.parse((EXAMPLES / name).read_text())._repr_svg_())
    boxes = [
        [float(rect.get(key)) for key in ("x", "y", "width", "height")]
        for rect in svg.findall("{*}rect[@rx]")
    ]
    assert len(boxes) > 10
    for x, y, width, height in boxes:
        assert 0 < x < float(svg.get("width")) - width
        assert 0 < y < float(svg.get("height")) - height
    for (x0, y0, width0, height0), (x1, y1, width1, height1) in combinations(boxes, 2):
        assert x0 + width0 < x1 or x1 + width1 < x0 or y0 + height0 < y1 or y1 + height1 < y0
    for edge in svg.findall("{*}path"):
        numbers = edge.get("d").split()
        assert float(numbers[1]) < float(numbers[-1])
