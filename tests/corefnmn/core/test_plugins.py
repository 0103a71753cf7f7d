"""Modules of one's own, from registering to traces."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import corefnmn
import nmn_lang
from corefnmn import NmnError, Signature, register
from corefnmn.parsing.prompts import Prompt, Start

BETWEEN = """
import torch
from torch import nn
from corefnmn import Signature
from corefnmn import register

@register(Signature("Between", 2, text="needed"))
class Between(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.text = nn.Linear(sizes.text, 2)

    def hoist(self, calls):
        return self.text(calls.text).softmax(1)

    def forward(self, calls, a, b):
        return calls.hoisted[:, :1] * a + calls.hoisted[:, 1:] * b

@register(Signature("Side", 1, "context"), answers=["Port", "starboard"])
class Side(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.out = nn.Linear(sizes.positions, 2)

    def forward(self, calls, a):
        return self.out(a)
"""
ROUNDS = [
    {"program": "Count(Find[red])", "answer": 2, "question": "how many red things?"},
    {
        "program": "Refer Find[blue] Between[midway] Side",
        "answer": "port",
        "question": "which side is midway between it and blue?",
    },
]


@pytest.fixture
def more(root):
    return root / "examples" / "more.py"


@pytest.fixture
def between(tmp_path):
    (tmp_path / "between.py").write_text(BETWEEN)
    return tmp_path / "between.py"


def test_more_runs_on_the_shipped_model_in_both_syntaxes(more, grid1, root):
    model = corefnmn.load()  # before the module exists, as in a notebook
    corefnmn.load_plugin(more)
    rows = json.loads((root / "examples/images/truth.json").read_text())["grid1.png"]
    cells = " ".join(cell for row in rows for cell in row)
    words = ["red", "blue", "violet", "stroke", "4", "8"]
    pairs = [(a, b) for a in words for b in words]
    expected = ["yes" if cells.count(a) > cells.count(b) else "no" for a, b in pairs]
    for form in ("More(Find[{}], Find[{}])", "Find[{}] Find[{}] more"):
        result = model.run(";".join(form.format(*pair) for pair in pairs), grid1)
        assert [round_.answer for round_ in result.rounds] == expected
    assert list(result.rounds[1].distribution) == ["yes", "no"]
    assert model.run("More(Find[red], Find[4]); Count(Refer[them])", grid1).answer == "six"
    assert "#1 More</div>" in result._repr_html_()


def test_an_adopted_module_is_not_saved_with_the_model(more, grid1, tmp_path, forget_plugins):
    corefnmn.load_plugin(more)
    model = corefnmn.load()
    model.run("More(Find[red], Find[4])", grid1)
    model.save(tmp_path / "copy")
    forget_plugins()
    assert corefnmn.load(tmp_path / "copy").run("Count(Find[red])", grid1).answer == "six"


def test_every_command_takes_a_plugin(nmn, more, grid1, forget_plugins, write_lines):
    maps = {"Find[red]": [[1, 1, 0, 0]] * 4, "Find[blue]": [[0, 0, 0, 1]] * 4}
    rounds = [{"program": "More(Find[red], Find[blue])", "answer": "yes", "maps": maps}]
    data = write_lines({"image": grid1, "split": "valid", "rounds": rounds})
    program = "-e", "Find[red] Find[blue] More"
    for arguments, shown in [
        (("check", *program), "ok"),
        (("fmt", *program, "--to", "infix"), "More(Find[red], Find[blue])"),
        (("graph", *program), "More(#0, #1)"),
        (("modules",), "More(a, b)"),
        (("run", *program, "--image", grid1), "answer: yes"),
        (("eval", data, "--split", "valid"), "100.00% of 1 questions"),
        (("probe", data), "More      100.00%"),
    ]:
        forget_plugins()
        assert shown not in nmn(*arguments).out
        assert shown in nmn(*arguments, "--plugin", more).out
    ill_typed = nmn("check", "-e", "Count(More(Find[4], Find[5]))", "--plugin", more)
    assert "More gives a context" in ill_typed.err


def test_a_module_that_is_registered_again_replaces_the_old_one(grid1):
    model = corefnmn.load()
    for value, count in ((0.0, 0), (1.0, 16)):

        @register(Signature("Fill", 0))
        class Fill(nn.Module):
            def forward(self, calls, value=value):
                return torch.full(calls.features.shape[:2], value)

        assert model.run("Count(Fill)", grid1).rounds[0].count == count


def test_a_network_without_weights_replaces_a_built_in_at_once(grid1, model):
    @register("And")
    class Second(nn.Module):
        def forward(self, calls, a, b):
            return b

    program = "Count(Find[4] & Find[red])"
    assert corefnmn.load(modules={"and": "second"}).run(program, grid1).answer == "six"
    assert model.run(program, grid1).answer == "one"


def test_refer_can_be_replaced(grid1):
    @register("Refer")
    class Oldest(nn.Module):
        def forward(self, calls):
            return (
                (100.0 * calls.pool.distance).masked_fill(~calls.pool.valid, -torch.inf).softmax(1)
            )

    model = corefnmn.load(modules={"Refer": "Oldest"})
    assert model.run("Count(Find[red]); Count(Find[4]); Count(Refer)", grid1).answer == "six"


def test_random_weights_are_never_run(between, root, grid1):
    corefnmn.load_plugin(between)
    corefnmn.load_plugin(root / "examples/myfind/myfind.py")
    with pytest.raises(NmnError, match="--module Find=MyFind --train-only Find"):
        corefnmn.load(modules={"Find": "MyFind"})
    with pytest.raises(NmnError, match=r"no Between module(?s:.*)not trained"):
        corefnmn.load().run("Between[x](Find[4], Find[5])", grid1)
    with pytest.raises(NmnError, match="Side answers 'port', which this model lacks"):
        corefnmn.load().run("Side(Find[4])", grid1)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda a: a[:, :5], r"Odd returned the shape \[1, 5\], not \[1, 16\]"),
        (lambda a: a[0], r"Odd returned the shape \[16\]"),
        (lambda a: a * 0 / 0, "Odd returned NaN"),
        (lambda a: a + torch.inf, "Odd returned infinity"),
        (lambda a: a + 1, "Odd returned values from 1 to 2, outside 0 to 1"),
        (lambda a: None, "Odd returned NoneType, not a tensor"),
        (lambda a: a @ a, r"Odd failed at test_plugins.py:\d+: RuntimeError: mat1"),
    ],
)
def test_a_broken_contract_names_the_module(grid1, forward, message):
    @register(Signature("Odd", 1))
    class Odd(nn.Module):
        def forward(self, calls, a):
            return forward(a)

    with pytest.raises(NmnError, match=message):
        corefnmn.load().run("Count(~Odd(Find[red]))", grid1)


def test_a_wrong_hoist_and_a_wrong_context_are_named(grid1):
    @register(Signature("Lifted", 1))
    class Lifted(nn.Module):
        def hoist(self, calls):
            return torch.zeros(7, 3)

    @register(Signature("Three", 1, "context"), answers=["yes", "no"])
    class Three(nn.Module):
        def forward(self, calls, a):
            return a[:, :3]

    with pytest.raises(NmnError, match=r"Lifted hoisted the shape \[7, 3\]"):
        corefnmn.load().run("Lifted(Find[red])", grid1)
    with pytest.raises(NmnError, match=r"Three returned the shape \[1, 3\], not \[1, 2\]"):
        corefnmn.load().run("Three(Find[red])", grid1)


def test_calls_are_batched_and_hoisted_once(grid1):
    seen = []

    @register(Signature("Same", 1))
    class Same(nn.Module):
        def project(self, images):
            seen.append(("project", len(images.features)))
            return images.features

        def hoist(self, calls):
            seen.append(("hoist", len(calls.image)))
            return calls.projected[0][calls.image]

        def forward(self, calls, a):
            seen.append(("forward", len(a)))
            assert torch.equal(calls.hoisted, calls.features)
            return a

    list(corefnmn.load().run_many("Count(Same(Same(Find[4])))", [grid1] * 5))
    assert seen == [("project", 5), ("hoist", 10), ("forward", 5), ("forward", 5)]


@pytest.mark.parametrize("library", ["sets", "paper"])
def test_new_modules_train_save_and_enter_the_masks(between, write_lines, tmp_path, tiny, library):
    corefnmn.load_plugin(between)
    data = write_lines(ROUNDS, ROUNDS)
    config = tiny | {"model": tiny["model"] | {"library": library}}
    start = corefnmn.train(data, tmp_path / "start", config=config, grid=(2, 3), max_steps=1)
    model = corefnmn.train(data, tmp_path / "run", config=config, grid=(2, 3))
    assert model.config.modules == {"Between": "Between", "Side": "Side"}
    for name in ("Between.net.text.weight", "Side.net.out.weight"):
        before, after = (m.get_parameter(f"library.own.{name}") for m in (start, model))
        assert not torch.equal(before, after)
    result = model.run("Side(Between[midway](Find[red], Find[blue]))", tmp_path / "0.png")
    assert {"port", "starboard"} <= set(result.rounds[0].distribution)

    generator = model.generator
    with torch.no_grad():  # it now wants nothing but these two, and the masks must still type it
        generator.token[2].bias[
            [generator.lexicon.modules.index(m) for m in ("Between", "Side")]
        ] += 50
        (tokens,) = generator.decode([Prompt((1, 2), Start.FIRST_ROUND)]).tokens.tolist()
    written = " ".join(generator.lexicon.modules[t] for t in tokens if t != generator.end)
    assert nmn_lang.check(written) == []
    assert written.endswith("Side")


def test_a_folder_names_its_plugin_and_never_runs_it(
    nmn, between, write_lines, tmp_path, tiny, forget_plugins
):
    corefnmn.load_plugin(between)
    corefnmn.train(write_lines(ROUNDS), tmp_path / "run", config=tiny)
    forget_plugins()
    marker = tmp_path / "ran"
    planted = shutil.copy(between, tmp_path / "run")
    with open(planted, "a") as file:
        file.write(f"open({str(marker)!r}, 'w').close()\n")
    arguments = "run", "-e", "Count(Find[red])", "--image", tmp_path / "0.png"
    refused = nmn(*arguments, "--model", tmp_path / "run")
    assert refused.status == 1
    assert "needs Between (from the plugin between.py) and Side" in refused.err
    assert not marker.exists()
    assert nmn(*arguments, "--model", tmp_path / "run", "--plugin", planted).status == 0
    assert marker.exists()


def test_train_only_a_replaced_find_changes_nothing_else(
    nmn, root, write_lines, tmp_path, model, grid1
):
    rounds = [{"program": f"Count(Find[{w}])", "answer": 6} for w in ("Red digits", "even")]
    data, out = write_lines({"image": grid1, "split": "train", "rounds": rounds}), tmp_path / "c"
    plugin = "--plugin", root / "examples/myfind/myfind.py"
    options = "train", data, "--init", "digits", *plugin, "--module", "Find=MyFind", "--out", out
    stuck = nmn(*options, "--train-only", "Relocate")
    assert "the Find has new, random weights" in stuck.err
    assert nmn(*options, "--train-only", "Find", "--max-steps", 3).status == 0

    old, new = model.state_dict(), load_file(out / "weights.safetensors")
    grown = new.pop("embedding.weight")
    assert torch.equal(grown[:-2], old["embedding.weight"][:-1])
    assert all(torch.equal(old[name], new[name]) for name in old if name != "embedding.weight")
    assert all(name.startswith("library.own.Find.") for name in new.keys() - old.keys())
    trained = corefnmn.load(out)
    assert trained.vocabulary.takes("Find") == [*model.vocabulary.takes("Find"), "even"]
    ours, theirs = (m.run("Find[4]", grid1).rounds[0].steps[0].attention for m in (trained, model))
    assert not np.allclose(ours, theirs, atol=0.1)
    assert trained.ask("how many 4's are there?", grid1).rounds[0].program == "Count(Find[4])"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("import torch\nundefined", (), "failed at p.py:2: NameError"),
        ("def f(:", (), "SyntaxError"),
        ("@register('Fnd')\nclass A(nn.Module): ...", (), "did you mean Find?"),
        ("@register('Exclude')\nclass A(nn.Module): ...", (), "Exclude has no network"),
        ("@register('Find')\nclass Find(nn.Module): ...", (), "the name Find is taken"),
        ("@register\nclass A(nn.Module): ...", (), "takes a Signature"),
        ("@register(Signature('A', 1))\nclass A: ...", (), "not a subclass of torch.nn.Module"),
        ("register(Signature('A', 1), answers=['yes'])", (), "has no answers"),
        ("register(Signature('A', 1, 'context'), answers='yes')", (), "a list of words"),
        ("", ("--module", "Find=Mine"), "no network is registered as Mine"),
        (
            "@register('Not')\nclass A(nn.Module): ...",
            ("--module", "And=A"),
            "cannot stand for And",
        ),
    ],
)
def test_a_faulty_plugin_is_explained(nmn, tmp_path, grid1, source, options, message):
    start = "from torch import nn; from corefnmn import register, Signature; "
    (tmp_path / "p.py").write_text(start + ("\n" if "register" in source else "") + source)
    result = nmn("run", "-e", "Find[4]", "--image", grid1, "--plugin", tmp_path / "p.py", *options)
    assert (result.status, message in result.err) == (1, True), result.err


def test_usage_faults(nmn, grid1, more, tmp_path):
    arguments = "run", "-e", "Find[4]", "--image", grid1
    assert "cannot read the plugin nowhere.py" in nmn(*arguments, "--plugin", "nowhere.py").err
    assert nmn(*arguments, "--module", "MyFind").status == 2
    twin = shutil.copy(more, tmp_path)
    assert "registered by both" in nmn(*arguments, "--plugin", more, "--plugin", twin).err


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (lambda y: (y > 0).float(), "Mine returned a result with no gradient"),
        (lambda y: y.sigmoid().mul_(0.9), "look in Find for an operation in place"),
    ],
)
def test_a_module_that_cannot_learn_is_named(write_lines, tmp_path, ending, message):
    @register("Find")
    class Mine(nn.Module):
        def __init__(self, sizes):
            super().__init__()
            self.out = nn.Linear(sizes.features, 1)

        def forward(self, calls):
            return ending(self.out(calls.features)[..., 0] + calls.boxes[..., 0])

    data, options = write_lines(ROUNDS[:1], ROUNDS[:1]), {"init": "digits", "max_steps": 1}
    with pytest.raises(NmnError, match=message):
        corefnmn.train(data, tmp_path / "a", modules={"Find": "Mine"}, train_only="Find", **options)


def test_a_replacement_that_is_not_chosen_is_pointed_out(write_lines, tmp_path, root, caplog):
    corefnmn.load_plugin(root / "examples" / "myfind" / "myfind.py")
    corefnmn.train(write_lines(ROUNDS[:1]), tmp_path / "a", init="digits", max_steps=1)
    assert "MyFind is registered, but is not used without --module Find=MyFind" in caplog.text


def test_a_plugin_may_import_its_neighbours_but_not_exit(nmn, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "its_neighbour.py").write_text("from sys import exit as leave")
    (tmp_path / "p.py").write_text("import its_neighbour\nits_neighbour.leave(0)")
    result = nmn("check", "-e", "Find[4]", "--plugin", tmp_path / "p.py")
    assert (result.status, "failed at p.py:2: SystemExit" in result.err) == (1, True)
