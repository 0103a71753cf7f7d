"""What a page can ask for, and what it is shown, with no server."""

import json
import shutil
import struct
import zlib

import pytest
from PIL import Image

import corefnmn
from corefnmn import NmnError
from corefnmn.views.playground import pictures, screen
from corefnmn.views.playground.catalog import Catalog
from corefnmn.views.playground.tab import IDLE_MINUTES, MOST_TABS, Tab, Tabs


@pytest.fixture(scope="module")
def catalog(model):
    def load(name):
        if name != "digits":
            raise NmnError(f"{name} cannot be downloaded")
        return model

    return Catalog(["digits", "photo"], load)


@pytest.fixture
def tab(catalog):
    tab = Tab("key", catalog)
    tab.perform(["open"])
    tab.perform(["enter", "Count(Find[red])"])
    return tab


def answers(tab):
    return [entry.answer for entry in tab.setup.dialog.transcript.entries]


def upload(tab, name, data):
    tab.upload = pictures.new_upload(name)
    path = tab.upload.path
    path.write_bytes(data)
    tab.perform(["upload"])
    return path


@pytest.mark.parametrize(
    ("index", "expected"),
    [(0, ["six", "yes", "violet"]), (1, ["two", "yes", "9"]), (2, ["yes", "cyan", "6"])],
)
def test_each_grids_suggestions_make_a_dialog_without_warnings(tab, index, expected):
    tab.perform(["start-again"]), tab.perform(["example", index])
    setup = tab.setup
    while suggested := setup.model.suggestions(setup.picture, setup.dialog.transcript):
        tab.perform(["enter", suggested[0]])
        assert tab.problem is None
    assert (answers(tab), setup.dialog.transcript.result.warnings) == (expected, [])


def test_a_page_can_name_nothing_that_the_command_did_not(tab, root):
    stored = str(root / "tests" / "stored" / "1" / "sets")
    for action in (["model", stored], ["example", stored], ["example", -1], ["upload"], {}, None):
        tab.perform(action)
        assert (bool(tab.problem), tab.setup.model.name, answers(tab)) == (True, "digits", ["six"])


def test_a_model_that_fails_to_load_leaves_the_dialog(tab):
    stages = []
    tab.perform(["example", 3], stages.append)  # the photograph, which is for the other model
    assert [stage.title for stage in stages] == ["Loading the model photo"]
    assert "photo cannot be downloaded" in screen.draw(tab).picture
    assert (tab.setup.picture.name, answers(tab)) == ("grid1.png", ["six"])


def test_a_change_of_picture_can_be_undone_and_its_file_goes_with_it(tab, root):
    path = upload(tab, "mine.jpg", (root / "examples" / "photo" / "coffee.jpg").read_bytes())
    assert (answers(tab), path.exists()) == ([], True)
    assert "Use photo" in screen.draw(tab).picture
    tab.perform(["undo"])
    assert (answers(tab), path.exists()) == (["six"], False)


def png_header(width, height):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT"]
    packed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(packed)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is not an image"),
        (b"<svg><script>alert(1)</script></svg>", "is not an image"),
        (png_header(100, 100), "cannot read"),
        (png_header(30_000, 30_000), "is over the limit"),  # it has no pixels to decode
    ],
)
def test_a_bad_upload_is_refused_by_its_own_name(tab, data, message):
    path = upload(tab, "mine.png", data)
    shown = screen.draw(tab).picture
    assert (message in shown, "mine.png" in shown, path.name in shown) == (True, True, False)
    assert answers(tab) == ["six"]


def test_a_model_of_own_data_gets_suggestions_from_its_own_words(root, tmp_path):
    folder = str(shutil.copytree(root / "tests" / "stored" / "2" / "sets", tmp_path / "model"))
    config = json.loads((tmp_path / "model" / "config.json").read_text())
    config["model"]["digit_grids"] = False
    (tmp_path / "model" / "config.json").write_text(json.dumps(config))
    Image.new("RGB", (48, 32)).save(tmp_path / "own.png")
    bare = Tab("key", Catalog([folder], corefnmn.load))
    bare.perform(["open"]), bare.perform(["enter", "Find[red]"])
    assert "Start with a picture" in screen.draw(bare).rounds
    assert bare.problem.errors[0].message == "there is no picture yet"

    tab = Tab("key", Catalog([folder], corefnmn.load, [str(tmp_path / "own.png")]))
    tab.perform(["open"])
    (first, *_) = tab.setup.model.suggestions(tab.setup.picture, tab.setup.dialog.transcript)
    tab.perform(["enter", first])
    assert (tab.problem, 'class="answer"' in screen.draw(tab).rounds) == (None, True)


def test_idle_tabs_are_dropped_and_told_so(catalog):
    now = [0]
    tabs = Tabs(catalog, clock=lambda: now[0])
    tabs.use("idle").perform(["open"]), tabs.use("busy")
    now[0] = 60 * IDLE_MINUTES
    busy = tabs.use("busy")
    now[0] += 1
    assert (tabs.drop_idle(), tabs.find("idle"), tabs.find("busy")) == (["idle"], None, busy)
    tab = tabs.use("idle")
    tab.perform(["enter", "Count(Refer[them])"])
    assert ("your dialog was dropped" in screen.draw(tab).prompt, answers(tab)) == (True, [])


def test_the_oldest_of_too_many_tabs_is_dropped(catalog):
    tabs = Tabs(catalog)
    for key in ("a", "b", "a", *map(str, range(MOST_TABS - 1))):
        tabs.use(key)
    assert (bool(tabs.find("a")), bool(tabs.find("b"))) == (True, False)
