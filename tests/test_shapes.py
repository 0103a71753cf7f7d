"""examples/shapes, on drawn stand-ins for the SHAPES files."""

import itertools
import re
import subprocess
import sys

import numpy as np
import pytest

import corefnmn
import nmn_lang.backend

COLORS = ("blue", "green", "red")  # the arrays are BGR
MOVES = {"above": (-1, 0), "below": (1, 0), "left_of": (0, -1), "right_of": (0, 1)}


def examples(queries, count, rng):
    for (a, relation, b), _ in itertools.product(queries, range(count)):
        cells = rng.integers(4, size=(3, 3))  # the last is empty
        moved = np.roll(np.pad(cells == COLORS.index(b), 1), MOVES[relation], (0, 1))[1:-1, 1:-1]
        image = np.kron(255 * np.eye(4, 3)[cells], np.pad(np.ones((8, 8)), 1)[..., None])
        question = f"is a {a} shape {relation.replace('_', ' ')} a {b} shape"
        answer = (moved & (cells == COLORS.index(a))).any()
        yield image.astype(np.uint8), f"(is {a} ({relation} {b}))", question, answer


@pytest.mark.slow
def test_the_example_learns_and_answers_new_queries(root, tmp_path):
    rng = np.random.default_rng(0)
    queries = list(itertools.product(COLORS, MOVES, COLORS))
    new = queries[::7]
    seen = [query for query in queries if query not in new]
    for name, some in {"train": seen[::2], "val": seen[1::2], "test": new}.items():
        columns = map(np.array, zip(*examples(some, 20, rng), strict=True))
        names = "images", "queries", "questions", "answers"
        np.savez(tmp_path / f"{name}.npz", **dict(zip(names, columns, strict=True)))

    def run(script, *arguments):
        command = sys.executable, root / "examples" / "shapes" / script, *arguments
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    data = run("prepare.py", ".", "out").stdout.strip()
    trained = run("train.py", data, "--out", "run", "--max-steps", "400")
    assert "found 100% of 1,800 text arguments" in trained.stderr
    scores = re.findall(r"([\d.]+)% of 120", trained.stdout)
    assert [float(score) >= 95 for score in scores] == [True, True], trained.stdout


def test_the_examples_use_only_the_public_api(root):
    sources = "\n".join(path.read_text() for path in root.glob("examples/**/*.py"))
    imported = re.findall(r"(?m)^from corefnmn import (.*)", sources)
    names = {*", ".join(imported).split(", "), *re.findall(r"corefnmn\.(\w+)", sources)}
    assert {"register", "train"} <= names <= {*corefnmn.__all__}
    inner = re.findall(
        r"(?m)^(?:from|import) ((?:corefnmn|nmn_lang)\.[\w.]+)(?: import (.*))?", sources
    )
    assert {module for module, _ in inner} == {"nmn_lang.backend"}
    assert {*", ".join(names for _, names in inner).split(", ")} <= {*nmn_lang.backend.__all__}
