"""`nmn eval`, fitting and the benchmarks, on tiny networks and a few made-up dialogs."""

import json

import pytest
import torch
from PIL import Image

import corefnmn
from benchmarks import photo, photo_fit, photo_gqa, photo_tuning, photo_visdial
from corefnmn.backbones.embedders import Detector
from corefnmn.families.photo import heads
from corefnmn.families.photo.fitting import __main__ as fitting
from corefnmn.families.photo.fitting.regression import Case, fit_head
from corefnmn.families.photo.parser import History, PhotoParser
from nmn_lang.syntax.printers import infix

QUESTIONS = ["is there a dog", "what color is it", "how many cats are there"]
ANSWERS = ["no", "brown", "2", "yes"]


@pytest.fixture
def files(tmp_path, coffee):
    """Two photos, as VisDial, GQA, COCO and VisPro have them."""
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
    pronoun = {"current_pronoun": [10, 10], "reference_type": 0, "correct_NPs": [[3, 4]]}
    said = ["a man with a kite", "is it sunny", "yes", "is it red", "no"]
    contents = {
        "visdial.json": {"data": {"questions": QUESTIONS, "answers": ANSWERS, "dialogs": dialogs}},
        "gqa.json": {
            str(n): asked | {"imageId": str(n), "answer": ANSWERS[3 * n - 3]} for n in (1, 2)
        },
        "vispro.jsonl": {"sentences": [s.split() for s in said], "pronoun_info": [pronoun]},
        "coco.json": {
            "images": [{"id": 1, "width": 60, "height": 40}],
            "annotations": [{"image_id": 1, "category_id": 7, "bbox": [9, 9, 30, 20]}],
            "categories": [{"id": 7, "name": "cup"}, {"id": 8, "name": "dog"}],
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


@pytest.mark.slow
def test_fitting_writes_a_model_that_has_learned(tiny_photo, files, monkeypatch):
    pytest.importorskip("en_core_web_sm")
    monkeypatch.setattr(fitting.corpus, "_DRAWS", 3)
    monkeypatch.setattr(fitting.train_answers, "_DRAWS", 1)
    fitting.fit(
        dialogs=files / "visdial.json",
        vispro=files / "vispro.jsonl",
        visdial=files / "visdial.json",
        gqa=files / "gqa.json",
        instances=files / "coco.json",
        **dict.fromkeys(["visdial_images", "gqa_images", "coco_images"], (files / "images",)),
        out=files / "model",
        model=str(tiny_photo),
        epochs=12,
    )
    model = corefnmn.load(files / "model")
    assert {"find", "options"} <= model.network.head_weights.keys()
    assert model.encoder.settings.present != corefnmn.load(tiny_photo).encoder.settings.present
    parsed = PhotoParser(model.reader).parse(QUESTIONS[::2], [History()] * 2)
    assert [infix(u.program) for u in parsed] == ["Exist(Find[dog])", "Count(Find[cats])"]


def test_the_benchmarks_of_english(tiny_photo, files, capsys):
    photo_visdial.main(
        [str(files / "visdial.json"), str(files / "images"), "--model", str(tiny_photo)]
    )
    figures = json.loads(capsys.readouterr().out)
    assert figures["answered"] == {"questions": 6, "accuracy": 1}
    assert figures["a pronoun: without Refer"]["questions"] == 2
    # The two photos have the same dialog, so swapping them changes nothing.
    assert figures["ranks, shuffled photos"] == figures["ranks, own photos"]
    photo_gqa.main([str(files / "gqa.json"), str(files / "images"), "--model", str(tiny_photo)])
    figures = json.loads(capsys.readouterr().out)
    assert figures["all: model"]["questions"] == figures["all: network alone"]["questions"] == 2


def test_colors_in_captions():
    captions = ["A red bus and a black and white cat.", "A white man by two grey teddy bears"]
    assert photo.colored_things(captions) == {"bus": {"red"}, "teddy bear": {"gray"}}


def test_the_benchmark_of_modules_scores_one_half(tiny_photo, files, capsys):
    boxes = [[0, 0.2, 0.3, 0.3, 0.5], [1, 0.8, 0.3, 0.3, 0.5]]
    image = {"boxes": boxes, "captions": ["a brown cup"]}
    index = [{"image_id": i, "file": f"images/{i}.jpg"} | image for i in (1, 2)]
    (files / "index.json").write_text(json.dumps({"classes": ["cup", "dog"], "images": index}))
    asked = {"kind": "exist", "program": "Exist(Find[thing])"}
    lines = [asked | {"image": f"images/{i}.jpg", "answer": a} for i, a in ((1, "yes"), (2, "no"))]
    (files / "questions.jsonl").write_text("\n".join(map(json.dumps, lines)))
    photo.main([str(files), "--model", str(tiny_photo)])
    scores = json.loads(capsys.readouterr().out)
    assert scores["exist"] == {"questions": 1, "accuracy": 1, "confidence": 1}
    assert [scores[kind]["questions"] for kind in ("color", "which of two, by Most")] == [1, 2]
    photo_fit.main([str(files), "--model", str(tiny_photo), "--out", str(files / "new")])
    new, old = (corefnmn.load(folder).encoder.settings for folder in (files / "new", tiny_photo))
    assert new.present != old.present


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
