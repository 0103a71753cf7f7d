"""Data sets from several files, with dialogs that repeat, and with images that are broken."""

import json
import ntpath
import os
import re
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from corefnmn.datasets.image_folders import by_number
from corefnmn.datasets.jsonl import records
from corefnmn.datasets.photo_dialogs import PhotoDialogs
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.evaluation.ranking import write_ranks

KINDS = ["visdial", "gqa", "clevr"]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """in/1.jpg to in/4.jpg. The last has bytes after its end, as phones write."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "spacy", None)
    Path("in").mkdir()
    for number in range(1, 5):
        pixels = np.random.default_rng(number).integers(256, size=(32, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(f"in/{number}.jpg")
    Path("in/4.jpg").write_bytes(Path("in/4.jpg").read_bytes() + b"a trailer")


def spoil():
    os.truncate("in/2.jpg", 800), os.truncate("in/3.jpg", 0)


def official(kind, name, *images, asked="is it big"):
    """Writes a file with a question about each image, and returns the options that go with it."""
    said, labels = {"question": asked, "answer": f"quite {name}"}, []
    if kind == "gqa":
        contents = {image: said | {"imageId": image} for image in images}
    elif kind == "clevr":
        contents = {"questions": [said | {"image_filename": f"{image}.jpg"} for image in images]}
    else:
        rounds = [{"question": 0, "answer": 0, "answer_options": [0, 1]}]
        dialogs = [{"image_id": image, "caption": "a dog", "dialog": rounds} for image in images]
        texts = {"questions": [asked], "answers": [said["answer"], "no"]}
        contents = {"data": texts | {"dialogs": dialogs}}
        programs = {"caption": "Find[dog]", "rounds": [{"program": "Exist(Refer)"}]}
        lines = (json.dumps({"image_id": image} | programs) for image in images)
        Path(f"{name}.labels").write_text("\n".join(lines))
        labels = ["--labels", f"{name}.labels"]
    Path(f"{name}.json").write_text(json.dumps(contents))
    return [f"{name}.json", *labels]


def prepared(split):
    dialogs = (d for about in PhotoDialogs("out", split).by_image() for d in about)
    return [(d.image.name, d.rounds[0].question, d.rounds[0].answer) for d in dialogs]


@pytest.fixture
def prepare(nmn):
    return lambda kind, *given: nmn("data", kind, *given, "--images", "in", "--out", "out")


@pytest.mark.parametrize("kind", KINDS)
def test_every_file_of_a_split_is_read(prepare, caplog, kind):
    given = "--train", *official(kind, "a", 1), "--train", *official(kind, "b", 2, asked="why")
    given += "--val", *official(kind, "c", 1, asked="who"), "--val", *official(kind, "d", 4)
    assert prepare(kind, *given).status == 0
    assert prepared("train") == [("1.jpg", "is it big", "quite a"), ("2.jpg", "why", "quite b")]
    assert prepared("valid") == [("1.jpg", "who", "quite c"), ("4.jpg", "is it big", "quite d")]
    assert "that are also in" not in caplog.text


def dense(name, image, relevance):
    record = {"image_id": image, "round_id": 1, "gt_relevance": relevance}
    Path(name).write_text(json.dumps([record]))
    return "--dense", name


def test_a_split_in_several_files_has_dense_labels_in_several(prepare, caplog):
    given = "--val", *official("visdial", "a", 1), "--val", *official("visdial", "b", 2)
    labels = *dense("1.json", 1, [1, 0]), *dense("2.json", 2, [1, 0]), *dense("3.json", 2, [0, 1])
    assert prepare("visdial", *given, *labels).status == 0
    rounds = [dialog.rounds[0] for (dialog,) in PhotoDialogs("out", "val").by_image()]
    assert [round_.relevance.tolist() for round_ in rounds] == [[1, 0], [0, 1]]
    assert "3.json: record 1 (image 2, round 1) is labelled in an earlier file too" in caplog.text


def test_and_its_ranks_are_scored_against_all_its_files(nmn):
    official("visdial", "a", 1), official("visdial", "b", 2)
    write_ranks("ranks.json", [(1, 1, [1, 2]), (2, 1, [2, 1])])
    given = "score", "ranks.json", "--dialogs", "a.json", "--dialogs", "b.json", "--json"
    found = json.loads(nmn(*given, *dense("1.json", 1, [1, 0]), *dense("2.json", 2, [1, 0])).out)
    assert (found["mrr"], found["ndcg"]) == (0.75, 0.5)
    assert "a.json repeats an earlier file's image 1" in nmn(*given, "--dialogs", "a.json").err


def test_a_data_set_that_hides_another_says_so(prepare, caplog):
    assert prepare("gqa", "--val", *official("gqa", "a", 1)).status == 0
    assert prepare("visdial", "--val", *official("visdial", "b", 1)).status == 0
    assert "out holds two data sets, so name out/visdial.h5 or out/dialogs.jsonl" in caplog.text


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("option", ["--train", "--val", "--test"])
def test_dialogs_that_two_files_share_are_warned_of(prepare, caplog, kind, option):
    first = official(kind, "a", 1, 2)
    assert prepare(kind, "--train", *first, option, *official(kind, "b", 2, 3, 4)).status == 0
    assert f"dialogs of {option} b.json that are also in --train a.json: 1 of 3" in caplog.text
    assert prepare(kind, "--train", *first, option, *first, "--force").status == 0
    assert f"dialogs of {option} a.json that are also in --train a.json: 2 of 2" in caplog.text


@pytest.mark.parametrize(("split", "same"), [("valid", "./in/1.jpg"), ("test", "IN\\1.jpg")])
def test_so_are_training_dialogs_in_another_split_of_json_lines(write_lines, caplog, split, same):
    def line(image, split, question):
        return {"image": image, "split": split, "rounds": [{"question": question, "answer": "no"}]}

    others = line(same, split, "why"), line("in/1.jpg", split, "who")
    path = write_lines(line("in/1.jpg", "train", "why"), *others)
    records.read(path, "train"), records.read(path, split)
    assert caplog.messages == [
        f"dialogs of the {split} split that are also in the train split: 1 of 2"
    ]


@pytest.mark.parametrize("kind", ["visdial", "gqa"])
def test_broken_and_absent_photos_are_all_named_and_can_be_skipped(prepare, caplog, kind):
    spoil()
    given = "--val", *official(kind, "a", 1, 2, 3, 4, 5)
    ran = prepare(kind, *given)
    assert (ran.status, Path("out").exists(), "--skip-missing" in ran.err) == (1, False, True)
    assert prepare(kind, *given, "--skip-missing").status == 0
    for said in (ran.err, caplog.text):
        assert all(part in said for part in ("1 of 5 (5)", "be read: 2 of 5", "2.jpg", "3.jpg"))
    assert [image for image, *_ in prepared("valid")] == ["1.jpg", "4.jpg"]
    ran = prepare(kind, "--val", *official(kind, "b", 2), "--skip-missing", "--force")
    assert (ran.status, "of --val is left" in ran.err) == (1, True)


@pytest.mark.parametrize(("name", "start"), [("in/5.jpg", 0), ("in/5.png", 0), ("in/5.png", 50)])
def test_an_image_with_a_zeroed_block_is_skipped_too(write_lines, name, start):
    Image.open("in/1.jpg").save(name)
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[:start] + bytes(400) + whole[start + 400 :])
    assert list(by_number(["in"], [1, 5], "skip")) == [1]
    rounds = [{"question": "why", "answer": "no"}]
    data = write_lines(
        *({"image": i, "split": "test", "rounds": rounds} for i in ("in/1.jpg", name))
    )
    (kept,) = records.read(data, "test", missing="skip").records
    assert kept.image.endswith("1.jpg")


def test_probe_can_skip_them_as_well(nmn, write_lines, grid1):
    rounds = [{"program": "Count(Find[red])", "answer": 16, "maps": {"Find[red]": [[1] * 4] * 4}}]
    data = write_lines(
        *({"image": i, "split": "valid", "rounds": rounds} for i in (str(grid1), "gone.png"))
    )
    refused = nmn("probe", data)
    assert (refused.status, "--skip-missing" in refused.err) == (1, True)
    assert json.loads(nmn("probe", data, "--skip-missing", "--json").out)["images"] == 1


def test_an_image_on_a_windows_drive_is_named_as_it_is_written(nmn, write_lines):
    rounds = [{"question": "why", "answer": "no"}]
    ran = nmn("eval", write_lines({"image": "C:\\in\\1.jpg", "split": "test", "rounds": rounds}))
    assert ("no image C:\\in\\1.jpg" in ran.err, "with no drive" in ran.err) == (True, True)


def test_clevr_names_broken_images_and_leaves_them_out(prepare, caplog):
    spoil()
    assert prepare("clevr", "--val", *official("clevr", "a", 1, 2, 3, 4)).status == 0
    assert all(part in caplog.text for part in ("absent: 2 of 4", "2.jpg", "3.jpg"))
    assert [image for image, *_ in prepared("valid")] == ["1.jpg", "4.jpg"]


@pytest.mark.slow
@pytest.mark.parametrize("on_backbone", [False, True])
def test_train_and_eval_name_them_all_too_and_can_skip_them(
    nmn, write_lines, tiny, vgg, caplog, on_backbone
):
    spoil()
    rounds = [{"program": "Exist(Find[dog])", "answer": "no"}]
    lines = product(["train", "valid"], range(1, 6))
    data = write_lines(*({"image": f"in/{n}.jpg", "split": s, "rounds": rounds} for s, n in lines))
    model = tiny["model"] | ({"text_encoder": None, "image_pixels": 64} if on_backbone else {})
    Path("tiny.json").write_text(json.dumps(tiny | {"model": model}))
    train = "train", data, "--out", "run", "--config", "tiny.json", "--max-steps", 1
    train += ("--backbone", vgg) if on_backbone else ()
    for command in (train, ("eval", data, "--model", "run", "--split", "val")):
        refused = nmn(*command)
        assert (refused.status, "--skip-missing" in refused.err) == (1, True)
        caplog.clear()
        skipped = nmn(*command, "--skip-missing")
        assert skipped.status == 0, skipped.err
        for said in (refused.err, caplog.text):
            assert re.search(r"3 of 5 \(.*2\.jpg, .*3\.jpg, .*5\.jpg\)", said)


def test_features_of_a_folder_with_broken_photos_can_be_used(nmn, vgg):
    spoil()
    ran = nmn("features", "in", "--out", "f.h5", "--backbone", vgg, "--size", 32)
    assert ("read: in/2.jpg, in/3.jpg" in ran.err, "--skip-missing" in ran.err) == (True, True)
    given = "--train", *official("visdial", "a", 1, 2, 3, 4), "--features", "f.h5", "--out", "out"
    ran = nmn("data", "visdial", *given)
    assert (ran.status, "no features: 2 of 4 (2, 3)" in ran.err) == (1, True)
    assert "f.h5 is given twice" in nmn("data", "visdial", *given, "--features", "./f.h5").err
    assert nmn("data", "visdial", *given, "--skip-missing").out == "out: 2 train dialogs\n"
    assert VisDial("out", "train").image_ids.tolist() == [1, 4]


@pytest.mark.parametrize("kind", KINDS)
def test_photos_may_be_on_another_drive(prepare, monkeypatch, kind):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:\\in", "C:\\out"))
        assert prepare(kind, "--val", *official(kind, "a", 1)).status == 0
    assert next(PhotoDialogs("out", "val").by_image())[0].image.samefile("in/1.jpg")


def test_show_prints_a_line_of_json_lines(nmn, write_lines):
    rounds = [{"question": "how many\x1b?", "program": "Find[red] Count", "answer": 2}]
    path = write_lines([{"program": "Exist(Find[4])", "answer": "no"}], rounds)
    shown = nmn("data", "show", path, "--index", 1).out
    assert shown.endswith("data.jsonl:2\n   1. how many\\x1b?  two\n      Count(Find[red])\n")
    found = json.loads(nmn("data", "show", path, "--json").out)
    assert found["dialogs"][0]["rounds"] == [
        {"question": None, "answer": "no", "program": "Exist(Find[4])"}
    ]
    assert "has 2 images, so no index 2" in nmn("data", "show", path, "--index", 2).err
