"""From the official files to prepared data."""

import json
import shutil

import h5py
import numpy as np
import pytest
import torch

import corefnmn
from corefnmn import NmnError
from corefnmn.datasets.visdial import programs
from corefnmn.datasets.visdial.official import DialogFile
from corefnmn.datasets.visdial.prepare import prepare
from corefnmn.datasets.visdial.programs import spelled_out
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.training.checkpoints import TrainingFolder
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
    assert spelled_out(Find("they"), "do you think they're friends")[1][0] == 0b1000
    assert spans[:6] == (0b11000000, 0b100000, 0, 0, 0, 0b101)


@pytest.mark.slow
def test_options_are_read_from_disk_in_any_order(world, trained):
    file, split = DialogFile(world.splits["train"]), VisDial(world.data, "train")
    split.use_lexicon(trained.generator.lexicon, True)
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
    assert not (tmp_path / "variant").exists()


def test_faulty_files(world, variant, tmp_path):
    def refused(message, **given):
        with pytest.raises(NmnError, match=message):
            variant(**given)

    with h5py.File(tmp_path / "few.h5", "w") as file:
        file["features"], file["image_ids"] = np.zeros((2, 3, 4)), [0, 1]
    refused(
        r"no features: 444 of 446 \(2, 3, 4, 5, 6 and 439 more\)", features=[tmp_path / "few.h5"]
    )
    lines, labels = (world.folder / "labels.jsonl").read_text().split("\n"), tmp_path / "labels"
    for kept, message in [
        (lines[:5], "the labels end before image 5"),
        ([*lines, lines[0]], "labels:447 is a label for no dialog"),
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


def test_the_odd_option_count_is_named_even_in_the_first_round(variant):
    rounds = iter(range(10**6))
    with pytest.raises(NmnError, match=r"image 0\), round 1 has 9 answer_options, .* have 8"):
        variant(lambda r: r["answer_options"].extend([0] * (next(rounds) == 0)))


def test_nothing_is_labelled_until_every_file_is_checked(variant, tmp_path, monkeypatch):
    monkeypatch.setattr(programs.LabelFiles, "programs", lambda *_: pytest.fail("labelled"))
    glove, dense = tmp_path / "glove.txt", tmp_path / "dense.json"
    glove.write_text("a 1 2\nb 1 2\nc 1 2\nd 1")
    with pytest.raises(NmnError, match=r"(?s)glove.txt:4 .*truncated"):
        variant(glove=glove)
    dense.write_text('[{"image_id": 9, "round_id": 1, "gt_relevance": [1]}]')
    with pytest.raises(NmnError, match="labels no round"):
        variant(dense=dense)


def test_files_with_a_bom_crlf_and_blank_lines_give_the_same_data(world, tmp_path):
    def saved(path):
        text = path.read_text().replace("\n", "\r\n\r\n")
        text = text.replace(", ", ",\r\n") if path.suffix == ".json" else text
        (tmp_path / path.name).write_bytes(f"\r\n{text}\r\n".encode("utf-8-sig"))
        return tmp_path / path.name

    given = {"labels": [saved(world.given["labels"][0])], "dense": saved(world.given["dense"])}
    prepare(tmp_path, {k: saved(path) for k, path in world.splits.items()}, **world.given | given)
    assert VisDial(tmp_path, "val").digest == VisDial(world.data, "val").digest


def test_a_changed_number_in_the_prepared_file_is_noticed(world, tmp_path):
    path = shutil.copy(world.data / "visdial.h5", tmp_path)
    with h5py.File(path) as file:
        offset = file["train/answer"].id.get_chunk_info(0).byte_offset
    with open(path, "r+b") as file:
        file.seek(offset + 5)
        file.write(b"\x7f")
    with pytest.raises(NmnError, match="is damaged"):
        VisDial(tmp_path, "train")


def test_a_resumed_run_is_the_same_and_refuses_other_features(world, fit, tmp_path, monkeypatch):
    options, save = {"steps": 4, "training": {"validate_every": 2}}, TrainingFolder.save
    whole = fit(**options).state_dict()
    data = shutil.copytree(world.folder, tmp_path / "world") / "data"
    options |= {"out": tmp_path / "run", "resume": True}
    with monkeypatch.context() as patch:
        patch.setattr(TrainingFolder, "save", lambda *given: (save(*given), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            fit(data, **options)
    torch.testing.assert_close(fit(data, **options).state_dict(), whole, rtol=0, atol=0)
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["features"], file["image_id"] = np.ones((446, 2, 2, 8)), np.arange(446)
    (tmp_path / "other.h5").replace(data.parent / "features.h5")
    with pytest.raises(NmnError, match="the data has changed"):
        fit(data, **options)


def test_a_newer_or_truncated_data_set_is_named(world, tmp_path):
    path = shutil.copy(world.data / "visdial.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 9
    with pytest.raises(NmnError, match="format version 9"):
        VisDial(tmp_path, "train")
    (tmp_path / "visdial.h5").write_bytes((world.data / "visdial.h5").read_bytes()[:5000])
    with pytest.raises(NmnError, match="is truncated"):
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


def test_a_module_that_no_label_has_is_refused(world, variant, fit, tmp_path):
    labels = world.given["labels"][0].read_text().replace("Count(", "Exist(")
    (tmp_path / "labels").write_text(labels)
    model = fit(variant(labels=[tmp_path / "labels"]), steps=1)
    assert {"Count", "Relocate", "Exist"} & model.network.module_names == {"Exist"}
