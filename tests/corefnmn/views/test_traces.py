"""The trace page in a real browser, the figure, and notebooks."""

import io
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import nmn_lang
from corefnmn import NmnError
from corefnmn.views import layout

QUESTIONS = [
    "how many red digits are there?",
    "is there a 4 among them?",
    "what color is the digit to the left of it?",
    "are there other violet digits?",
    "are there 8's among them?",
    "how many of them are in a silver background?",
    "what is its style?",
    "how many blue digits are there?",
    "what is the background of the 4?",
    "what is the number below it?",
]
MARKUP = '</style></title><img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture
def visit(browser):
    page, requested, complaints = browser.new_page(viewport={"width": 1280, "height": 800}), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def open_(path):
        page.goto(path.as_uri())
        assert [url for url in requested if not url.startswith("data:")] == [path.as_uri()]
        assert complaints == []
        return page

    yield open_
    page.close()


@pytest.fixture(scope="module")
def ten_rounds(model, grid1, tmp_path_factory):
    path, result = tmp_path_factory.mktemp("trace") / "trace.html", model.ask(QUESTIONS, grid1)
    result.save_trace(path)
    return path, result


def brightness(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("L")).mean()


@pytest.mark.slow
def test_each_round_shows_all_of_its_parts(visit, ten_rounds):
    page, result = visit(ten_rounds[0]), ten_rounds[1]
    sections = page.locator("section").all()
    assert len(sections) == 10
    for section, round_ in zip(sections, result.rounds, strict=True):
        texts = [section.locator(part).inner_text() for part in (".question", "pre", ".answer")]
        assert texts == [round_.question, round_.program, round_.answer]
        assert section.locator(".step").count() == len(round_.steps)
        assert section.locator(".words tr").count() == len(round_.steps)
        assert section.locator(".dag path").count() == sum(len(s.inputs) for s in round_.steps)
        assert section.locator(".chance").count() == len(round_.distribution)
        assert section.locator(".entry").count() == sum(len(s.pool or ()) for s in round_.steps)
    for width in (1280, 420):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_map_reads_without_color_and_gives_values_on_hover(visit, ten_rounds):
    page, step = visit(ten_rounds[0]), ten_rounds[1].rounds[0].steps[0]
    cells = page.locator(".step .map").first.locator("i").all()
    lit = np.array([brightness(cell) for cell in cells[:8]]) > 110
    assert lit.tolist() == (step.attention.ravel()[:8] > 0.5).tolist()
    tip = "cell => getComputedStyle(cell, '::after').content"
    assert cells[6].evaluate(tip) == "none"
    cells[6].hover()
    assert cells[6].evaluate(tip).startswith(f'"{step.attention[1, 2]:.4f}')
    assert "row 2, column 3" in cells[6].evaluate(tip)


def test_a_pool_entry_links_to_the_round_that_made_it(visit, ten_rounds):
    page = visit(ten_rounds[0])
    heaviest = page.locator("section").nth(8).locator(".entry").first
    assert heaviest.locator(".bar").inner_text() == "1.00"
    heaviest.locator("a").click()
    assert page.locator("section:target .question").inner_text() == QUESTIONS[1]


def test_users_text_stays_text(visit, model, grid1, tmp_path):
    result = model.ask([QUESTIONS[0], QUESTIONS[1], MARKUP], grid1)
    rounds = [
        replace(
            r,
            program=MARKUP,
            answer=MARKUP,
            steps=tuple(replace(s, text=MARKUP, words=((MARKUP, 1),)) for s in r.steps),
        )
        for r in result.rounds
    ]
    result = replace(
        result, image=MARKUP + "\udcff", model=MARKUP, warnings=[MARKUP], rounds=rounds
    )
    result.save_trace(tmp_path / "t.html")
    page = visit(tmp_path / "t.html")
    assert page.locator("img, script, [onerror]").count() == 0
    assert page.title().startswith(f"Trace of {MARKUP}")
    assert page.locator(".question").last.inner_text() == MARKUP
    replace(result, rounds=[replace(rounds[0], question=r"$\bad{$ 猫 " + MARKUP)]).save_trace(
        tmp_path / "t.svg"
    )
    assert not [e for e in ElementTree.parse(tmp_path / "t.svg").iter() if "script" in e.tag]


def test_notebook_outputs_side_by_side_keep_their_own_images(visit, model, root, tmp_path):
    results = model.run_many("Find[red]", sorted(root.glob("examples/images/*.png")))
    (tmp_path / "n.html").write_text("".join(result._repr_html_() for result in results))
    images = visit(tmp_path / "n.html").locator(".large").all()
    assert len({i.evaluate("e => getComputedStyle(e).backgroundImage") for i in images}) == 3


def test_notebooks_show_programs_and_dialogs(model, grid1):
    tree = nmn_lang.Count(nmn_lang.Find("<b>"))
    for shown in (tree, nmn_lang.Program([tree])):
        assert "Find[<b>]" in ElementTree.fromstring(shown._repr_svg_()).itertext()
    assert nmn_lang.parse("Count(Refer)")._repr_svg_() is None
    dialog = model.dialog(grid1)
    assert "<section" not in dialog._repr_html_()
    dialog.run("Count(Find[4])")
    later = dialog.run("Count(Refer)")._repr_html_()
    assert ("round 1" in later, "href" in later) == (True, False)
    assert dialog._repr_html_().count("<section") == 2


@pytest.mark.parametrize("path", ["03_sets.nmn", "06_references.nmn"])
def test_steps_never_overlap_and_edges_run_forwards(model, root, grid1, path):
    for round_ in model.run((root / "examples" / path).read_text(), grid1).turns:
        places = layout.places(round_.steps)
        for step in round_.steps:
            column, row = places[step.id]
            assert all(places[source][0] < column for source in step.inputs)
            assert sum(c == column and abs(r - row) < 1 for c, r in places.values()) == 1


@pytest.mark.slow
def test_the_commands_write_pages_and_figures(nmn, root, grid1, tmp_path):
    run = "run", root / "examples/06_references.nmn", "--image"
    assert nmn(*run, root / "examples/images", "--trace", tmp_path / "t.html").status == 0
    assert (tmp_path / "t.html").read_text().count("<article") == 3
    heights = []
    for count in (1, 3):
        options = "--image", grid1, "--trace", tmp_path / "t.png", "--force"
        assert nmn("ask", *QUESTIONS[:count], *options).status == 0
        pixels = np.asarray(Image.open(tmp_path / "t.png").convert("RGB"))
        assert (pixels == (71, 255, 253)).all(-1).any()  # the image's cyan
        heights.append(len(pixels))
    assert heights[1] > 2.5 * heights[0]
    assert nmn(*run, grid1, "--trace", tmp_path / "t.pdf").status == 0
    assert (tmp_path / "t.pdf").read_bytes().startswith(b"%PDF")


def test_a_trace_is_refused_before_anything_runs(nmn, grid1, tmp_path):
    (tmp_path / "mine.html").write_text("precious")
    for name, images, message in [
        ("mine.html", 1, "already exists"),
        ("t.txt", 1, "cannot tell the format"),
        ("t.png", 13, "at most 12 images"),
    ]:
        result = nmn(
            "run", "-e", "Find[4]", *["--image", grid1] * images, "--trace", tmp_path / name
        )
        assert (result.status, result.out, message in result.err) == (1, "", True)
    assert (tmp_path / "mine.html").read_text() == "precious"


def test_a_long_program_has_a_page_but_no_figure(model, grid1, tmp_path):
    result = model.run("Count(" + "~" * 190 + "Find[4])", grid1)
    result.save_trace(tmp_path / "t.html")
    assert (tmp_path / "t.html").read_text().count("data-step") == 192
    with pytest.raises(NmnError, match="a figure holds at most"):
        result.save_trace(tmp_path / "t.png")
