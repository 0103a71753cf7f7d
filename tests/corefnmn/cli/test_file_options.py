"""No command drops a file that it is given, or writes over one that it reads."""

import inspect
import io
import os
import shutil
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
import typer
from PIL import Image

import corefnmn
from corefnmn import NmnError
from corefnmn.backbones.extract import extract
from corefnmn.cli.app import app
from corefnmn.families.photo.fitting.__main__ import app as fitting_app

# The options that take one text which is no file's name. Any other must repeat, or refuse to.
SETTINGS = {
    *("--device", "--split", "--preset", "--programs", "--encoder"),
    *("--grid", "--shard", "--host"),
}
# A model, a caption or an output may be overridden, as release 0.1.0 allowed.
OVERRIDDEN = {
    *("--model", "--init", "--backbone", "--caption", "--out", "--trace", "--traces"),
    *("--predictions", "--ranks-out", "--scores-out", "--answers-out"),
}
ROUND = {"program": "Count(Find[red])", "answer": 1}


def commands(command):
    inside = getattr(command, "commands", None)
    return [c for each in inside.values() for c in commands(each)] if inside else [command]


def single_file_options(command):
    hints = get_type_hints(inspect.unwrap(command.callback))
    for option in command.params:
        name, hint = max(option.opts, key=len), hints.get(option.name)
        if name.startswith("--") and {hint, *get_args(hint)} & {Path, str}:
            yield from [] if option.multiple or name in SETTINGS else [name]


@pytest.mark.parametrize(("typer_app", "least"), [(app, 30), (fitting_app, 7)])
def test_no_option_drops_a_file_in_silence(typer_app, least, caplog):
    every = commands(typer.main.get_command(typer_app))
    found = [(command, name) for command in every for name in single_file_options(command)]
    assert len(found) >= least
    for command, name in found:
        twice = [name, "a", f"{name}=b"]
        if name in OVERRIDDEN:
            caplog.clear()
            command.make_context(command.name, twice, resilient_parsing=True)
            assert caplog.messages == [f"{name} is given 2 times, and only the last counts"]
        else:
            with pytest.raises(Exception, match=f"{name} is given 2 times, but takes one"):
                command.make_context(command.name, twice)


def test_a_repeated_setting_or_output_overrides_the_first(nmn, grid1, tmp_path, caplog):
    given = "run", "-e", "Count(Find[red])", "--image", grid1
    assert nmn(*given, "--device", "abacus", "--device", "cpu").status == 0
    ran = nmn("graph", "-e", "Find[red]", "-o", tmp_path / "a.svg", "--out", tmp_path / "b.svg")
    assert (ran.status, "--out is given 2 times" in caplog.text) == (0, True)
    assert [path.name for path in tmp_path.glob("*.svg")] == ["b.svg"]


@pytest.fixture(scope="module")
def originals(tmp_path_factory, model, make_vgg, grid1):
    folder = tmp_path_factory.mktemp("originals")
    model.save(folder / "model"), make_vgg(folder / "vgg"), (folder / "in").mkdir()
    shutil.copy(grid1, folder / "in" / "1.png"), shutil.copy(grid1, folder / "in" / "2.png")
    (folder / "prog.svg").write_text("Count(Find[red])")
    (folder / "plugin.py").write_text("# it registers nothing")
    (folder / "soft.png").symlink_to("in/1.png"), (folder / "soft.html").symlink_to("plugin.py")
    return folder


@pytest.fixture
def unchanged(originals, tmp_path, monkeypatch, write_lines):
    """Enters a folder of inputs, and gives a check that each is as it was."""
    shutil.copytree(originals, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    os.link("in/2.png", "hard.png")
    shutil.copy("in/1.png", "train.png")
    images = {"test": "in/1.png", "train": "train.png"}
    write_lines(*({"image": images[split], "split": split, "rounds": [ROUND]} for split in images))

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    return lambda: contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "run prog.svg --image in --trace in/2.png",
        "run prog.svg --image in --trace soft.png",
        "run prog.svg --image in --trace hard.png",
        "run prog.svg --image soft.png --trace in/../in/1.png",
        "run prog.svg --image in --trace prog.svg",
        "run prog.svg --image in --plugin plugin.py --trace soft.html",
        "ask red? --image in --trace in/1.png",
        "graph prog.svg -o prog.svg",
        "eval data.jsonl --predictions data.jsonl",
        "eval data.jsonl --predictions in/1.png",
        "eval data.jsonl --predictions train.png",
        "eval data.jsonl --plugin plugin.py --predictions plugin.py",
        "eval data.jsonl --model model --predictions model/weights.safetensors",
        "features in --backbone vgg --out in/2.png",
        "features in --backbone vgg --out vgg/model.safetensors",
        "data show data.jsonl --split test -o soft.png",
    ],
)
def test_no_command_writes_over_its_input(nmn, unchanged, command):
    ran = nmn(*command.split(), "--force")
    assert (ran.status, "this command also uses it" in ran.err, unchanged()) == (1, True, True)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("visdial --val made --labels prog.svg", "visdial.h5"),
        ("visdial --val prog.svg --glove made", "visdial.h5"),
        ("visdial --val prog.svg --dense made", "visdial.h5"),
        ("gqa --val made --images in", "dialogs.jsonl"),
        ("clevr --val prog.svg --scenes made --images in", "dialogs.jsonl"),
    ],
)
def test_no_data_set_is_written_over_its_source(nmn, unchanged, command, name):
    Path(name).write_text("mine")
    ran = nmn("data", *command.replace("made", name).split(), "--out", ".", "--force")
    assert ("this command also uses it" in ran.err, Path(name).read_text()) == (True, "mine")


def test_nor_does_the_repl(nmn, unchanged, monkeypatch):
    refused = [":trace! in/1.png", ":trace soft.png", ":save! hard.png", ":save! plugin.py"]
    refused += [":save! model/vocabulary.json"]
    typed = "\n".join([":image in/1.png", "Count(Find[red])", *refused])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
    ran = nmn("repl", "--image", "in/2.png", "--model", "model", "--plugin", "plugin.py")
    assert (ran.err.count("this command also uses it"), unchanged()) == (len(refused), True)


def test_nor_does_a_function(unchanged, model):
    loaded = corefnmn.load("model", "cpu")
    for call in (
        lambda: model.run("Find[red]", "in/1.png").save_trace("soft.png", force=True),
        lambda: corefnmn.evaluate(
            "data.jsonl", loaded, predictions="model/config.json", force=True
        ),
        lambda: corefnmn.evaluate("data.jsonl", model, predictions="soft.png", force=True),
        lambda: extract(["in"], "hard.png", "vgg", force=True),
    ):
        with pytest.raises(NmnError, match="also uses it"):
            call()
    assert unchanged()


def test_force_replaces_what_an_earlier_command_read(nmn, unchanged):
    assert nmn("run", "prog.svg", "--image", "in").status == 0
    Path("in/2.png").write_text("spoiled")
    ran = nmn("data", "show", "data.jsonl", "--split", "test", "-o", "in/2.png", "--force")
    assert ran.status == 0
    with Image.open("in/2.png") as written, Image.open("in/1.png") as shown:
        assert written.tobytes() == shown.convert("RGB").tobytes()
