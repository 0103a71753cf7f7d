"""`nmn train --init photo` and `nmn probe`, on tiny networks that are told what they see."""

import gzip
import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import corefnmn
from corefnmn import NmnError, Signature
from corefnmn.datasets.jsonl.records import Record, Round
from corefnmn.families.photo import heads
from corefnmn.families.photo.own_answers import in_general
from corefnmn.families.photo.reader import Reader
from corefnmn.families.photo.settings import read_heads
from corefnmn.families.photo.tuning.lessons import idle_words
from corefnmn.families.photo.tuning.network import Head
from corefnmn.families.photo.tuning.objective import PhotoObjective
from nmn_lang import parse

pytestmark = pytest.mark.slow
LEFT, RIGHT = [0.0, 0.1, 0.4, 0.9], [0.6, 0.1, 1.0, 0.9]


def about(image, *rounds, **keys):
    """A line. Each round is (program, answer), or a dict."""
    rounds = [r if isinstance(r, dict) else {"program": r[0], "answer": r[1]} for r in rounds]
    return {"image": image, "rounds": rounds} | keys


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def test_a_head_as_a_parameter_weighs_as_the_stored_one():
    weights = {"a": 2.0, "b": -1.0}
    evidence = heads.Evidence("h", {"x": {"a": 1, "new": 9}, "y": {"a": 0.5, "b": 1}, "z": {}})
    expected = [*heads.weigh(evidence, {"h": weights}).values()]
    assert Head(weights)(evidence, {}).tolist() == pytest.approx(expected)


def test_a_question_in_general():
    same = ["what color is the dog?", "What color is a teddy bear", "what color is it?"]
    assert set(map(in_general, same)) == {"what color is the thing?"}


def test_own_answers_are_learned_and_offered_only_to_like_questions(album, script, nmn):
    script.says = {"what color": ("red", "blue"), "doing": "sleeping"}
    asked = "Describe[what color is it](Find[{}])".format
    lines = [
        about(album.photo((noun, box)), (asked(noun), answer))
        for noun in ("cup", "dog", "car")
        for box, answer in ((LEFT, "Warm"), (RIGHT, "cool"))
    ]
    script.says |= {"is there": "yes", "are there": "yes"}
    tuned = album.train(*lines, train_only="Describe", learning_rate=0.02)
    photo = album.photo(("kite", LEFT), ("bus", RIGHT))
    assert [tuned.run(asked(noun), photo).answer for noun in ("kite", "bus")] == ["warm", "cool"]
    other = tuned.run("Describe[what is it doing](Find[kite])", photo).rounds[0]
    assert (other.answer, "warm" in other.distribution) == ("sleeping", False)
    assert [line["valid_accuracy"] for line in metrics(album.folder / "run")] == [0, 1]
    assert len(set(script.asked)) == 3 * 3 + 2 * 3 + 1
    assert len(script.asked) == 6 * 3 + 2 * 3 + 3  # in ten steps, each photo's questions once
    listed = " ".join(nmn("modules", "--model", album.folder / "run").out.split())
    assert re.search("a count from zero to sixty-four.*was taught: warm cool", listed)

    album.model, new = album.folder / "run", about(photo, (asked("kite"), "pale"))
    again = album.train(new, out="again", steps=1, least_count=1)
    said = again.run(asked("bus"), photo).rounds[0]
    assert (said.answer, "pale" in again.reader.words.taught) == ("cool", True)


def test_boxes_teach_the_heads_and_few_examples_move_them_little(album, script):
    script.says = {"dog": "yes"}
    round_ = {"program": "Count(Find[dog])", "answer": 1, "maps": {"Find[dog]": {"boxes": [LEFT]}}}
    photo = album.photo(("dog", LEFT), ("dog", RIGHT, -0.2))

    def second_dog(model):
        return model.run("Find[dog]", photo).rounds[0].steps[0].attention[1]

    options = {"train_only": "Find", "learning_rate": 0.3}
    start, held = corefnmn.load(album.model), album.train(about(photo, round_), **options)
    free = album.train(about(photo, round_), out="free", anchor=0, **options)
    assert second_dog(free) < 0.5 < second_dog(start) == pytest.approx(second_dog(held), abs=0.05)
    assert json.loads((album.folder / "run/config.json").read_text())["version"] == 2
    assert free.network.head_weights["count"] == start.network.head_weights["count"]


@pytest.mark.filterwarnings("error:Converting a tensor with requires_grad")
def test_each_module_passes_its_gradient_to_its_head(album, script):
    script.says = {"what is": "dog", "there": "yes"}
    rounds = [
        ("Exist(Filter[asleep](Find[dog]) & Relocate[behind](Find[cup]))", "yes"),
        ("Exist(Filter[asleep](Most[left](Find[dog])))", "yes"),
        ("Count(Find[dog]) > Count(Same[color](Find[cup]))", "yes"),
        ("Describe[color](Find[dog]) == Describe[color](Find[cup])", "no"),
        ("Describe[is it on the left](Find[dog])", "no"),
        ("Describe[is it hot or cold](Find[cup])", "hot"),
        ("Describe[is it wet](Find[cup])", "yes"),
        ("Describe[what is it](Refer[it])", "dog"),
    ]
    album.train(about(album.photo(("dog", LEFT), ("cup", RIGHT)), *rounds), steps=1)
    start, tuned = (read_heads(folder) for folder in (album.model, album.folder / "run/last"))
    assert {head for head in start if start[head] == tuned[head]} == {"exist", "options"}


def test_only_words_that_mean_nothing_to_a_module_become_idle():
    count = parse("Count(Find[dog])").statements[0]
    questions = ["tally up the dogs", "count the other dogs", "count the dogs by the sofa"] * 2
    rounds = [Round(count, question, "", "", {}) for question in [*questions, "sum the dogs"]]
    assert idle_words([Record("", "", rounds)], least_count=2) == ["tally up"]


def test_a_run_that_validates_worse_leaves_the_starting_model(album, script):
    script.says = {"dog": "yes"}
    photo, asked = album.photo(("dog", LEFT)), "Exist(Find[dog])"
    lines = about(photo, (asked, "no")), about(photo, (asked, "yes"), split="valid")
    best = album.train(*lines, anchor=0, learning_rate=0.5)
    assert best.network.head_weights == corefnmn.load(album.model).network.head_weights
    assert corefnmn.load(album.folder / "run/last").run(asked, photo).answer == "no"


def test_a_plugin_learns_from_boxes_and_is_saved_and_probed(album, root, nmn, forget_plugins):
    plugin, lines = root / "examples/myfind/myfind.py", []
    for other in ("dog", "car", "bus", "kite"):
        for box, rest in ((LEFT, RIGHT), (RIGHT, LEFT)):
            objects = [{"box": box, "labels": ["widget"]}, {"box": rest, "labels": [other]}]
            photo = album.photo(("cup", box), (other, rest))
            lines.append(about(photo, ("Exist(Find[widget])", "yes"), objects=objects, version=3))
    data, run = album.data(*lines), album.folder / "run"
    before = nmn("probe", data, "--model", album.model, "--split", "train", "--json")
    assert json.loads(before.out)["modules"]["Find"]["accuracy"] == 0
    corefnmn.load_plugin(plugin)
    with pytest.raises(NmnError, match="has not been trained with MyFind"):
        corefnmn.load(album.model, modules={"Find": "MyFind"})
    with pytest.raises(NmnError, match="Find has new, random weights"):
        album.train(*lines, modules={"Find": "MyFind"}, train_only="Count")
    album.train(*lines, modules={"Find": "MyFind"}, train_only="MyFind", learning_rate=0.01)
    forget_plugins()
    options = "--model", run, "--split", "train", "--json"
    assert "needs MyFind (from the plugin myfind.py)" in nmn("probe", data, *options).err
    after = json.loads(nmn("probe", data, *options, "--plugin", plugin).out)["modules"]
    assert {name: score["accuracy"] for name, score in after.items()} == {"Find": 1, "Exist": 1}


def test_the_stored_version_3_gives_what_it_gave(album, root, script):
    stored, networks = root / "tests/stored/3/photo", (album.model / "config.json").read_text()
    shutil.copytree(stored, album.model, dirs_exist_ok=True)
    packed = (stored / "weights.safetensors.gz").read_bytes()
    (album.model / "weights.safetensors").write_bytes(gzip.decompress(packed))
    for path in map(json.loads(networks)["model"].get, ("detector", "vqa", "text_encoder")):
        (album.model / Path(path).name).symlink_to(path)
    corefnmn.load_plugin(root / "examples/myfind/myfind.py")
    script.says, photo = {"what color": "red"}, album.photo(("cup", LEFT), ("dog", RIGHT))
    (round_,) = (
        corefnmn.load(album.model).run("Describe[what color is it](Find[cup])", photo).rounds
    )
    expected = json.loads((stored / "expected.json").read_text())
    assert round_.steps[0].attention.tolist() == pytest.approx(expected["map"], abs=1e-3)
    assert round_.distribution == pytest.approx(expected["answers"], abs=1e-3)


def test_new_modules_learn_from_answers_alone(album, script):
    @corefnmn.register(Signature("Pick", 1))
    class Pick(nn.Module):
        def __init__(self, sizes):
            super().__init__()
            self.score = nn.Linear(sizes.features, 1)

        def forward(self, calls, a):
            return a * (8 * self.score(calls.features)[..., 0]).sigmoid()

    @corefnmn.register(Signature("Mood", 1, "context"), answers=["glad", "sad"])
    class Mood(nn.Module):
        def __init__(self, sizes):
            super().__init__()
            self.score = nn.Linear(sizes.features, 2)

        def forward(self, calls, a):
            return self.score(calls.weighted_sum(calls.images.features, a))

    programs = "Count(Pick(Find[thing]))", "Mood(Find[thing])"
    cases = {("cup", "cup"): ("two", "glad"), ("dog", "dog"): ("zero", "sad")}
    photos = [album.photo(*zip(nouns, (LEFT, RIGHT), strict=True)) for nouns in cases]
    pairs = list(zip(photos, cases.values(), strict=True))
    lines = [about(photo, *zip(programs, truth, strict=True)) for photo, truth in pairs]
    with pytest.raises(NmnError, match="has not been trained with Mood"):
        corefnmn.load(album.model).run(programs[1], photos[0])
    tuned = album.train(*lines, learning_rate=0.05)
    for photo, truth in pairs:
        assert tuple(r.answer for r in tuned.run("\n".join(programs), photo).rounds) == truth


def test_refer_learns_which_thing_gives_the_true_answer(album, script, monkeypatch):
    monkeypatch.setattr(Reader, "things_in", lambda *_: ())
    script.says = {"color is the cup": "red", "color is the bus": "blue", "there": "yes"}
    photo = album.photo(("cup", LEFT), ("bus", RIGHT))
    programs = ["Exist(Find[cup])", "Exist(Find[bus])", "Describe[what color is it](Refer[it])"]
    before = corefnmn.load(album.model).run("\n".join(programs), photo).answer
    (other,) = {"red", "blue"} - {before}
    line = about(photo, *zip(programs, ["yes", "yes", other], strict=True))
    tuned = album.train(line, train_only="Refer", anchor=0, learning_rate=0.05)
    assert tuned.run("\n".join(programs), photo).answer == other


def test_the_generator_learns_from_lines_with_and_without_photos(album, caplog):
    photo = album.photo(("cup", LEFT))
    rounds = [
        {"question": "tally all cups", "program": "Count(Find[cup])", "answer": 1},
        {"question": "what about mugs", "program": "Exist(Find[cup])", "answer": "yes"},
    ]
    text = about(None, {"question": "any dogs", "program": "Exist(Find[dog])"}, version=3)
    with caplog.at_level("INFO", "corefnmn"):
        recipe = {"anchor": 0, "learning_rate": 0.03, "wordings": 0, "steps": 25, "least_count": 1}
        album.train(about(photo, *rounds), text, train_only="generator", **recipe)
    assert "can write 2 of the 3 questions' programs" in caplog.text
    asked = corefnmn.load(album.folder / "run/last").ask(["tally all cups", "any dogs"], photo)
    assert [r.program for r in asked.rounds] == ["Count(Find[cups])", "Exist(Find[dogs])"]


def test_a_resumed_run_is_the_same_run(tiny_photo, write_lines, tmp_path, monkeypatch):
    """On the tiny networks themselves, whose results round otherwise in another batch."""
    dialog = [
        {"question": "is there a cup", "program": "Exist(Find[cup])", "answer": "yes"},
        {"program": "Count(Find[big red dog])", "answer": 2},
        {"program": "Describe[what is it doing](Refer[it])", "answer": "waiting"},
        {"question": "what color is the sofa", "answer": "teal"},
    ]
    data = write_lines(
        dialog, dialog[1:], dialog[::-3], [{"program": "Count(Find[x])", "answer": 3}]
    )
    recipe = {
        "steps": 4,
        "batch_size": 2,
        "validate_every": 2,
        "validation_images": 1,
        "wordings": 2,
    }

    def train(name, **options):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"{name} cache"))
        config = {"training": recipe}
        corefnmn.train(
            data, tmp_path / name, init=tiny_photo, config=config, device="cpu", **options
        )
        return {path.name: path.read_bytes() for path in (tmp_path / name / "last").iterdir()}

    whole, batch = train("whole"), PhotoObjective.batch
    with monkeypatch.context() as patch:
        patch.setattr(
            PhotoObjective, "batch", lambda o, step, p: 1 / (3 - step) and batch(o, step, p)
        )
        with pytest.raises(ZeroDivisionError):
            train("broken")
    assert train("broken", resume=True) == whole
    assert [line["step"] for line in metrics(tmp_path / "broken")] == [0, 2, 4]
    start, tuned = (corefnmn.load(f).reader.nets for f in (tiny_photo, tmp_path / "whole/last"))
    assert not torch.equal(start.generator.tagger.weight, tuned.generator.tagger.weight)
    assert torch.equal(start.prior[1].weight, tuned.prior[1].weight)


def test_the_probe_names_regions_and_says_which_boxes_have_none(album, script, nmn, caplog):
    script.says = {"what color": ("red", "blue"), "dog": "yes"}
    photo = album.photo(("dog", LEFT), ("dog", RIGHT, -0.2))
    left, tiny = {"boxes": [LEFT]}, {"boxes": [[0.45, 0, 0.5, 0.1]]}
    rounds = [
        {"program": "Describe[what color is it](Find[dog])", "answer": "Red"},
        {"program": "Count(Refer[it])", "answer": 1, "maps": {"Refer[it]": left}},
        {"program": "Exist(Find[cat])", "answer": "yes", "maps": {"Find[cat]": tiny}},
    ]
    rounds[0]["maps"] = {"Find[dog]": left}
    data, traces = album.data(about(photo, *rounds, split="valid")), album.folder / "traces"
    ran = nmn("probe", data, "--model", album.model, "--json", "--traces", traces)
    found = json.loads(ran.out)["modules"]
    assert found["Find"]["worst"][0]["fault"].startswith("took region 1")
    assert (found["Describe"]["accuracy"], found["Refer"]["accuracy"]) == (1, 1)
    assert "true maps left out: 1, as the model has no region" in caplog.text
    assert "took region 1" in (traces / "Find-1.html").read_text()


def test_faults_are_named_before_anything_is_written(album, nmn):
    photo, good = album.photo(("dog", LEFT)), ("Exist(Find[dog])", "yes")
    (album.folder / "broken.png").write_bytes(b"no")
    outside = {
        "program": good[0],
        "answer": "yes",
        "maps": {"Find[dog]": {"boxes": [[0, 0, 30, 5]]}},
    }
    cells = outside | {"maps": {"Find[dog]": [[0, 1], [0, 0]]}}
    unanswered = about(photo, {"question": "why"}, split="valid", version=2)
    for line, options, message in [
        (about(photo, good, ("Exist(Find[not dog])", "no")), (), r"data.jsonl:2: round 2.*'not'"),
        (about("broken.png", good), (), r"data.jsonl:2: .*broken.png"),
        (about(photo, outside), (), r"data.jsonl:2: round 1: the box .* lies outside"),
        (
            about(photo, cells),
            (),
            r"data.jsonl:2: round 1: .* has cells, and the model has regions",
        ),
        (unanswered, (), "has no answers to validate on"),
        (about(photo, good), ("--grid", "4x4"), "has no setting 'grid'"),
        (about(photo, good), ("--train-only", "encoder"), "no part named 'encoder'"),
        (about(photo, good), ("--train-only", "generator"), "no training question has a program"),
    ]:
        data, out = album.data(about(photo, good), line), album.folder / "run"
        ran = nmn("train", data, "--init", album.model, "--out", out, *options)
        assert (ran.status, out.exists()) == (1, False)
        assert re.search(message, ran.err), ran.err
    assert "is not JSON Lines" in nmn("probe", album.model, "--model", album.model).err
