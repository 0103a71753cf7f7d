"""`nmn eval`, and parts of fitting and the benchmarks, on tiny networks and made-up dialogs."""

import json

import pytest
import torch
from PIL import Image

import corefnmn
from benchmarks import photo, photo_tuning
from corefnmn.backbones.embedders import Detector
from corefnmn.families.photo import heads
from corefnmn.families.photo.fitting.regression import Case, fit_head

QUESTIONS = ["is there a dog", "what color is it", "how many cats are there"]
ANSWERS = ["no", "brown", "2", "yes"]


@pytest.fixture
def files(tmp_path, coffee):
    """Two photos, as VisDial and GQA have them."""
    (tmp_path / "images").mkdir()
    for number in (1, 2):
        Image.open(coffee).resize((60, 40)).rotate(90 * number).save(
            tmp_path / f"images/{number}.jpg"
        )
    rounds = [
        {"question": n, "answer": n, "gt_index": n, "answer_options": [0, 1, 2, 3]}
        for n in range(3)
    ]
    dialogs = [{"image_id": n, "caption": "a man with a kite", "dialog": rounds} for n in (1, 2)]
    select = {"operation": "select", "argument": "dog (-)", "dependencies": []}
    semantic = [select, {"operation": "exist", "argument": "?", "dependencies": [0]}]
    asked = {"question": "Is there a dog?", "semantic": semantic}
    contents = {
        "visdial.json": {"data": {"questions": QUESTIONS, "answers": ANSWERS, "dialogs": dialogs}},
        "gqa.json": {
            str(n): asked | {"imageId": str(n), "answer": ANSWERS[3 * n - 3]} for n in (1, 2)
        },
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(json.dumps(content))
    return tmp_path


def test_json_lines_are_scored_by_exact_match_and_encoded_once(nmn, tiny_photo, files, monkeypatch):
    rounds = [{"program": "Exist(Scene)", "answer": a.title(), "type": a} for a in ("yes", "no")]
    lines = [{"image": "images/1.jpg", "split": "test", "rounds": [round_]} for round_ in rounds]
    lines += [lines[0], lines[0] | {"rounds": [{"question": "¿cuántas tazas hay?", "answer": "2"}]}]
    (files / "d.jsonl").write_text("\n".join(map(json.dumps, lines)))
    first = nmn("eval", files / "d.jsonl", "--model", tiny_photo, "--json")
    scores = json.loads(first.out)
    assert (scores["accuracy"], scores["confidence"], scores["unread"]) == (0.5, 0.75, 1)
    assert scores["by_type"] == {"no": 0, "yes": 1}
    monkeypatch.setattr(Detector, "detect", lambda *_: pytest.fail("it was not cached"))
    assert nmn("eval", files / "d.jsonl", "--model", tiny_photo, "--json").out == first.out


def test_visdials_ranks_are_those_that_the_challenge_scores(nmn, tiny_photo, files):
    data, ranks, lines = files / "data", files / "ranks.json", files / "lines.jsonl"
    nmn(
        "data",
        "visdial",
        "--val",
        files / "visdial.json",
        "--images",
        files / "images",
        "--out",
        data,
    )
    outputs = "--ranks-out", ranks, "--predictions", lines
    ran = nmn("eval", data, "--model", tiny_photo, "--split", "val", "--json", *outputs)
    scores = json.loads(ran.out)
    assert (scores["questions"], scores["short_answers"]["questions"]) == (6, 6)
    assert corefnmn.evaluation.ranking.score(ranks, files / "visdial.json").mrr == scores["mrr"]
    assert [json.loads(line)["round"] for line in lines.read_text().splitlines()] == [1, 2, 3] * 2
    assert "short answers: " in nmn("eval", data, "--model", tiny_photo, "--split", "val").out


def test_what_eval_refuses(nmn, tiny_photo, data, files):
    assert "has no photos" in nmn("eval", data, "--model", tiny_photo).err
    nmn(
        "data",
        "gqa",
        "--val",
        files / "gqa.json",
        "--images",
        files / "images",
        "--out",
        files / "g",
    )
    command = "eval", files / "g", "--model", tiny_photo, "--split", "val"
    assert "no answer options" in nmn(*command, "--ranks-out", files / "r.json").err
    assert "or gold" in nmn(*command, "--programs", "soft").err
    assert "of 2 questions" in nmn(*command, "--programs", "gold").out
    line = {"image": "images/1.jpg", "split": "test", "rounds": [{"question": "a?", "answer": "b"}]}
    (files / "d.jsonl").write_text(json.dumps(line))
    ran = nmn("eval", files / "d.jsonl", "--model", tiny_photo, "--programs", "gold")
    assert "has no gold program" in ran.err


def test_a_head_finds_the_weights_that_made_its_data():
    rng = torch.Generator().manual_seed(0)
    x = torch.randn(20_000, 2, generator=rng)
    is_yes = torch.bernoulli((2 * x[:, 0] - x[:, 1] + 0.5).sigmoid(), generator=rng)
    cases = [
        Case(heads.for_yes("", {"a": a, "b": b, "bias": 1}), ["yes" if truth else "no"])
        for (a, b), truth in zip(x.tolist(), is_yes, strict=True)
    ]
    assert fit_head(cases) == pytest.approx({"a": 2, "b": -1, "bias": 0.5}, abs=0.1)


def test_colors_in_captions():
    captions = ["A red bus and a black and white cat.", "A white man by two grey teddy bears"]
    assert photo.colored_things(captions) == {"bus": {"red"}, "teddy bear": {"gray"}}


def test_the_benchmark_of_tuning_words_its_own_answers():
    things = {"dog": torch.tensor([[0, 0, 0.2, 0.2]]), "cup": torch.tensor([[0, 0, 0.5, 0.5]])}
    asked = {"kind": "count", "program": "Count(Find[cup])", "answer": "one"}
    count, *own = photo_tuning.rounds_about(photo_tuning.Photo(None, things, [], [], [asked]))
    assert count["maps"] == {"Find[cup]": {"boxes": [[0, 0, 0.5, 0.5]]}}
    assert [round_["answer"] for round_ in own] == ["artifact", "fauna"]


def test_an_answer_is_right_in_any_spelling(album, script):
    script.says |= {"doing": "running", "legs": "4"}
    asked = [("what is it doing", answer) for answer in ("Running.", "sleeping")]
    asked += [("how many legs has it", answer) for answer in (4, "Four.", "4.0", "five")]
    rounds = [{"program": f"Describe[{text}](Find[dog])", "answer": a} for text, a in asked]
    data = album.data({"image": album.photo(("dog", (0.1, 0.1, 0.5, 0.5))), "rounds": rounds})
    scored = corefnmn.evaluate(data, album.model, split="train")
    assert list(scored.by_round.values()) == [1, 0, 1, 1, 1, 0]
