"""Maps over regions, in JSON, the terminal, the page and the figure. The results are made up."""

import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from rich.console import Console

from corefnmn.core.results import Candidate, Result, Round, Step
from corefnmn.views import figure, page, terminal

# In an image of 2000 by 1000. The shirt is inside the person, and the dog runs over the edge.
BOXES = {
    "shirt": (300, 300, 600, 600.26),
    "person": (100, 100, 900, 900),
    "dog": (1400, 500, 2100, 900),
}
SPOTS = {"shirt": (0.22, 0.45), "person": (0.38, 0.75), "dog": (0.85, 0.7), "none": (0.58, 0.3)}
GREEN = (0, 250, 0)
MARKUP = '"><script>x</script>\x1b'


def photo(values, boxes=BOXES, shape=(100, 200)):
    """A Find with these values, and a question that refers to it, about a plain green image."""
    values = np.array(values, np.float32)
    pool = (Candidate(1, 0, "a thing with a long name " * 3, 0, "find"),)
    words = (("what", 0.0), ("color", 0.0))
    find = Step(0, "Find", "thing", (), values, values, None, pool)
    refer = Step(1, "Refer", "it", (), values, values, np.ones(1, np.float32), pool, words)
    describe = Step(2, "Describe", "color", (1,), None, None, None, pool, words)
    asked = Round("round", 2, "Describe[color](Refer[it])", (refer, describe), "c0", 0.5)
    answers, chances = [f"c{i}" for i in range(400)], np.full(400, 1 / 400, np.float32)
    asked = replace(asked, question="what color", _answers=answers, _chances=chances)
    return Result(
        *("x.jpg", "photo", [], None, [Round("peek", None, "Find[thing]", (find,)), asked]),
        pixels=np.full((*shape, 3), GREEN, np.uint8),
        regions=np.array([*boxes.values()], np.float32).reshape(-1, 4),
        region_names=tuple(boxes),
        size=(2000, 1000),
    )


def light(pixels):
    """How much of the green shows at each spot."""
    height, width = pixels.shape[:2]
    return {k: pixels[int(y * height), int(x * width), 1] / 250 for k, (x, y) in SPOTS.items()}


def assert_lit(pixels):
    """For values of 0.1, 1 and 0.5. A dim box does not darken the bright one around it."""
    expected = {"shirt": 1, "person": 1, "dog": 0.69, "none": 0.39}
    assert light(pixels) == pytest.approx(expected, abs=0.03)


@pytest.fixture
def printed(monkeypatch):
    def show(result):
        file = io.TextIOWrapper(io.BytesIO(), "ascii")
        console = Console(file=file, width=80, soft_wrap=True, color_system=None)
        monkeypatch.setattr(terminal, "_console", lambda: console)
        terminal.show(result)
        file.seek(0)
        return file.read()

    return show


def test_json_has_regions_only_where_a_model_has_them():
    result = photo([0.1, 1, 0.5])
    data = json.loads(json.dumps(result.to_json()))
    assert (data["regions"][0], data["region_names"]) == ([300, 300, 600, 600.3], [*BOXES])
    assert data["rounds"][0]["steps"][0]["attention"] == [0.1, 1, 0.5]
    assert photo([], {}).to_json()["regions"] == []
    assert not {"regions", "region_names"} & set(replace(result, regions=None).to_json())


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (
            photo([0.6, 0.9, 0.5]),
            "2 of 3 regions\n      person 0.90 [100,100,900,900]   shirt 0.60 [300,300,600,600]\n",
        ),
        (photo([0.1, 0.2, 0.4]), "#0 Find[thing]: no region over 0.5 (best: dog 0.40)\n"),
        (photo([], {}), "#0 Find[thing]: the image has no regions\n"),
        (photo([1] * 16, {f"{i}{'x' * 99}": BOXES["dog"] for i in range(16)}), "and 12 more\n"),
        (replace(photo([0, 1, 0]), region_names=None, size=None), "region 1 1.00 [100,"),
        (photo([1], {MARKUP: BOXES["dog"]}), "</script>\\x1b 1.00"),
    ],
)
def test_the_terminal_names_a_maps_regions(printed, result, expected):
    text = printed(result)
    assert expected in text
    assert "#1 refers 1.00 to #0 of round 1" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.slow
def test_the_page_lights_boxes_and_names_the_smallest_under_the_pointer():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.set_viewport_size({"width": 400, "height": 1600})
        tab.set_content(page.document([photo([0.1, 1, 0.5])]))
        assert tab.evaluate("document.documentElement.scrollWidth") <= 400
        for part in (".step .regions", ".small .regions"):
            shot = tab.locator(part).first.screenshot()
            assert_lit(np.asarray(Image.open(io.BytesIO(shot))))
        for part, spot, tip in [
            (".step .regions", "shirt", '"shirt 0.10"'),
            (".step .regions", "person", '"person 1.00"'),
            ("header .regions", "dog", '"dog"'),
        ]:
            tile, (x, y) = tab.locator(part).first, SPOTS[spot]
            size = tile.bounding_box()
            tile.hover(position={"x": x * size["width"], "y": y * size["height"]})
            content = "getComputedStyle(document.querySelector('i:hover'), '::after').content"
            assert tab.evaluate(content) == tip


def test_the_page_is_small_and_escapes_names():
    noise = np.random.default_rng(0).integers(0, 256, (768, 1024, 3), np.uint8)
    html = page.document([replace(photo([1], {MARKUP: BOXES["dog"]}), pixels=noise)])
    assert (html.count("data:image/jpeg"), len(html) < 250_000) == (1, True)
    assert ("<script" in html, "&lt;script" in html, "\x1b" in html) == (False, True, False)
    assert "The least likely 375 are not listed" in html
    assert "sure of this program" not in html


def test_the_figure_lights_boxes():
    result = photo([0.1, 1, 0.5])
    drawn = figure.drawn([replace(result, rounds=result.rounds[:1])], "png")
    pixels = np.asarray(Image.open(io.BytesIO(drawn)).convert("RGB")).astype(int)
    right = pixels[:, 450:]  # of the image in the margin
    rows, columns = np.nonzero(right[..., 1] - right[..., ::2].max(-1) > 40)
    assert_lit(right[rows.min() : rows.max(), columns.min() : columns.max()])


@pytest.mark.parametrize(
    ("result", "kind", "note"),
    [
        (photo([], {}, (1, 1)), "svg", "no regions"),
        (photo([0.1, 0.2, 0.4], shape=(1, 1024)), "svg", "none; at best 0.40"),
        (photo([0.6, 1, 0.7], shape=(1024, 1)), "pdf", "person 1.00, dog 0.70, +1"),
    ],
)
def test_odd_images_are_drawn(result, kind, note):
    assert note in result._repr_html_()
    drawn = figure.drawn([result], kind)
    assert drawn.startswith(b"%PDF") if kind == "pdf" else note.encode() in drawn
    assert "“what”".encode() not in drawn  # a word that weighs nothing
