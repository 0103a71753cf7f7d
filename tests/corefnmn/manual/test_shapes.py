"""examples/shapes, and the benchmark on its data, on drawn stand-ins for the SHAPES files."""

import logging
import re
from pathlib import Path

import pytest

from tests.corefnmn.manual.stand_ins import write_shapes
from tests.manual import ROOT, commands, each_line

pytestmark = pytest.mark.slow
PREPARE, TRAIN, ASK = commands(ROOT / "examples" / "shapes" / "README.md")


def test_the_example_learns_and_answers_new_queries(sh, caplog, forget_plugins):
    caplog.set_level(logging.INFO, "corefnmn")
    write_shapes(Path("SHAPES_DIR"), per_query=20)
    assert sh(PREPARE).out.strip() in TRAIN
    trained = sh(TRAIN, "--max-steps 400").out
    assert "found 100% of 1,800 text arguments" in caplog.text
    scores = re.findall(r"([\d.]+)% of 120", trained)
    assert [float(score) >= 95 for score in scores] == [True, True], trained
    forget_plugins()
    assert "Is(Find[red], Relocate[above](" in sh(ASK).out


@each_line("benchmarks/answers.py")
def test_the_benchmark_of_answers_scores_both_sides(sh, line):
    write_shapes(Path("SHAPES_DIR"), per_query=1)
    sh(PREPARE)
    printed = sh(line, "--steps 1 --seeds 0").out
    sides = re.findall(r"seed 0, (.*): .* of 6 questions", printed)
    assert sides == ["programs alone", "with answers"]
