"""`run`, `ask` and traces on a new photo, through a tiny random backbone."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import corefnmn
from corefnmn.cli.app import main
from corefnmn.datasets.visdial.prepare import prepare
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.families.visdial import scoring
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.nn.modes import evaluating
from corefnmn.parsing import span_parser

CAPTION = "a dog in a field"
QUESTIONS = ["what color is it", "what color is the cat", "is there another bird"]


@pytest.fixture(scope="module")
def photos(world, make_vgg, fit, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    (folder / "images").mkdir()
    for image in range(446):
        pixels = rng.integers(256, size=(3, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / "images" / f"{image}.png")
    options = "--backbone", make_vgg(folder / "vgg"), "--size", 64, "--out", folder / "f.h5"
    with pytest.raises(SystemExit, match="0"):
        main(["features", *map(str, (folder / "images", *options))])
    prepare(folder / "data", world.splits, **world.given | {"features": [folder / "f.h5"]})
    fit(folder / "data", steps=60, out=folder / "model")
    return folder


@pytest.mark.slow
def test_ask_on_the_photo_equals_eval_on_its_stored_features(photos, tmp_path):
    """Eval is given the model's own answers as the true ones."""
    model = corefnmn.load(photos / "model")
    asked = model.ask(QUESTIONS, photos / "images" / "7.png", caption=CAPTION)
    answers = list(model.vocabulary.answers)
    rounds = [
        {"question": i, "answer": answers.index(r.answer)} for i, r in enumerate(asked.rounds)
    ]
    dialogs = [{"image_id": 7, "caption": CAPTION, "dialog": rounds}]
    data = {"questions": QUESTIONS, "answers": answers, "dialogs": dialogs}
    (tmp_path / "one.json").write_text(json.dumps({"data": data}))
    labels = {"image_id": 7, "caption": "Find", "rounds": [{"program": "Find Exist"}] * 3}
    (tmp_path / "labels").write_text(json.dumps(labels))
    given = {"features": [photos / "f.h5"], "labels": [tmp_path / "labels"]}
    prepare(tmp_path, {"valid": tmp_path / "one.json"}, **given)
    split = VisDial(tmp_path, "valid")
    split.use_lexicon(model.generator.lexicon, True)
    with evaluating(model.network):
        lines = split.lines(np.array([0]))
        _, outcome = scoring.forward(model.network, split, lines, np.array([[7], [7]]), "predicted")
    chances = [[round_.distribution[answer] for answer in answers] for round_ in asked.rounds]
    assert asked.rounds[0].program == "Describe[color](Refer[it])"
    np.testing.assert_allclose(
        chances, model.network.score_answers(outcome.contexts).exp(), atol=1e-4
    )


def test_a_batch_a_lone_image_and_a_dialog_agree(photos):
    model, images = corefnmn.load(photos / "model"), [photos / f"images/{i}.png" for i in (1, 2)]
    for image, batched in zip(
        images, model.ask_many(QUESTIONS, images, caption=CAPTION), strict=True
    ):
        dialog = model.dialog(image)
        dialog.caption(CAPTION)
        for question, theirs in zip(QUESTIONS, batched.rounds, strict=True):
            (ours,) = dialog.ask(question).rounds
            assert ours.program == theirs.program
            assert ours.distribution == pytest.approx(theirs.distribution, abs=1e-4)
    lines = "Count(Find[animals])", "Find[cat]", "Describe[what color](Refer[it] & Find[dog])"
    dialog, whole = model.dialog(images[0]), model.run("\n".join(lines), images[0])
    last = [dialog.run(line) for line in lines][-1].rounds[0]
    assert last.distribution == pytest.approx(whole.rounds[-1].distribution, abs=1e-4)
    assert whole.rounds[0].count == 2


@pytest.mark.slow
def test_a_generative_model_writes_answers_that_it_has_not_stored(nmn, photos, fit, tmp_path):
    settings = {"model": {"decoder": "generative"}, "training": {"answers": 1}}
    model, image = fit(photos / "data", steps=60, out=tmp_path, **settings), photos / "images/1.png"
    asked = [*QUESTIONS[:2], "how many animals are there", QUESTIONS[2]]  # in training's order
    rounds, dialog = model.ask(asked, image, caption=CAPTION).rounds, model.dialog(image)
    assert (rounds[2].count, rounds[3].answer, len(model.vocabulary.answers)) == (2, "no", 1)
    dialog.caption(CAPTION)
    for question, theirs in zip(asked, rounds, strict=True):
        (ours,) = dialog.ask(question).rounds
        assert (len(ours.distribution), next(iter(ours.distribution))) == (5, theirs.answer)
        assert ours.distribution == pytest.approx(theirs.distribution, abs=1e-4)
    ran = nmn("ask", *asked, "--image", image, "--model", tmp_path, "--answer-beams", 0, "--json")
    assert {r["answer"] for r in json.loads(ran.out)["rounds"]} == set(model.vocabulary.answers)


def test_the_commands_and_their_traces(nmn, photos, tmp_path):
    options = "--model", photos / "model", "--image", photos / "images" / "3.png"
    ran = nmn("run", "-e", "Exist(Find[big dog])", *options, "--trace", tmp_path / "a.png")
    assert (ran.status, "does not know the word 'big'" in ran.err) == (0, True)
    assert Image.open(tmp_path / "a.png").width > 500
    question = "what color is the cat?"
    asked = nmn(
        "ask",
        question,
        "is there another zebra?",
        *options,
        "--json",
        "--trace",
        tmp_path / "a.html",
    )
    round_, _ = json.loads(asked.out)["rounds"]
    assert round_["program"] == "Describe[color](Find[cat])"
    assert asked.err.count("'zebra'") == 1
    assert np.sum(round_["steps"][0]["attention"]) == pytest.approx(1, abs=1e-3)
    assert question in (tmp_path / "a.html").read_text()
    assert "any words" in nmn("modules", "--model", photos / "model").out
    assert "cannot stand inside" in nmn("run", "-e", "Find[~dog]", *options).err


def test_a_text_shows_unknown_words_as_they_were_typed(photos, monkeypatch):
    monkeypatch.setattr(span_parser, "hardened", torch.ones_like)
    model = corefnmn.load(photos / "model")
    (round_,) = model.ask("how many Zebra's & cat?", photos / "images" / "3.png").rounds
    assert round_.steps[0].text == "how many zebra's cat"


def test_a_backbone_with_other_weights_is_refused(photos, make_vgg, tmp_path):
    model = corefnmn.load(photos / "model")
    other = replace(model.config, backbone=str(make_vgg(tmp_path / "vgg", seed=1)))
    changed = corefnmn.Model(model.family, VisDialNetwork(other, model.vocabulary))
    with pytest.raises(corefnmn.NmnError, match="no longer the backbone"):
        changed.run("Find[dog]", photos / "images" / "3.png")


def test_answers_are_encoded_anew_once_the_weights_change(photos):
    model, image = corefnmn.load(photos / "model"), photos / "images" / "3.png"
    assert model.run("Count(Find[animals])", image).rounds[0].confidence > 0.5
    with torch.no_grad():
        for weight in model.network.decoder.parameters():
            weight.zero_()
    chances = model.run("Count(Find[animals])", image).rounds[0].distribution
    assert len(set(chances.values())) == 1
