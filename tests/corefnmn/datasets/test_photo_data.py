"""`nmn data gqa`, `nmn data visdial --images`, and reading their output as dialogs about photos."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from corefnmn import NmnError
from corefnmn.core.config import ModelConfig
from corefnmn.datasets.photo_dialogs import PhotoDialogs, PhotoRound, visdial_dialogs
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.families.classifier.splits import open_split

STORED = Path(__file__).parents[2] / "stored" / "1"
PHOTOS = {
    1: "a/COCO_train2014_000000000001.jpg",
    2: "a/VisualDialog_val2018_000000000002.jpg",
    3: "b/000000000003.jpg",
    4: "b/4.jpg",
}
IMAGES = "--images", "a", "--images", "b"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with photos. spaCy cannot be imported."""
    for name in [*PHOTOS.values(), "a/n7.jpg", "b/cover.png"]:
        (path := tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(path)
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setitem(sys.modules, "spacy", None)
    return tmp_path / "work"


def write(name, value):
    Path(name).write_text(json.dumps(value))
    return name


def question(image="n7", last="exist", **more):
    steps = [
        {"operation": "select", "argument": "dog (3)", "dependencies": []},
        {"operation": last, "argument": "?", "dependencies": [0]},
    ]
    asked = {"imageId": image, "question": "Is there a dog?", "answer": "no", "semantic": steps}
    return asked | more


def gqa(name, *questions):
    return write(name, dict(enumerate(questions)))


def visdial(*image_ids):
    rounds = [
        {"question": 0, "answer": 1, "answer_options": [1, 0]},
        {"question": 1, "answer": 0},
        {"question": 0, "answer_options": [0, 1]},
    ]
    dialogs = [{"image_id": i, "caption": f"dog {i}", "dialog": rounds} for i in image_ids]
    dialogs.append({"image_id": 99, "caption": "left out", "dialog": []})
    said = {"questions": ["is it big", "is it old"], "answers": ["yes", "No, tiny"]}
    return write("visdial.json", {"data": said | {"dialogs": dialogs}})


def rounds_of(data, split):
    return [[r for d in about for r in d.rounds] for about in PhotoDialogs(data, split).by_image()]


def test_gqa_keeps_every_question_of_every_file(nmn, caplog):
    first = gqa("1.json", question(types={"structural": "verify"}), question("4", "juggle"))
    second = gqa("2.json", question(answer="poodle"))
    test = gqa("3.json", {"imageId": "4", "question": "Why?"})
    given = "--train", first, "--train", second, "--test", test
    ran = nmn("data", "gqa", *given, *IMAGES, "--out", "out")
    assert (ran.status, ran.out) == (0, "out: 3 train, 1 test questions\n")
    assert "does not translate: 2; first, 1.json: question 1: GQA has no" in caplog.text
    asked = PhotoRound("Is there a dog?", "no")
    translated = replace(asked, program="Exist(Find[dog])", type="verify")
    assert rounds_of("out", "train") == [[translated, replace(asked, answer="poodle")], [asked]]
    assert rounds_of("out/dialogs.jsonl", "test") == [[PhotoRound("Why?", None)]]
    train = PhotoDialogs("out", "train")
    assert (len(train), train.name, train.has_free_answers) == (2, "train", False)
    assert next(train.by_image())[0].image.samefile("a/n7.jpg")
    assert len(open_split("out", "train", ModelConfig())) == 2
    with pytest.raises(NmnError, match=r"no line of the split valid\n.*train and test"):
        PhotoDialogs("out", "val")
    assert "already exists" in nmn("data", "gqa", *given, *IMAGES, "--out", "out").err
    assert nmn("data", "gqa", *given, *IMAGES, "--out", "out", "--force").status == 0


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({n: question(f"n{n}") for n in range(8)}, r"7 of 8 \(n0, n1, n2, n3, n4 and 2 more\)"),
        ({"5": {"imageId": "n7"}}, "q.json: question 5: question: field required"),
        ({"5": question(question="?")}, "q.json: question 5: .* has no words"),
        ([question()], "q.json is no GQA question file"),
        ({"version": "1.0"}, "q.json is no GQA question file"),
    ],
)
def test_a_fault_in_gqa_is_named_and_nothing_is_written(nmn, contents, message):
    ran = nmn("data", "gqa", "--val", write("q.json", contents), *IMAGES, "--out", "out")
    assert (ran.status, Path("out").exists()) == (1, False)
    assert re.search(message, ran.err)


def test_visdial_is_read_with_its_photos_even_after_a_move(nmn, folder):
    dense = write("dense.json", [{"image_id": 2, "round_id": 1, "gt_relevance": [1, 0.5]}])
    given = "--val", visdial(3, 1, 3, 2, 4), "--dense", dense
    ran = nmn("data", "visdial", *given, *IMAGES, "--out", "out")
    assert (ran.status, "blank" in ran.err) == (0, False)
    official = list(visdial_dialogs("visdial.json", ["a", "b"]))
    assert [d.image for d in official] == [Path(PHOTOS[i]) for i in (3, 1, 3, 2, 4)]
    assert official[0].rounds == (
        PhotoRound("is it big", "No, tiny", options=("No, tiny", "yes"), truth=0),
        PhotoRound("is it old", "yes"),
        PhotoRound("is it big", None, options=("yes", "No, tiny")),
    )
    moved = shutil.copytree(folder, folder.parent / "moved")
    split = PhotoDialogs(moved / "out", "val")
    assert (len(split), split.name, split.has_free_answers) == (4, "valid", True)
    groups = list(split.by_image())
    assert [[d.image_id for d in about] for about in groups] == [[3, 3], [1], [2], [4]]
    assert all(d.image.samefile(moved / PHOTOS[d.image_id]) for about in groups for d in about)
    assert (groups[0][1].caption, groups[0][1].rounds) == ("dog 3", official[2].rounds)
    assert groups[2][0].rounds[0].relevance.tolist() == [1, 0.5]
    alone = shutil.copytree("out", folder.parent / "alone")
    assert next(PhotoDialogs(alone, "val").by_image())[0].image.samefile(PHOTOS[3])
    with pytest.raises(NmnError, match="has no programs"):
        VisDial("out", "val")


def test_visdial_with_photos_and_programs_serves_both_families(nmn, caplog):
    given = "--train", visdial(1), *IMAGES, "--out", "out"
    assert "needs spaCy" in nmn("data", "visdial", *given).err
    labels = {"image_id": 1, "caption": "Find[dog]", "rounds": [{"program": "Exist(Refer)"}] * 3}
    empty = {"image_id": 99, "caption": "Find[out]", "rounds": []}
    given += "--labels", write("1.jsonl", labels), "--labels", write("2.jsonl", empty)
    assert nmn("data", "visdial", *given).status == 0
    assert rounds_of("out", "train")[0][0].program is None
    assert VisDial("out", "train").features is None
    assert "has photos but no features" in caplog.text


def test_a_photo_that_is_missing_or_ambiguous_is_named(nmn):
    def error(*image_ids, images=IMAGES):
        return nmn("data", "visdial", "--val", visdial(*image_ids), *images, "--out", "out").err

    assert "missing from a and b: 2 of 3 (5, 6)" in error(5, 1, 6)
    assert "no folder of images c" in error(1, images=("--images", "c"))
    shutil.copy(PHOTOS[4], "b/1.jpg")
    assert "b/1.jpg both have the id 1" in error(1)
    assert not Path("out").exists()


def test_own_data_is_read_without_a_grid():
    ((dialog,),) = PhotoDialogs(STORED / "dialogs.jsonl", "test").by_image()
    assert [(r.program, r.answer, r.type) for r in dialog.rounds] == [
        ("Count(Find[red])", "six", "count"),
        ("Exist(Refer[them] & Find[4])", "yes", "Exist"),
    ]
    rounds = [{"program": "Count(Find[sheep])", "answer": 40, "maps": {"Find[sheep]": [[1]]}}]
    write("mine.jsonl", {"image": "b/4.jpg", "split": "test", "rounds": rounds})
    assert rounds_of("mine.jsonl", "test")[0][0].program == "Count(Find[sheep])"


@pytest.mark.parametrize(
    ("data", "split", "message"),
    [
        (STORED / "mnist-dialog.h5", "test", "is MNIST Dialog"),
        (STORED / "visdial.h5", "val", r"does not say where its photos are\n.*--images"),
        (STORED.parent / "2", "train", r"has no train split\n.*it has valid"),
        ("a", "test", "a is no data set of photos"),
        ("nowhere", "test", "nowhere does not exist"),
    ],
)
def test_data_without_photos_is_refused(data, split, message):
    with pytest.raises(NmnError, match=message):
        PhotoDialogs(data, split)


def test_the_reader_imports_no_torch():
    code = "import sys, corefnmn.datasets.photo_dialogs; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=STORED.parents[2]).returncode == 0
