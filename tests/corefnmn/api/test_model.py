import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from PIL import Image

import corefnmn
from corefnmn.core.model_folder import find_folder
from corefnmn.text import digits
from nmn_lang import Count, Find, NmnError, Program, parse, registered
from nmn_lang.strategies import programs

DIALOG = """
caption Find[red]
let flat = Find[flat]
Count(Refer[them] & flat)
~flat
Exist(Refer[them] & Find[4])
Describe[color](Relocate[left](Refer[it]))
"""
WORDS = {s.name: digits.vocabulary().takes(s.name) for s in registered()}


def answers(result):
    return [round_.answer for round_ in result.rounds]


def test_the_json_of_a_dialog(model, grid1):
    result = json.loads(json.dumps(model.run(DIALOG, grid1).to_json()))
    assert (result["image"], result["model"], result["warnings"]) == (grid1, "digits", [])
    assert (result["caption"]["program"], result["caption"]["answer"]) == (
        "caption Find[red]",
        None,
    )
    count, peek, exist, describe = result["rounds"]
    assert count["program"] == "let flat = Find[flat]\nCount(Refer[them] & flat)"
    assert (count["answer"], count["count"], peek["answer"]) == ("four", 4, None)
    assert "count" not in exist
    assert 0.9 < describe["confidence"] <= 1
    assert [(s["id"], s["module"], s["text"], s["inputs"]) for s in count["steps"]] == [
        (1, "Find", "flat", []),
        (2, "Refer", "them", []),
        (3, "And", None, [2, 1]),
        (4, "Count", None, [3]),
    ]
    assert np.shape(count["steps"][0]["attention"]) == (4, 4)
    assert "attention" not in count["steps"][-1]
    assert peek["steps"][0] == count["steps"][0]
    pool = exist["steps"][0]["pool"]
    assert [(e["round"], e["step"]) for e in pool] == [(0, 0), (0, 0), (1, 1), (1, 3)]
    assert [e["weight"] for e in pool] == pytest.approx([0, 0, 0, 1], abs=0.05)
    assert pool[3]["text"] == "Count(Refer[them] & flat): four"


@pytest.mark.slow
@settings(max_examples=40)
@given(program=programs(texts=WORDS))
def test_the_programs_in_a_result_run_again(model, grid1, program):
    first = model.run(program, grid1)
    turns = [first.caption] * bool(first.caption) + first.rounds
    if turns:
        again = model.run("\n".join(turn.program for turn in turns), grid1)
        assert [a for a in answers(again) if a] == [a for a in answers(first) if a]
        assert len(again.rounds) == len(first.rounds)


def test_a_name_before_a_peek_before_the_caption_runs_again(model, grid1):
    first = model.run("let a = Find[red]; a; let b = ~a; b; caption b; Count(Refer & a)", grid1)
    source = "\n".join(turn.program for turn in [first.caption, *first.rounds])
    assert answers(model.run(source, grid1)) == answers(first) == [None, None, "zero"]


def test_a_dialog_goes_on_and_survives_errors(model, grid1):
    dialog, results = model.dialog(grid1), []
    for line in DIALOG.strip().split("\n"):
        with pytest.raises(NmnError, match="zebra"):
            dialog.run("Count(Find[red]); Count(Find[zebra])")
        results.append(dialog.run(line))
    whole = model.run(DIALOG, grid1)
    assert [a for result in results for a in answers(result)] == answers(whole)
    assert results[-1].answer == whole.answer == "violet"
    assert dialog.program == parse(DIALOG)


def test_many_images_give_what_each_gives_alone(model, root):
    images = sorted((root / "examples" / "images").glob("*.png")) * 25  # more than one batch
    source = "Count(Find[blue]); Count(Refer & Find[flat])"
    source += "; Exist(Find[8]); Refer"  # the first image has no 8, so its Refer weighs otherwise
    alone = [model.run(source, image) for image in images[:3]]
    assert len({tuple(answers(result)) for result in alone}) == 3
    for result, expected in zip(model.run_many(source, images), alone * 25, strict=True):
        assert answers(result) == answers(expected)
        weights = [r.rounds[-1].steps[0].weights for r in (result, expected)]
        np.testing.assert_allclose(*weights, atol=1e-4)
    with pytest.raises(NmnError, match="a list of images"):
        model.run_many(source, np.array(Image.open(images[0])))


def test_a_program_is_text_a_program_or_a_tree(model, grid1):
    tree = Count(Find("red"))
    assert {model.run(p, grid1).answer for p in ("Find[red] Count", tree, Program([tree]))} == {
        "six"
    }


def test_counts_from_zero_to_sixteen(model, grid1):
    source = "Count(Find[red] & ~Find[red]); Count(Find[flat] | Find[stroke]); Count(Refer[them])"
    assert [(r.answer, r.count) for r in model.run(source, grid1).rounds] == [
        ("zero", 0),
        ("sixteen", 16),
        ("sixteen", 16),
    ]


def test_refer_reaches_far_back(model, grid1):
    source = "Count(Find[blue]); Count(Find[green]);" + "Exist(Find[8]);" * 40
    assert answers(model.run(source + "Count(Refer); Count(Refer[blue])", grid1))[-2:] == [
        "two",
        "three",
    ]


def test_refer_passes_over_a_describe_of_nothing(model, grid1):
    source = "Exist(Find[4]); Describe[color](Relocate[above](Refer)); Describe[number](Refer)"
    assert model.run(source, grid1).answer == "4"


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        (
            "Describe[color](Find[red])",
            "round 1: Describe[color] needs one cell, but its input has 6",
        ),
        ("Describe[color](Find[8])", "its input has none"),
        ("Count(Find[red]); Count(Refer[blue])", "round 2: nothing in the pool fits Refer[blue]"),
        ("Count(Find[blue] & Find[4]); Count(Refer[blue])", "nothing in the pool fits"),
        ("Count(Find[8]); Count(Refer)", "nothing in the pool fits Refer[it]"),
        ("Count[red](Find[4])", "ignores the text of Count"),
        ("let x = Find[4]; Count(Find[5])", "'x' is never used"),
    ],
)
def test_a_doubtful_round_is_answered_with_a_warning(model, grid1, source, warning):
    result = model.run(source, grid1)
    assert result.answer is not None
    assert len(result.warnings) == 1
    assert warning in result.warnings[0]


def test_a_module_that_the_model_lacks_is_named(model, grid1, own_modules):
    with pytest.raises(NmnError, match="no More module"):
        model.run("More(Find[red], Find[blue])", grid1)


def test_autocast(model, grid1):
    with torch.autocast("cpu", torch.bfloat16):
        assert answers(model.run(DIALOG, grid1)) == ["four", None, "yes", "violet"]


def test_answers_come_from_the_networks(grid1):
    model = corefnmn.load()
    with torch.no_grad():
        model.library.nets.Find.bias.fill_(1e3)
    assert model.run("Count(Find[red])", grid1).answer == "sixteen"


def test_running_leaves_a_training_model_as_it_was(model, grid1):
    training = corefnmn.load().train()
    assert training.run(DIALOG, Image.open(grid1)).answer == "violet"
    assert all(module.training for module in training.modules())
    torch.testing.assert_close(training.cpu().state_dict(), model.state_dict(), rtol=0, atol=0)


def test_the_shipped_model_is_small_and_saves_whole(model, grid1, tmp_path):
    assert sum(path.stat().st_size for path in find_folder("digits").path.iterdir()) < 5_000_000
    model.save(tmp_path / "copy")
    copy = corefnmn.load(tmp_path / "copy", "cpu")
    assert (
        copy.run(DIALOG, grid1).to_json()["rounds"] == model.run(DIALOG, grid1).to_json()["rounds"]
    )
    with pytest.raises(NmnError, match="already holds a model"):
        model.save(tmp_path / "copy")


def edit(name, old, new):
    return lambda folder: (folder / name).write_text((folder / name).read_text().replace(old, new))


def zero_the_end(folder):
    path = folder / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))


def truncate(folder):
    path = folder / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "there is no model at"),
        (lambda folder: (folder / "vocabulary.json").unlink(), "it has no vocabulary.json"),
        (truncate, "weights.safetensors is truncated"),
        (zero_the_end, "weights.safetensors is damaged"),
        (edit("config.json", '"version": 2', '"version": 4'), "format version 4"),
        (edit("config.json", "corefnmn-model", "other"), "not in the format"),
        (edit("config.json", "}", ""), "not valid JSON"),
        (edit("config.json", '"text_size": 64', '"text_size": 32'), "has shape"),
        (edit("config.json", '"text_size": 64', '"text_size": -1'), "text_size"),
        (edit("vocabulary.json", '"counts"', '"other"'), "counts: field required"),
    ],
)
def test_a_damaged_model_is_named(tmp_path, damage, message):
    folder = shutil.copytree(find_folder("digits").path, tmp_path / "model")
    damage(folder)
    with pytest.raises(NmnError, match=message):
        corefnmn.load(folder)


def test_drawing_on_a_result_leaves_the_seen_image_alone(model, grid1):
    seen = model.see(grid1)
    model.run("Find[red]", seen).pixels[:] = 0
    assert model.run("Find[red]", seen).pixels.any()


def test_the_networks_mode_follows_the_models():
    model = corefnmn.load("digits", "cpu")
    assert (model.network.training, model.train().network.training) == (False, True)
