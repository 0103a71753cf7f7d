"""The shipped model on the shipped examples."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import corefnmn
import nmn_lang.backend
from corefnmn.datasets.mnist_dialog.truth import Scene, Truth
from corefnmn.text.digits import ATTRIBUTES
from nmn_lang import Caption, Let, Name, check, format_source, parse

EXAMPLES = Path(__file__).parents[1] / "examples"
PROGRAMS = sorted(EXAMPLES.glob("*.nmn"))
SCENES = json.loads((EXAMPLES / "images" / "truth.json").read_text())


def scene_of(image):
    cells = (cell.split() for row in SCENES[image] for cell in row)
    return Scene([list(map(tuple.index, ATTRIBUTES.values(), cell)) for cell in cells])


def as_cells(attention):
    return sum(1 << int(i) for i in np.flatnonzero(attention > 0.5))


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_an_example_gives_the_answers_in_its_comments(nmn, grid1, path):
    result = nmn("run", path, "--image", grid1, "--json")
    warnings = re.findall(r"(?m)^# (warning: .*)", path.read_text())
    assert (result.status, result.err) == (0, "".join(f"{grid1}: {w}\n" for w in warnings))
    answers = [r["answer"] for r in json.loads(result.out)["rounds"] if r["answer"]]
    assert answers == re.findall(r"# -> (\w+)", path.read_text())


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_an_example_agrees_with_the_scene_in_every_map_shown(model, grid1, path):
    source = path.read_text()
    assert check(source) == []
    assert format_source(source) == source
    result = model.run(source, grid1)
    shown = iter([result.caption] * bool(result.caption) + result.rounds)
    plain = source.replace("digits in a yellow background", "yellow").replace(
        "the blue digit", "blue"
    )
    truth, names = Truth(scene_of("grid1.png")), {}
    for statement in parse(plain).statements:
        if isinstance(statement, Let):
            truth.run(statement)
            names[Name(statement.name)] = statement.value
            continue
        round_ = next(shown)
        subject, step = statement, round_.steps[-1]
        if round_.kind == "round":
            while step.attention is None:  # down to the first map that it reads
                subject = names.get(subject.inputs[0], subject.inputs[0])
                (step,) = (s for s in round_.steps if s.id == step.inputs[0])
        elif isinstance(statement, Caption):
            subject = statement.value
        assert as_cells(step.attention) == truth.cells(subject)
        assert round_.answer == truth.run(statement)


@pytest.mark.parametrize("image", SCENES)
def test_every_word_is_found_in_every_example_image(model, image):
    found = scene_of(image).found
    result = model.run(";".join(f"Find[{word}]" for word in found), EXAMPLES / "images" / image)
    assert [as_cells(peek.steps[0].attention) for peek in result.rounds] == list(found.values())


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
