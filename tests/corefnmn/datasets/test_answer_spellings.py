"""One answer is one class, and is scored as one, however the data spells it."""

import unicodedata

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import corefnmn
from corefnmn import NmnError
from corefnmn.datasets.jsonl import answers, records
from corefnmn.datasets.jsonl.split import JsonLines
from corefnmn.families.classifier.vocabulary_growth import grown
from corefnmn.text.answers import plain_answer, same_answer
from corefnmn.training.checkpoints import TrainingFolder

CAFES = [unicodedata.normalize(form, "café") for form in ("NFC", "NFD")]
FOUR_SPELLINGS = ["red", "Red.", *CAFES]


def described(*said, program="Describe[color](Find[dog])"):
    return [{"program": program, "answer": answer} for answer in said]


def classes(vocabulary):
    return [a for a in vocabulary.answers if a not in ("yes", "no", *vocabulary.counts)]


def keep_spellings(patch):
    """Reads answers as the first release did: in lower case, and otherwise as they are."""
    patch.setattr(answers, "plain_answer", str.casefold)
    patch.setattr("corefnmn.text.answers.AnswerSpellings.preferred", lambda _, answer: answer)


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (FOUR_SPELLINGS, ["café", "red"]),
        ([" RED ", '"red".', "“Red!”", "red\u200b", "ｒｅｄ"], ["red"]),
        ([21, 21.0, "21", "21.0", "twenty-one", "Twenty one."], ["21"]),
        ([True, "True", "Yes.", False], []),
        (
            ["t-shirt", 2.5, "25", "007", 7, "?", '5"'],
            ["007", "2.5", "25", '5"', "7", "?", "t-shirt"],
        ),
    ],
)
def test_the_spellings_of_an_answer_are_one_class(write_lines, said, expected):
    assert classes(JsonLines(write_lines(described(*said)), "train").vocabulary) == expected


@given(st.text("aÉ1 .!\"'“”\u0301", max_size=8))
def test_an_answer_is_the_same_as_its_plain_form(text):
    assert same_answer(text, plain_answer(text))


@pytest.mark.parametrize(
    ("program", "said", "expected"),
    [
        ("Count(Find[dog])", [2, 2.0, "2", "2.0", "Two."], "two"),
        ("Count(Find[dog])", [20, "twenty"], "20"),
        ("Exist(Find[dog])", [False, "False", "No.", 0], "no"),
    ],
)
def test_a_count_or_a_truth_may_be_written_in_any_way(write_lines, program, said, expected):
    (record,) = records.read(write_lines(described(*said, program=program)), "train").records
    assert {round_.answer for round_ in record.rounds} == {expected}


@pytest.mark.parametrize(
    ("program", "answer"), [("Count(Find[dog])", 2.5), ("Exist(Find[dog])", 2), (None, ["red"])]
)
def test_what_is_no_spelling_of_a_possible_answer_is_refused(write_lines, program, answer):
    path = write_lines([{"question": "well?", "program": program, "answer": answer}])
    with pytest.raises(NmnError, match=r"jsonl:1: round 1: .*answer"):
        records.read(path, "train")


def test_a_plugins_answers_keep_their_spelling(write_lines):
    signature = corefnmn.Signature("Flag", 1, "context")
    corefnmn.register(signature, answers=["true", "U.S."])(type("Flag", (torch.nn.Module,), {}))
    path = write_lines(described(True, "True.", "U.S.", program="Flag(Find[dog])"))
    (record,) = records.read(path, "train").records
    assert [round_.answer for round_ in record.rounds] == ["true", "true", "u.s."]


def test_an_objects_attributes_are_answers_too(write_lines):
    thing = {"point": [1, 1], "attributes": {"color": "Red.", "legs": 4.0, "asleep": True}}
    line = {"version": 3, "split": "train", "objects": [thing], "rounds": described("red")}
    ((read,),) = records.read(write_lines(line), "train").objects.values()
    assert read.attributes == {"color": "red", "legs": "4", "asleep": "yes"}


@pytest.mark.parametrize(("answer", "is_right"), [("one", True), (1, True), ("two", False)])
def test_a_number_word_is_scored_as_its_digit(write_lines, model, grid1, caplog, answer, is_right):
    bottom_left = [[0] * 4] * 3 + [[1, 0, 0, 0]]
    subject = "Most[left](Find[1])"
    rounds = [
        {
            "program": f"Describe[number]({subject})",
            "answer": answer,
            "maps": {subject: bottom_left},
        }
    ]
    data = write_lines({"image": grid1, "split": "test", "rounds": rounds})
    assert corefnmn.evaluate(data, model).accuracy == is_right
    assert "lacks" not in caplog.text
    assert (
        corefnmn.probe(data, model, split="test").to_json()["modules"]["Describe"]["accuracy"]
        == is_right
    )


def test_a_model_with_a_class_for_each_spelling_is_scored_by_what_it_means(
    write_lines, tmp_path, tiny, monkeypatch
):
    data = write_lines(described(*FOUR_SPELLINGS, "four", "4", "red"))
    with monkeypatch.context() as patch:
        keep_spellings(patch)
        old = corefnmn.train(data, tmp_path / "old", config=tiny, max_steps=1)
    assert len(classes(old.vocabulary)) == 5
    for said, right in [("red.", 3), (CAFES[1], 2), ("four", 2)]:
        with torch.no_grad():
            bias = old.library.nets.Describe.answer.bias.zero_()
            bias[old.vocabulary.answer_ids[said]] = 1e3
        old.save(tmp_path / said)
        assert corefnmn.evaluate(data, tmp_path / said, split="train").accuracy == right / 7


def test_a_run_that_began_with_a_class_for_each_spelling_is_resumed(
    write_lines, tmp_path, tiny, monkeypatch
):
    data, save = write_lines(described(*FOUR_SPELLINGS)), TrainingFolder.save
    with monkeypatch.context() as patch:
        keep_spellings(patch)
        patch.setattr(TrainingFolder, "save", lambda *given: (save(*given), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            corefnmn.train(data, tmp_path / "run", config=tiny)
    resumed = corefnmn.train(data, tmp_path / "run", config=tiny, resume=True)
    assert sorted(classes(resumed.vocabulary)) == sorted(["red", "red.", *CAFES])


def test_training_goes_on_with_the_spelling_that_a_model_has(write_lines, model):
    old = model.vocabulary.with_answers(["mauve."])
    new = JsonLines(write_lines(described("Mauve", "one")), "train").vocabulary
    spellings = grown(old, new, questions=False).answer_spellings
    assert list(map(spellings.preferred, ["mauve", "one"])) == ["mauve.", "1"]
