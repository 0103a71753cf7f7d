"""`nmn data clevr`, on files in the shape of the official ones."""

import json
import re

import pytest
from PIL import Image

from corefnmn.datasets.jsonl import records


def step(function, *inputs, value=None, key="function"):
    return {key: function, "inputs": list(inputs), "value_inputs": [value] if value else []}


def question(image="a.png", key="function", answer="1", **changes):
    program = [
        step("scene", key=key),
        step("filter_color", 0, value="red", key=key),
        step("count", 1, key=key),
    ]
    asked = {"image_filename": image, "question": "How many red things?", "answer": answer}
    return asked | {"program": program} | changes


def scene(image="a.png", x=240):
    looks = {"color": "red", "material": "metal", "shape": "cube", "size": "large"}
    objects = [
        looks | {"pixel_coords": [place, 160, 10.5], "3d_coords": [0, 0, 0.7]} for place in (x, 10)
    ]
    return {"image_filename": image, "objects": objects, "relationships": {"left": [[1], []]}}


@pytest.fixture
def convert(nmn, tmp_path):
    for name in ("train/a.png", "val/b.png"):
        (tmp_path / "images" / name).parent.mkdir(parents=True)
        Image.new("RGB", (480, 320)).save(tmp_path / "images" / name)

    def run(*files):
        arguments = []
        for number, (option, listed) in enumerate(files):
            key, path = "scenes" if option == "scenes" else "questions", tmp_path / f"{number}.json"
            path.write_text(json.dumps({"info": {}, key: listed}), encoding="utf-8-sig")
            arguments += [f"--{option}", path]
        folders = "--images", tmp_path / "images", "--out", tmp_path / "out"
        return nmn("data", "clevr", *arguments, *folders)

    return run


def test_questions_and_scenes_of_all_files_become_lines(convert, tmp_path, caplog):
    ran = convert(
        ("train", [question()]),
        ("train", [question("absent.png")]),
        ("val", [question("b.png", key="type", answer=2)]),
        ("scenes", [scene(), scene("unasked.png")]),
        ("scenes", [scene("b.png")]),
    )
    assert (ran.status, caplog.text) == (0, "")
    assert "1 train, 1 image-less, 1 valid questions" in ran.out
    train, valid = (records.read(tmp_path / "out" / "dialogs.jsonl", s) for s in ("train", "valid"))
    assert [(r.rounds[0].answer, r.rounds[0].type) for r in train.records + valid.records] == [
        ("one", "count"),
        ("two", "count"),
    ]
    assert train.without_image[0].rounds[0].program == train.records[0].rounds[0].program
    ((centre, edge),) = train.objects.values()
    assert centre.box == pytest.approx([205 / 480, 125 / 320, 275 / 480, 195 / 320], abs=1e-4)
    assert (edge.box[0], centre.relations) == (0, {"left": (1,)})
    assert centre.labels == ("red", "metal", "cube", "large")
    assert len(valid.objects) == 1


@pytest.mark.parametrize(
    ("option", "record", "message"),
    [
        ("train", question(program=[step("scene"), step("tally", 0)]), "no function 'tally'"),
        ("train", question(program=[step("scene"), step("count", 1)]), "is not before it"),
        ("train", question(program=[step("scene")]), "ends in no answer"),
        ("train", question(program=[{"inputs": [], "value_inputs": []}]), "has no function"),
        ("train", question(answer="red"), "Count answers from 0"),
        ("train", question(question="?"), "has no words"),
        ("train", {"question": "Why?"}, "image_filename: field required"),
        ("scenes", scene(x=700), r"objects\[0] is at 700, 160, outside its image of 480x320"),
        ("scenes", scene() | {"relationships": {"left": [[2], []]}}, "left does not fit"),
    ],
)
def test_a_faulty_record_is_named_and_nothing_is_written(
    convert, tmp_path, option, record, message
):
    sound = scene("unasked.png") if option == "scenes" else question()
    ran = convert(("train", [question()]), (option, [sound, record]))
    assert ran.status == 1
    assert re.search(rf"1\.json: \w+\[1]: .*{message}", ran.err)
    assert not list((tmp_path / "out").glob("*"))


def test_a_file_of_the_other_kind_or_a_folder_without_its_images_is_refused(convert):
    assert "is not a file of CLEVR's questions" in convert(("train", [])).err
    assert "no training question has its image" in convert(("train", [question("x.png")])).err


def test_a_question_that_cannot_do_without_its_image_is_counted_and_named(convert, caplog):
    ran = convert(("val", [question("absent.png")]))
    assert "0.json: questions[0]: there is no image absent.png, nor one" in ran.err
    assert "1 valid" in convert(("val", [question("b.png"), question("absent.png")])).out
    assert re.search(
        r"left out.*: 1; first, .*questions\[1]: there is no image absent", caplog.text
    )


def test_shared_images_and_missing_scenes_get_warnings(convert, caplog):
    convert(("train", [question()]), ("val", [question()]))
    assert "in another split too: 1" in caplog.text
    assert "--backbone" in caplog.text
