"""Training on rounds that have an answer and no program."""

import json
import math
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image

import corefnmn
from corefnmn import NmnError
from corefnmn.core.config import ModelConfig
from corefnmn.datasets.dialogs import Dialogs, Line
from corefnmn.datasets.few_programs import with_few_programs
from corefnmn.datasets.jsonl import words
from corefnmn.datasets.jsonl.records import Round
from corefnmn.datasets.jsonl.split import JsonLines
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from corefnmn.families.classifier.answer_training import AnswerObjective
from corefnmn.families.classifier.program_search import ProgramSearch, _choices, without_search
from corefnmn.families.classifier.unexplained_words import with_unexplained_words
from corefnmn.parsing.candidates import Candidate
from nmn_lang import parse
from nmn_lang.backend.values import NEVER
from nmn_lang.syntax.printers import infix

GRID = Path(__file__).parents[4] / "examples" / "images" / "grid1.png"
COLORS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
SIZES = {"feature_size": 16, "text_size": 16, "hidden_size": 16, "generator_size": 24}
MODEL = {"grid": [1, 3], "cell_pixels": 8, "channels": [4] * 5, "max_modules": 4, **SIZES}


def rounds_about(cells, color, is_labelled):
    """The wordings "other than" and "count", and the word "blue", never come with a program."""
    find, count = f"Find[{color}]", cells.count(color)
    other, many = ("not", "how many") if is_labelled else ("other than", "count")
    return [
        {"question": question, "answer": answer} | ({"program": program} if is_labelled else {})
        for question, program, answer in [
            (f"is anything {color}", f"Exist({find})", count > 0),
            (f"is anything {other} {color}", f"Exist(~{find})", count < 3),
            (f"{many} {color}", f"Count({find})", count),
        ]
    ]


def write(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    """A file of three stripes of colour to an image, and its lines. The first 6 have programs."""
    folder, rng, lines = tmp_path_factory.mktemp("stripes"), Random(0), []
    for index in range(90):
        color = rng.choice(list(COLORS)) if index >= 6 else ("red", "green")[index % 2]
        count, others = index % 4, [other for other in COLORS if other != color]
        cells = rng.sample([color] * count + rng.choices(others, k=3 - count), 3)
        pixels = np.array([[COLORS[cell] for cell in cells]], np.uint8).repeat(8, 0).repeat(8, 1)
        Image.fromarray(pixels).save(folder / f"{index}.png")
        lines.append(
            {
                "image": str(folder / f"{index}.png"),
                "split": "train" if index < 70 else "test",
                "rounds": rng.sample(rounds_about(cells, color, index < 6), 3),
            }
        )
    return write(folder / "all.jsonl", lines), lines


def train(data, out, model=(), resume=False, **training):
    recipe = {"steps": 4, "batch_size": 12, "wordings": 8, "learning_rate": 0.015} | training
    recipe["warm_start"] = math.ceil(recipe["steps"] / 10)
    config = {"model": MODEL | dict(model), "training": recipe}
    return corefnmn.train(data, out, config=config, device="cpu", resume=resume)


@pytest.mark.slow
def test_answers_teach_wordings_and_words_that_no_program_shows(stripes, tmp_path):
    data, lines = stripes
    model = train(data, tmp_path, steps=80)
    asked = model.ask(["is anything other than blue", "count blue"], lines[0]["image"])
    assert [r.program for r in asked.rounds] == ["Exist(~Find[blue])", "Count(Find[blue])"]
    assert corefnmn.evaluate(data, model).accuracy > 0.95


def test_without_candidates_the_other_rounds_are_left_out(stripes, tmp_path):
    data, lines = stripes
    alone = train(write(tmp_path / "a.jsonl", lines[:6]), tmp_path / "a", steps=1)
    left_out = train(data, tmp_path / "b", steps=1, candidates=0)
    torch.testing.assert_close(left_out.state_dict(), alone.state_dict(), rtol=0, atol=0)


def test_a_resumed_run_is_the_same(stripes, tmp_path, monkeypatch):
    data, forward = stripes[0], AnswerObjective.forward
    whole = train(data, tmp_path / "whole", validate_every=2, validation_images=4)

    def failing(self, batch):
        if batch.step == 2:
            raise KeyboardInterrupt
        return forward(self, batch)

    with monkeypatch.context() as patch:
        patch.setattr(AnswerObjective, "forward", failing)
        with pytest.raises(KeyboardInterrupt):
            train(data, tmp_path / "cut", validate_every=2, validation_images=4)
    resumed = train(data, tmp_path / "cut", resume=True, validate_every=2, validation_images=4)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    last = (corefnmn.load(tmp_path / run / "last").state_dict() for run in ("cut", "whole"))
    torch.testing.assert_close(*last, rtol=0, atol=0)


def dialog_of(*rounds):
    lines = [Line(p and parse(p).statements[0], answer, q) for q, p, answer in rounds]
    return Dialogs.of([lines], [0])


def programs_of(dialogs):
    return [infix(dialogs.statement(number)) for number in dialogs.columns.program]


def test_a_later_round_is_searched_after_the_program_of_the_one_before(model):
    images = model.see(GRID).encoding.images  # six digits are red, and one of those is a 4
    dialogs = dialog_of(
        ("how many red digits are there?", None, "6"),
        ("how many 4's are there among them?", None, "one"),
        ("what number is it?", None, "four"),
    )
    found = ProgramSearch(model.network, 8)(dialogs, images, np.random.default_rng(0), hard=True)
    expected = ["Count(Find[red])", "Count(Refer[them] & Find[4])", "Describe[number](Refer[it])"]
    assert programs_of(found) == expected
    assert [found.answers[i] for i in found.columns.answer] == ["six", "one", "4"]
    assert found.columns.scored.tolist() == [1, 1, 1]


def test_a_round_that_may_refer_to_an_unknown_program_has_no_answer_loss(model):
    dialogs = dialog_of(
        ("any red?", None, "yes"),
        ("how many of them?", "Count(Refer[them])", "six"),
        ("how many 4s?", "Count(Find[4])", "one"),
    )
    filled = without_search(model.network, dialogs)
    assert filled.columns.scored.tolist() == [0, 0, 1]
    assert (filled.columns.question >= 0).tolist() == [False, True, True]


def test_rounds_with_one_question_outvote_a_program_that_is_right_by_chance():
    lucky, right, untyped = (Candidate(name, score, True) for name, score in enumerate([0, -3, 9]))
    yes, no, rng = math.log(0.99), math.log(0.01), np.random.default_rng(0)
    table = np.array([[yes, yes, NEVER], [no, yes, NEVER], [no, yes, NEVER]])
    assert _choices([lucky, right, untyped], table[:1], rng, True) == [lucky]
    assert _choices([lucky, right, untyped], table, rng, True) == [right] * 3
    assert _choices([untyped], table[:, 2:], rng, True) == [None] * 3


def test_a_new_word_is_a_text_for_the_modules_of_the_word_that_it_replaces():
    known = parse("Exist(Find[circle] & Relocate[above](Find[square]))").statements[0]
    rounds = [Round(known, "is a circle above a square", "yes", "", {})]
    for question, count in [
        ("is a star above a circle", 5),
        ("is a square right of a star", 5),
        ("is a moon above a circle", 4),
        ("is a circle above a square today", 5),
    ]:
        rounds += [Round(None, question, "no", "", {})] * count
    lexicon = with_unexplained_words(words.vocabulary(rounds, 4), rounds, None).lexicon
    assert set(lexicon.senses["Find"]) == {"circle", "square", "star", "of", "today"}
    assert set(lexicon.senses["Relocate"]) == {"above", "right", "of", "today"}
    assert (set(lexicon.idle), "moon" in lexicon.words) == ({"of", "today"}, True)


def test_withheld_programs_leave_no_trace_in_the_vocabulary(stripes, tmp_path):
    data = write(tmp_path / "labelled.jsonl", stripes[1][:6])
    whole = JsonLines(data, "train").for_model(ModelConfig(grid=(1, 3), cell_pixels=8))
    few = with_few_programs(whole, 1, 0, keep_others=True)
    assert [r.program is not None for r in few.rounds()].count(True) == 3 < len(few.rounds())
    assert len(few.vocabulary.takes("Find")) == 1 < len(whole.vocabulary.takes("Find"))
    alone = with_few_programs(whole, 1, 0, keep_others=False)
    assert alone.rounds() == [r for r in few.rounds() if r.program is not None]


@pytest.mark.slow
def test_mnist_dialog_can_withhold_its_programs(data, tiny, tmp_path):
    few = with_few_programs(MnistDialog(data, "train"), 2, 0, keep_others=True)
    dialogs = few.dialogs(range(len(few)), practice=True)
    assert (dialogs.columns.program >= 0).sum() == 2 * 30
    training = tiny["training"] | {"labelled_images": 2, "candidates": 2, "warm_start": 1}
    corefnmn.train(data, tmp_path, config=tiny | {"training": training}, max_steps=2)
    log = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert log[0]["answer_loss"] == 0 < log[1]["answer_loss"]


def test_a_trained_model_needs_no_program_at_all(tmp_path):
    rounds = [{"question": "how many red digits are there?", "answer": 6}]
    data = write(tmp_path / "a.jsonl", [{"image": str(GRID), "split": "train", "rounds": rounds}])
    config = {"training": {"steps": 1, "batch_size": 1, "warm_start": 0}}
    corefnmn.train(data, tmp_path / "run", init="digits", train_only=["generator"], config=config)
    assert json.loads((tmp_path / "run" / "metrics.jsonl").read_text())["accuracy"] == 1


def test_the_only_programs_may_be_on_lines_without_an_image(stripes, tmp_path, caplog):
    lines = [*(line | {"image": None} for line in stripes[1][:6]), *stripes[1][6:30]]
    model = train(write(tmp_path / "a.jsonl", lines), tmp_path / "run", steps=2)
    assert {"red", "blue"} <= set(model.vocabulary.takes("Find"))
    assert "anything" not in model.vocabulary.words
    assert "no image shows" not in caplog.text


def test_validation_and_the_probe_pass_over_what_they_cannot_run(stripes, tmp_path, caplog):
    first = stripes[1][0]
    written = {"program": "Count(Find[red])", "answer": 0, "maps": {"Find[red]": [[0, 0, 0]]}}
    data = write(tmp_path / "a.jsonl", [*stripes[1][1:12], first | {"rounds": [written]}])
    model = train(data, tmp_path / "run", steps=1)
    assert "lack a question, and so are not validated on: 1" in caplog.text
    assert corefnmn.probe(data, model, split="train").modules["Find"].cases == 1
    assert "lack a program, and so are not probed: 6" in caplog.text


@pytest.mark.parametrize(
    ("model", "training", "message"),
    [
        ({}, {"labelled_images": 0}, "no training round has both a question and a program"),
        ({}, {"labelled_images": 0, "candidates": 0}, "nothing can be learned"),
        ({}, {"labelled_images": 71}, "labelled_images is 71, of only 70 images"),
        ({"generator": False}, {}, "has no generator to find one"),
    ],
)
def test_what_cannot_be_learned_is_refused(stripes, tmp_path, model, training, message):
    with pytest.raises(NmnError, match=message):
        train(stripes[0], tmp_path / "run", model, **training)
    assert not (tmp_path / "run").exists()
