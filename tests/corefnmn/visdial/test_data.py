"""From the official files to prepared data."""

import json
import shutil

import h5py
import numpy as np
import pytest
import torch

import corefnmn
from corefnmn import NmnError
from corefnmn.data.visdial.official import DialogFile
from corefnmn.data.visdial.prepare import prepare
from corefnmn.data.visdial.programs import spelled_out
from corefnmn.data.visdial.split import VisDial
from nmn_lang import Describe, Find


def test_a_dialog_comes_back_as_it_went_in(nmn, world):
    file = DialogFile(world.splits["valid"])
    lines = (world.folder / "labels.jsonl").read_text().split("\n")[400:]
    for index, (dialog, line) in enumerate(zip(list(file)[:8], lines, strict=False)):
        shown = nmn("data", "show", world.data, "--split", "val", "--index", index, "--json")
        shown, labels = json.loads(shown.out), json.loads(line)
        assert shown["caption"] == {"text": dialog.caption, "program": labels["caption"]}
        assert shown["rounds"] == [
            {"question": file.questions[r.question], "answer": file.answers[r.answer]} | label
            for r, label in zip(dialog.rounds, labels["rounds"], strict=True)
        ]


def test_a_text_is_found_as_a_run_or_word_by_word():
    program = Describe("what color", Find("red hat") & Find("man") & Find("dog"))
    layout, spans = spelled_out(program, "What hat color is the man's red hat?")
    assert layout == "Find Find And Find And Describe"
    assert spans[:6] == (0b11000000, 0b100000, 0, 0, 0, 0b101)


def test_options_are_read_from_disk_in_any_order(world, trained):
    file, split = DialogFile(world.splits["train"]), VisDial(world.data, "train")
    split.read_by(trained.generator.lexicon, True)
    dialogs, order = list(file), [399, 3, 200, 3]
    lines = split.lines(np.array(order))
    options, truth = split.options(lines, np.flatnonzero(lines.place))
    rounds = [round_ for index in order for round_ in dialogs[index].rounds]
    assert split.strings(options.ravel()) == [file.answers[i] for r in rounds for i in r.options]
    assert truth.tolist() == [round_.truth for round_ in rounds]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: r.pop("question"), r"dialog 1 \(image 0\), round 1 has no question"),
        (lambda r: r.update(answer=8), "round 1: answer must be an index under 8, not 8"),
        (lambda r: r.update(gt_index="0"), "gt_index must be an index"),
        (lambda r: r["answer_options"].append(-1), "answer_options must be indices"),
        (lambda r: r["answer_options"].extend([0] * r["question"]), "round 2 has 9 answer_options"),
        (lambda r: [r.pop("answer"), r.pop("gt_index")], "has no answers to train on"),
    ],
)
def test_a_faulty_record_is_named_and_nothing_is_written(variant, tmp_path, change, message):
    with pytest.raises(NmnError, match=message):
        variant(change)
    assert list((tmp_path / "variant").iterdir()) == []


def test_faulty_files(world, variant, tmp_path):
    def refused(message, **given):
        with pytest.raises(NmnError, match=message):
            variant(**given)

    with h5py.File(tmp_path / "few.h5", "w") as file:
        file["features"], file["image_ids"] = np.zeros((2, 3, 4)), [0, 1]
    refused(r"dialog 3 \(image 2\) has no features", features=[tmp_path / "few.h5"])
    lines, labels = (world.folder / "labels.jsonl").read_text().split("\n"), tmp_path / "labels"
    for kept, message in [
        (lines[:5], "the labels end before image 5"),
        (lines[1:], "labels:1 should be for the . rounds of image 0"),
        ([lines[0].replace('"Find[', '"Refer[', 1)], "nothing to refer to"),
        ([lines[0].replace("Describe[color]", "Not", 1)], "is not one round"),
    ]:
        labels.write_text("\n".join(kept))
        refused(message, labels=[labels])
    for text, message in [('{"data": {"questions": ["a', "not valid JSON"), ("[]", "no VisDial")]:
        (tmp_path / "bad.json").write_text(text)
        with pytest.raises(NmnError, match=message):
            prepare(tmp_path / "bad", {"train": tmp_path / "bad.json"}, labels=[labels])
    variant()
    refused("already exists")


def test_a_newer_or_truncated_data_set_is_named(world, tmp_path):
    path = shutil.copy(world.data / "visdial.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 2
    with pytest.raises(NmnError, match="format version 2"):
        VisDial(tmp_path, "train")
    (tmp_path / "visdial.h5").write_bytes((world.data / "visdial.h5").read_bytes()[:5000])
    with pytest.raises(NmnError, match="is damaged"):
        VisDial(tmp_path, "train")


def test_data_and_features_can_be_moved_together(world, trained, tmp_path):
    (tmp_path / "a").mkdir()
    features = shutil.copy(world.folder / "features.h5", tmp_path / "a")
    prepare(
        tmp_path / "a" / "data", world.splits, **world.given | {"features": [tmp_path / features]}
    )
    (tmp_path / "a").rename(tmp_path / "b")
    moved, first = (
        corefnmn.evaluate(d, trained, split="val") for d in (tmp_path / "b/data", world.data)
    )
    assert moved == first


def test_word_vectors_start_the_embedding(variant, fit, tmp_path):
    glove = tmp_path / "glove.txt"
    glove.write_text("dog 0.5 -1 2\n. . . 1 1 1\nzebra 0 0 0\ncat 1 2 3\n")
    model = fit(variant(glove=glove), steps=1, training={"learning_rate": 1e-9})
    rows = model.generator.embedding.weight[list(model.generator.lexicon.ids("dog cat"))]
    torch.testing.assert_close(rows, torch.tensor([[0.5, -1, 2], [1, 2, 3]]))
    glove.write_text("dog 0.5 -1 2\ncat 1 x 3\n")
    with pytest.raises(NmnError, match=r"glove\.txt:2: the word is not followed by 3 numbers"):
        variant(name="other", glove=glove)


def test_the_labeller_makes_the_programs_by_default(nmn, world, tmp_path):
    pytest.importorskip("en_core_web_sm")
    made = nmn("data", "visdial", "--val", world.splits["valid"], "--out", tmp_path)
    assert (made.out, "every image is blank" in made.err) == (
        f"{tmp_path}: 40 valid dialogs\n",
        True,
    )
    assert "Describe[what color](Refer[it])" in nmn("data", "show", tmp_path, "--split", "val").out
