"""Truths, numbers and attributes in the models, from a program's text to what a user sees."""

import json
import re
import xml.etree.ElementTree as ET
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch import nn

import corefnmn
from benchmarks.handwritten import one_dialog, one_typed_program
from corefnmn import NmnError, Signature, register
from corefnmn.cli.repl.session import Session
from corefnmn.datasets.mnist_dialog.truth import Scene
from corefnmn.text.digits import ATTRIBUTES, DIRECTIONS, WORDS
from nmn_lang import strategies

STORED = Path(__file__).parents[2] / "stored" / "1"
SAME_COLOR = "Describe[color](Find[4]) == Describe[color](Most[left](Most[top](Scene)))"


@pytest.fixture(scope="module")
def scene(root):
    rows = json.loads((root / "examples" / "images" / "truth.json").read_text())["grid1.png"]
    cells = (cell.split() for row in rows for cell in row)
    return Scene([list(map(tuple.index, ATTRIBUTES.values(), cell)) for cell in cells])


def answers(result):
    return [round_.answer for round_ in result.rounds]


def test_random_typed_programs_and_dialogs_give_the_scenes_answers(model, grid1, scene):
    rng, image = Random(0), model.see(grid1)
    cases = [one_typed_program(scene, rng) for _ in range(150)]
    cases += [one_dialog(scene, rng, 10, typed=True) for _ in range(10)]
    results = model.run_batch([(image, program) for program, _, _ in cases])
    assert [*map(answers, results)] == [expected for _, expected, _ in cases]


def test_a_dialog_in_pieces_gives_what_the_whole_does(model, grid1):
    texts = {"Find": WORDS, "Exclude": WORDS, "Relocate": DIRECTIONS, "Describe": [*ATTRIBUTES]}
    image = model.see(grid1)

    @settings(max_examples=25)
    @given(strategies.programs(texts=texts, modules="all"))
    def run(program):
        dialog = model.dialog(image)
        for statement in program.statements:
            dialog.run(statement)
        pieces, whole = (
            [(s.id, s.answer) for turn in result.turns for s in turn.steps]
            for result in (dialog.result, model.run(program, image))
        )
        assert pieces == whole

    run()


def test_numbers_beyond_the_grid(model, grid1):
    source = "Count(Scene) < 17; Count(Scene) == 17; 100 > 99; 3; let n = 40; n"
    rounds = model.run(source, grid1).rounds
    assert [(r.answer, r.count) for r in rounds] == [
        *[("yes", None), ("no", None), ("yes", None)],
        *[("three", 3), ("40", 40)],
    ]
    assert min(r.confidence for r in rounds) > 0.999


def test_the_json_has_each_steps_type_and_each_contexts_answer(nmn, grid1):
    ran = nmn("run", "-e", f"Count(Find[red]) > 7 | {SAME_COLOR}", "--image", grid1, "--json")
    (round_,) = json.loads(ran.out)["rounds"]
    contexts = [step for step in round_["steps"] if step["type"] != "attention"]
    assert [(s["module"], s["type"], s["answer"]) for s in contexts] == [
        *[("Count", "number", "six"), ("7", "number", "seven"), ("Greater", "truth", "no")],
        *[("Describe", "attribute", "red")] * 2,
        *[("Equal", "truth", "yes"), ("Or", "truth", "yes")],
    ]
    assert all(0.9 < step["confidence"] <= 1 and "attention" not in step for step in contexts)
    assert not any("answer" in step for step in round_["steps"] if step not in contexts)
    assert "count" not in round_


def test_every_view_shows_the_inner_answers(nmn, grid1, tmp_path):
    source = "Count(Find[red]) > 2; Count(Find[red]) < Count(Find[blue]); Count(Refer[them])"
    for name in ("t.html", "t.svg"):
        ran = nmn("run", "-e", source, "--image", grid1, "--trace", tmp_path / name)
    assert "#1 Count(#0): six" in ran.out
    assert "answer: nine" in ran.out
    assert "<!-- three -->" in (tmp_path / "t.svg").read_text()
    inner = re.search(r'(?s)data-step="1".*?<span title="(\w+)"', (tmp_path / "t.html").read_text())
    assert inner[1] == "six"

    assert "#3 = Greater(#1, #2)  " in nmn("graph", "-e", source).out
    nmn("graph", "-e", source, "-o", tmp_path / "g.svg")
    assert "Greater (round 1)" in ET.parse(tmp_path / "g.svg").getroot().itertext()


def test_nmn_modules_lists_types_and_words(nmn):
    listed = {m["name"]: m for m in json.loads(nmn("modules", "--json").out)["modules"]}
    assert (listed["Count"]["output"], listed["Count"]["type"]) == ("context", "number")
    assert listed["Same"]["words"] == listed["Describe"]["words"] == [*ATTRIBUTES]
    assert listed["Most"]["words"] == ["left", "right", "top", "bottom", "large", "small"]
    assert listed["And"]["forms"][1] == {"inputs": ["truth", "truth"], "type": "truth"}
    paper = json.loads(nmn("modules", "--json", "--model", STORED / "paper").out)["modules"]
    assert [m["available"] for m in paper] == [True] * 10 + [False] * 7


def test_the_repl_names_a_count_compares_it_and_lists_a_union(model, grid1, capsys):
    session = Session(model, grid1)
    for line in ("let n = Count(Find[red])", "n >= 2", "n > Count(Find[blue])", ":pool"):
        session.enter(line)
    out, err = capsys.readouterr()
    assert "did you mean ~(n < 2)?" in err
    assert "9 cells  subject of n > Count(Find[blue]): yes" in out


def test_a_given_map_changes_a_comparison_and_a_count_takes_none(model, grid1):
    source = "let n = Count(Find[red]); n > 2"
    result = model.run(source, grid1, maps={"Find[red]": np.eye(4) * [1, 1, 0, 0]})
    assert [step.answer for step in result.rounds[0].steps] == [None, "two", "two", "no"]
    with pytest.raises(NmnError, match="no step 'n' with a map"):
        model.run(source, grid1, maps={"n": np.eye(4)})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Most[leftmost](Scene)", "did you mean left?"),
        ("Same[red](Scene)", "Same takes number color background style"),
        ("Filter[pink](Scene)", "did you mean salmon?"),
        ("Most(Scene)", "as in Most[left]"),
    ],
)
def test_a_wrong_word_is_refused(model, grid1, source, message):
    with pytest.raises(NmnError, match=re.escape(message)):
        model.run(source, grid1)


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        (
            "Count(Find[4]); Exist(Find[8]); Describe[color](Refer[it])",
            "round 3: Refer[it] passes over round 2, which was about no cell, "
            "and refers to round 1",
        ),
        ("Count(Find[4]); Exist(Find[8]); Describe[color](Refer[4])", None),
        ("Count(Filter[4](Scene)); 1 > 2; Describe[color](Refer[4] & Refer[it])", None),
        (
            "Describe[color](Find[9]) == Describe[color](Find[4])",
            "round 1: Describe[color] needs one cell, but its input has 2",
        ),
        (
            "Most[large](Scene)",
            "a peek: Most[large] keeps all of its input, as the cells are of one size",
        ),
    ],
)
def test_warnings(model, grid1, source, warning):
    assert model.run(source, grid1).warnings == ([warning] if warning else [])


def test_a_sets_model_of_the_first_release_runs_them(grid1):
    old = corefnmn.load(STORED / "sets", "cpu")
    source = f"Count(Scene) == 16; Filter[red](Find[4]); Find[4] & Find[red]; {SAME_COLOR}"
    first, filtered, joined, _ = old.run(source, grid1).rounds
    assert first.answer == "yes"
    np.testing.assert_allclose(filtered.steps[-1].attention, joined.steps[-1].attention, atol=1e-6)


@pytest.mark.parametrize("name", ["paper", "visdial-model"])
@pytest.mark.parametrize(
    ("source", "what"),
    [
        ("Count(Scene)", "Scene"),
        ("Count(Filter[red](Find[red]))", "Filter"),
        ("Count(Find[red]) > Count(Find[red])", "Greater"),
        ("~Exist(Find[red])", "Not on truths"),
        ("2", "the number 2"),
    ],
)
def test_the_paper_library_refuses_by_name(nmn, grid1, name, source, what):
    ran = nmn("run", "-e", source, "--image", grid1, "--model", STORED / name)
    assert ran.status == 1
    assert re.search(rf":1:\d+: error: the paper library cannot run {what}\n", ran.err)


def test_typed_plugins_take_and_give_values(model, grid1):
    seen = {}

    @register(Signature("Twice", 1, inputs=["number"], type="number"))
    class Twice(nn.Module):
        def forward(self, calls, x):
            return torch.stack([x, torch.full_like(x, -1e4)], dim=2).flatten(1)

    @register(Signature("Warm", 1, inputs=["attribute"], type="truth"), answers=["yes", "no"])
    class Warm(nn.Module):
        def forward(self, calls, x):
            yes = x[:, calls.candidates[0].index("red")].exp()
            return 20 * torch.stack([yes, 1 - yes], dim=1)

    @register(Signature("Odd", 1, inputs=["number"], type="truth"))
    class Odd(nn.Module):
        def forward(self, calls, x):
            return torch.stack([x[:, 0::2].logsumexp(1), x[:, 1::2].logsumexp(1)], dim=1)

    assert answers(model.run("Odd(Count(Find[red])); Odd(3) & Exist(Find[4])", grid1)) == [
        "no",
        "yes",
    ]
    on_numbers = [(["truth", "number", "number"], "number")]

    @register(Signature("If", 3, inputs=["truth", "attention", "attention"], overloads=on_numbers))
    class If(nn.Module):
        def forward(self, calls, holds, x, y):
            seen[calls.signature.type] = holds.shape[1], x.shape[1]
            return x.where(holds[:, 1:] > holds[:, :1], y)

    source = """let warm = Warm(Describe[color](Find[4]))
        Twice(Count(Scene)); Twice(Count(Find[red])) == 12; ~warm
        Count(If(warm, Find[red], Find[blue])); If(Exist(Find[8]), 1, 2)"""
    assert answers(model.run(source, grid1)) == ["32", "yes", "no", "six", "two"]
    assert seen["attention"] == (2, 16)
    assert answers(model.run("If(1 < 2, 1, 2)", grid1)) == ["one"]
    assert seen["number"] == (2, 17)
    with pytest.raises(NmnError, match="the paper library cannot run Twice"):
        corefnmn.load(STORED / "paper", "cpu").run("Twice(Count(Find[red]))", grid1)


def test_a_number_has_no_answers_of_its_own():
    with pytest.raises(NmnError, match="its answers are 0, 1, 2"):
        register(Signature("Age", 1, type="number"), answers=["young", "old"])


def test_released_names_and_plugins_keep_their_meaning(model, grid1, root):
    corefnmn.load_plugin(root / "examples" / "more.py")

    @register(Signature("Equal", 2, "context"), answers=["yes", "no"])
    class Equal(nn.Module):
        def forward(self, calls, a, b):
            differ = (a - b).abs().amax(1)
            return 20 * torch.stack([1 - differ, differ], dim=1)

    @register(Signature("Filter", 2))
    class Filter(nn.Module):
        def forward(self, calls, a, b):
            return a * (1 - b)

    @register("Or")
    class Most(nn.Module):
        def forward(self, calls, a, b):
            return a

    source = """let scene = Find[red]; let same = Find[9]
        More(scene, same); Count(Refer[them]); Count(Filter(scene, same))
        Equal(Find[9], Find[7]); Count(Find[9]) == Count(Find[7])"""
    assert answers(model.run(source, grid1)) == ["yes", "six", "four", "no", "yes"]
    replaced = corefnmn.load("digits", "cpu", modules={"Or": "Most"})
    source = "Count(Find[9] | Find[7]); Exist(Find[8]) | Exist(Find[9])"
    assert answers(replaced.run(source, grid1)) == ["two", "yes"]


def test_a_replacement_for_same_goes_before_describe(grid1):
    @register("Same")
    class Others(nn.Module):
        def forward(self, calls, a):
            return 1 - a

    replaced = corefnmn.load("digits", "cpu", modules={"Same": "Others"})
    assert replaced.run("Count(Same[color](Find[4]))", grid1).answer == "fifteen"


ROUNDS = [
    {"program": "let n = Count(Filter[red](Scene)); n > 2", "answer": True},
    {"program": "n", "answer": 6},
    {"program": "Count(Find[9]) < Count(Find[blue]) & ~Exist(Find[8])", "answer": "yes"},
    {"program": "Count(Most[top](Refer[them]))", "answer": 2},
    {"program": "Count(Same[color](Find[4]))", "answer": "five"},
]


def test_json_lines_of_typed_programs_are_scored_and_trained_on(write_lines, grid1, tmp_path, tiny):
    splits = ("train", "valid", "test")
    path = write_lines(*({"image": grid1, "split": s, "rounds": ROUNDS} for s in splits))
    assert corefnmn.evaluate(path, "digits", programs="gold").accuracy == 1
    trained = corefnmn.train(path, tmp_path / "run", config=tiny)
    assert trained.vocabulary.takes("Find") == ["red", "9", "blue", "8", "4"]
    assert trained.run("Count(Most[left](Scene)) == 4", grid1).answer == "yes"
    paper = tiny | {"model": tiny["model"] | {"library": "paper"}}
    with pytest.raises(NmnError, match=r"(?s)round 1.*the paper library cannot run Scene"):
        corefnmn.train(path, tmp_path / "paper", config=paper)


@pytest.mark.parametrize(
    ("rounds", "message"),
    [
        ([("Count(Scene) > 2", "red")], "Greater answers yes or no, not 'red'"),
        ([("let a = Scene; ~a", "no")], "is not one round"),
        ([("2 > 1", "yes"), ("Count(Refer)", 1)], "nothing to refer to"),
    ],
)
def test_a_typed_round_of_json_lines_is_checked(write_lines, rounds, message):
    path = write_lines([{"program": program, "answer": answer} for program, answer in rounds])
    with pytest.raises(NmnError, match=message):
        corefnmn.evaluate(path, "digits", split="train", programs="gold")


def test_the_probe_scores_typed_modules_on_true_inputs(write_lines, grid1, scene):
    def grid(cells):
        return (cells >> np.arange(16) & 1).reshape(4, 4).tolist()

    red, blue, four = (scene.found[word] for word in ("red", "blue", "4"))
    rounds = [
        (
            "Count(Filter[red](Scene)) > Count(Find[blue])",
            {"Filter[red](Scene)": red, "Find[blue]": blue},
        ),
        (
            "Exist(Most[top](Refer[them]))",
            {"Refer[them]": red | blue, "Most[top](Refer[them])": red & 15},
        ),
        ("Describe[color](Find[4]) == Describe[color](Find[4])", {"Find[4]": four}),
    ]
    stored = [
        {"program": program, "answer": "yes", "maps": {k: grid(v) for k, v in maps.items()}}
        for program, maps in rounds
    ]
    probe = corefnmn.probe(
        write_lines({"image": grid1, "split": "valid", "rounds": stored}), "digits"
    )
    scored = {name: score.accuracy for name, score in probe.modules.items()}
    # Equal is left out, as a fault of its Describes would be laid at its door.
    assert scored == dict.fromkeys(
        ["Find", "Refer", "Or", "Exist", "Scene", "Filter", "Most", "Greater"], 1
    )
