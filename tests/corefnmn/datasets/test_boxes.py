"""Boxes, points and objects in JSON Lines, and the true maps that follow from them."""

import re

import numpy as np
import pytest
from PIL import Image

from corefnmn import NmnError
from corefnmn.datasets.boxes import assign
from corefnmn.datasets.ground_truth import Positions, trees
from corefnmn.datasets.jsonl import records
from corefnmn.datasets.jsonl.split import JsonLines
from nmn_lang.syntax.printers import infix

GRID = np.array([[x, y, x + 1, y + 1] for y in range(4) for x in range(4)], np.float32) / 4


def marked(given):
    return [{"program": "Count(Find[dog])", "answer": 1, "maps": {"Find[dog]": given}}]


def with_objects(*objects, **keys):
    return {"version": 3, "split": "train", "objects": list(objects)} | keys


@pytest.mark.parametrize(
    ("boxes", "places"),
    [
        ([[0.05, 0.05, 0.7, 0.7]], [5]),  # of the cells inside it, the one at its centre
        ([[0.9, 0.1, 0.9, 0.1]], [3]),
        ([[0.26, 0.26, 0.5, 0.5], [0.3, 0.3, 0.51, 0.45]], [5, 6]),  # two things are two cells
        ([], []),
    ],
)
def test_a_thing_takes_one_cell(boxes, places):
    assert assign(boxes, GRID).tolist() == places


def test_a_thing_takes_no_region_that_fits_it_badly():
    things = [[0, 0, 0.5, 0.5], [0.6, 0.6, 0.7, 0.7], [0.9, 0.9, 0.9, 0.9]]
    assert assign(things, [[0.5, 0.5, 1, 1], [0, 0, 0.4, 0.5]], 0.3).tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    "given", [{"boxes": [[12, 8, 24, 32.2]]}, {"boxes": [[0.25, 0.25, 0.5, 1]], "points": []}]
)
def test_boxes_are_pixels_or_fractions(write_lines, given):
    (record,) = records.read(write_lines(marked(given)), "train").records
    assert [m.boxes for m in record.rounds[0].maps.values()] == [((0.25, 0.25, 0.5, 1),)]


def test_pixels_are_those_of_the_upright_image(write_lines, tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "turned.jpg", exif=exif)
    line = with_objects({"point": [10, 30]}, image="turned.jpg", rounds=marked({"points": []}))
    ((thing,),) = records.read(write_lines(line), "train").objects.values()
    assert thing.box == (0.5, 0.75, 0.5, 0.75)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            marked({"boxes": [[0, 0, 60, 9]]}),
            r"round 1: the box .0, 0, 60, 9. lies outside .*48x32",
        ),
        (marked({"points": [[-0.2, 0.5]]}), "the point .* lies outside"),
        (marked({"boxes": [[0.5, 0.2, 1.05, 0.9]]}), "the box .* lies outside"),
        (marked({"boxes": [[20, 20, 10, 10]]}), "ends before it starts\n.*not its size"),
        (marked({"boxes": [[1, 2, 3]]}), "boxes.0: list should have at least 4"),
        (marked({"box": [1, 2, 3, 4]}), "takes the keys boxes and points"),
        (marked([[0, 1], [0]]), "rows of one length"),
        (marked([[12, 8, 24, 30]]), 'boxes are given as {"boxes"'),
        (with_objects({"box": [0, 0, 99, 9]}), "lies outside"),
        (with_objects({"labels": ["dog"]}), r"objects\[0] needs either a box or a point"),
        (with_objects({"point": [1, 1], "label": "dog"}), "has the key 'label'"),
        (with_objects({"point": [1, 1], "labels": ["?"]}), "a text without words"),
        (with_objects({"point": [1, 1], "relations": {"near": [1]}}), "must be from 0 to 0"),
        (with_objects({"point": [5, 5]}, image="0.png"), "an earlier line gives its image other"),
        (with_objects(image=None), "it needs an image"),
        ({"image": None, "split": "train", "rounds": marked({})}, "both a question and a program"),
    ],
)
def test_a_fault_is_named_by_its_line(write_lines, line, message):
    with pytest.raises(NmnError) as raised:
        records.read(write_lines(with_objects(rounds=marked({"points": []})), line), "train")
    assert re.search(f"data.jsonl:2: (?s:.*){message}", str(raised.value))


def test_objects_without_any_rounds_are_refused_as_such(write_lines):
    with pytest.raises(NmnError, match="objects alone are not enough"):
        records.read(write_lines(with_objects({"point": [5, 5]}, rounds=[])), "train")


def test_objects_of_an_earlier_version_stay_the_users_own(write_lines, caplog):
    line = {"split": "train", "objects": 7, "rounds": marked({"points": []})}
    assert records.read(write_lines(line), "train").objects == {}
    assert '"version": 3' in caplog.text


def test_objects_give_the_true_map_of_each_step(write_lines):
    things = [
        {"point": [0.1, 0.1], "labels": ["Dog"], "attributes": {"color": "red"}},
        {"point": [0.6, 0.1], "attributes": {"color": "red"}, "relations": {"left": [0]}},
        {"point": [0.9, 0.9], "labels": ["dog"], "attributes": {"color": "blue"}},
    ]
    program = "Count(Relocate[left](Same[color](Filter[red](Find[dog]))) | Find[puppy])"
    path = write_lines(with_objects(*things, rounds=[{"program": program, "answer": 1}]))
    (truth,) = JsonLines(path, "train").ground_truth(0, Positions(GRID, 16))
    steps = trees(truth.dag)
    assert {infix(steps[i])[:8]: np.flatnonzero(m).tolist() for i, m in truth.maps.items()} == {
        "Find[dog": [0, 15],
        "Filter[r": [0],
        "Same[col": [2],
        "Relocate": [0],
    }  # no label says what a puppy is


def test_a_point_or_a_similar_box_marks_the_object_that_is_there(write_lines):
    given = {"boxes": [[0.1, 0.1, 0.5, 0.55]], "points": [[0.3, 0.3], [0.9, 0.9]]}
    path = write_lines(with_objects({"box": [0.1, 0.1, 0.5, 0.5]}, rounds=marked(given)))
    assert JsonLines(path, "train").marked_boxes(0) == [(0.1, 0.1, 0.5, 0.5), (0.9,) * 4]


def test_an_image_with_objects_alone_is_asked_about_them(write_lines):
    cat = {"point": [0.5, 0.5], "attributes": {"color": "Light-Blue"}}
    dog = with_objects({"point": [0.5, 0.5], "labels": ["dog"]}, rounds=marked({"points": []}))
    split = JsonLines(write_lines(dog, with_objects(cat)), "train").with_all_objects()
    assert [(infix(r.program), r.answer) for r in split.rounds_about(1)] == [
        ("Exist(Find[light blue])", "yes"),
        ("Exist(Find[dog])", "no"),
    ]
    assert "light-blue" in split.vocabulary_with(split.things()).answers


def test_two_words_may_stand_for_a_text(write_lines):
    def asked(question, program):
        return [{"question": question, "program": program, "answer": "small"}]

    lines = [asked("how big is the dog", "Describe[size](Find[dog])")] * 5
    lines += [asked("how old is the big dog", "Describe[old](Filter[big](Find[dog]))")] * 5
    lexicon = JsonLines(write_lines(*lines), "train").vocabulary.lexicon
    assert lexicon.sense("Describe", lexicon.spelled("how big")[0]) == "size"
    assert "big" not in lexicon.idle
