"""Each command in the manual's shell blocks runs on stand-ins, or is listed here with a reason."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.manual import PAGES, ROOT, commands, name_of, script_of, spans, split_commands

# By their first words.
NOT_RUN = {
    "make": ".ci/run runs it, and it runs these tests",
    "pip install": "it installs, as .ci/run does",
    "python -m spacy download": "it installs, as .ci/run does",
    "python3 -m venv": "make does the same",
    "source .venv/bin/activate": "it only sets PATH",
    ".venv/bin/pip install": "it needs PyTorch's own index",
}
SHAPES = ROOT / "examples" / "shapes" / "README.md"  # test_shapes.py runs that page
TESTS = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
HAVE_OWN_TESTS = set(re.findall(r'(?m)^@each_line\(\s*"(.*?)"', TESTS))


def to_run(page):
    lines = (line for line in commands(page) if script_of(line) not in HAVE_OWN_TESTS)
    starts = tuple(f"{start} " for start in NOT_RUN)
    return [line for line in lines if not f"{' '.join(line)} ".startswith(starts)]


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if to_run(p) and p != SHAPES], ids=name_of)
def test_a_pages_commands_succeed_in_order(page, sh, tiny_networks, monkeypatch):
    script = "\n".join(map(shlex.join, to_run(page)))
    if re.search("nmn label|nmn data visdial", script):
        pytest.importorskip("en_core_web_sm")
    if "nmn data mnist-dialog" in script:
        shutil.rmtree("data/mnist")
    if "nmn serve" in script:  # it would not end; test_served.py runs it
        monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    for line in to_run(page):
        assert not script_of(line), "a script needs a test with @each_line, which makes it small"
        sh(line)


def test_each_script_with_a_test_is_still_in_the_manual():
    """Or its test, with no line to run, would be skipped."""
    needed = set(re.findall(r'(?m)^@each_line\("([^"]*)"\)', TESTS))
    assert needed - {script_of(line) for p in PAGES for line in commands(p)} == set()


def arguments_of(*start):
    """Of the commands that start with these words, in blocks and in inline code."""
    inline = (s for page in PAGES for s in spans(page.read_text()) if s.startswith(start[0] + " "))
    lines = [line for page in PAGES for line in commands(page)] + split_commands("\n".join(inline))
    return {
        word for line in lines if (*line[: len(start)],) == start for word in line[len(start) :]
    }


def test_the_extras_exist():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    named = set(re.findall(r"(?<=[\[,])\w+", " ".join(arguments_of("pip", "install"))))
    named |= {x for page in PAGES for x in re.findall(r"`(\w+)`\s+extra\b", page.read_text())}
    assert {"photo", "serve", "lsp"} <= named <= set(extras)


def test_the_make_targets_exist():
    targets = re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text())
    assert {"demo", "test"} <= arguments_of("make") <= set(targets)
