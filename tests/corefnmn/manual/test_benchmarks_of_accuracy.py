"""The manual's benchmarks of accuracy run, and count the cases that they were given."""

import json
import re
import shutil
from pathlib import Path

import pytest

from benchmarks import ablations, image_colors, image_files
from tests.manual import each_line

pytestmark = pytest.mark.slow


@each_line("benchmarks/handwritten.py")
def test_written_programs(sh, line):
    rounds = dict(re.findall(r"(?m)^(.*?) +[\d.]+% +(\d+) rounds", sh(line).out))
    rows = "programs", "programs: as JPEG, quality 75", "dialogs of 10", "typed programs"
    assert [rounds[row] for row in rows] == ["2", "2", "20", "2"]


@each_line("benchmarks/image_files.py")
def test_image_files(sh, line):
    same = dict(re.findall(r"(?m)^(.*?) +([\d.]+)% the same", sh(line).out))
    assert (list(same), same["BMP"]) == (list(image_files.KINDS), "100.00")


@each_line("benchmarks/image_colors.py", "python -m benchmarks.image_colors data/mnist")
def test_image_colors(sh, line):
    rows = re.findall(r"(?m)^(.*?)(?: +[\d.]+%){3}$", sh(line).out)
    assert set(image_colors.SHIFTS) <= set(rows)


@each_line("benchmarks/printed_digits.py", "python -m benchmarks.printed_digits")
def test_printed_digits(sh, line):
    assert re.search(r"(?m)^Pillow's own( +[\d.]+%){5}$", sh(line, "--images 2").out)


@each_line("benchmarks/english.py")
def test_english(sh, line):
    totals = re.findall(r"(?m)^(\d+) (?:un)?answerable", sh(line, "--max-questions 3").out)
    assert sum(map(int, totals)) == 3


@each_line("benchmarks/ablations.py")
def test_ablations(sh, line):
    runs = map(json.loads, sh(line, "--max-steps 1 --images 1").out.splitlines())
    found = {run["name"]: (run["steps"], run["questions"]) for run in runs}
    assert found == dict.fromkeys(ablations.RUNS, (1, 30))


@each_line("benchmarks/translations.py")
def test_translations(sh, line):
    counts = re.findall(r"(\d+) of (\d+)", sh(line).out)
    assert counts == ([("1", "1")] * 2 if "clevr" in line else [("2", "2")])


def test_visdial_on_true_and_on_shuffled_features(sh, tiny_networks):
    """The manual links to it, and its docstring has the commands."""
    pytest.importorskip("en_core_web_sm")
    Path("dialogs").mkdir()
    for split in ("train", "val", "test"):
        shutil.copy("val.json", f"dialogs/{split}.json")
    sh(["nmn", "features", "images", "--out", "f.h5"])
    line = ["python", "benchmarks/visdial_pixels.py", "dialogs", "f.h5", "--out", "runs"]
    rows = map(json.loads, sh(line, "--seeds 1 --steps 1").out.splitlines())
    assert [(row["features"], len(row["mrr"])) for row in rows] == [("true", 1), ("shuffled", 1)]
