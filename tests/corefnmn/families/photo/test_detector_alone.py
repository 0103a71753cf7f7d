"""The modules with the detector alone, as in a folder of version 1, on given detections."""

import itertools
import json

import numpy as np
import pytest
import torch

from corefnmn.families.photo import geometry
from corefnmn.families.photo.modules.quantify import count_given_one
from tests.photo_maps import answers, held

DOG, CAT = ("dog", (0.05, 0.6, 0.25, 0.9)), ("cat", (0.75, 0.6, 0.95, 0.9))
MAN, WOMAN = ("man", (0.3, 0.1, 0.45, 0.9)), ("woman", (0.55, 0.1, 0.7, 0.9))
PUPPY = ("puppy", (0.05, 0.1, 0.2, 0.3))


def test_the_set_algebra(staged):
    dialog = staged(DOG, CAT, MAN, WOMAN, PUPPY)
    assert held(dialog, "Find[the Dogs]") == [5, 5]
    assert held(dialog, "Find[animal] & ~Find[dog]") == [75]
    assert held(dialog, "Find[people] & Find[woman]") == [55]
    assert held(dialog, "~~Find[cat] | Find[guy]") == [30, 75]
    assert held(dialog, "Exclude[person](Find[man])") == [55]
    source = (
        "Count(~Find[dog]); Count(Find[things]); Count(Find[bus]); Exist(Find[cat] & ~Find[cat])"
    )
    assert answers(dialog, source) == ["three", "five", "zero", "no"]


def test_the_boxes_of_one_thing_are_one_region_and_a_thing_inside_another_is_its_own(staged):
    again, head = ("dog", (0.06, 0.62, 0.27, 0.9), -0.3), ("puppy", (0.05, 0.6, 0.12, 0.7), -1.7)
    result = staged(DOG, again, head, MAN, ("tie", (0.36, 0.3, 0.39, 0.5), -1.0)).result
    assert sorted(result.region_names) == ["dog", "person", "tie"]
    assert result.regions[result.region_names.index("dog")] == pytest.approx([10, 60, 50, 90])


def test_a_photograph_of_nothing(staged):
    dialog = staged()
    source = "Count(~Find[dog]); Exist(Relocate[near](Refer[it])); Describe[color](Find[red thing])"
    result = dialog.run(source)
    assert [(r.answer, r.confidence) for r in result.rounds] == [
        ("zero", 1),
        ("no", 1),
        ("nothing", 1),
    ]
    assert (result.to_json()["regions"], result.rounds[0].steps[0].attention.shape) == ([], (0,))
    assert result.warnings == ["the detector sees no thing in this image"]


def test_count_is_the_distribution_of_the_others_given_the_first():
    a = torch.tensor([[0.2, 0.8, 0.0, 0.6]])
    expected = np.zeros(4)
    for x, y in itertools.product((0, 1), repeat=2):
        expected[x + y] += (0.2 if x else 0.8) * (0.6 if y else 0.4)
    assert count_given_one(a)[0].numpy() == pytest.approx(expected)


def test_count_says_zero_only_where_exist_says_no(staged):
    dialog = staged(*(("bird", (x / 20, 0.1, x / 20 + 0.04, 0.3)) for x in range(15)))
    dialog.run("Exist(Find[swan]); Count(Refer[them])")
    for value, exists, count in ((0.7, "yes", "eleven"), (0.4, "no", "zero")):
        rounds = dialog.intervene({"Find[swan]": [value] * 15}).rounds
        assert [r.answer for r in rounds] == [exists, count]
        assert rounds[1].distribution["zero"] == pytest.approx(1 - value)
        assert sum(rounds[1].distribution.values()) == pytest.approx(1)
        assert rounds[1].confidence == rounds[1].distribution[count]


@pytest.mark.parametrize(
    ("relation", "expected"),
    [
        ("left", {"ball"}),
        ("right", {"tree", "lamp"}),
        ("above", {"cup", "lamp", "tree"}),
        ("below", {"cat", "ball"}),
        ("on", {"cup", "drawer"}),
        ("in", {"drawer"}),
        ("under", {"cat"}),
        ("near", {"cup", "drawer", "cat", "ball"}),
        ("with", {"cup", "drawer", "cat"}),
    ],
)
def test_relations_to_a_table(relation, expected):
    boxes = {
        "table": (0.2, 0.5, 0.6, 0.8),
        "cup": (0.37, 0.4, 0.43, 0.55),
        "drawer": (0.35, 0.6, 0.45, 0.7),
        "cat": (0.3, 0.7, 0.5, 0.95),
        "ball": (0.05, 0.8, 0.15, 0.9),
        "lamp": (0.45, 0.0, 0.55, 0.2),
        "tree": (0.8, 0.1, 1.0, 0.9),
    }
    row = geometry.holds(relation, torch.tensor([*boxes.values()]))[0]
    assert {name for name, value in zip(boxes, row, strict=True) if value > 0.5} == expected


def test_relocate_starts_from_its_input(staged):
    dialog = staged(DOG, CAT, MAN, WOMAN)
    assert held(dialog, "Relocate[to the left of](Find[woman])") == [5, 30]
    assert held(dialog, "Find[animal] & Relocate[right](Find[man])") == [75]
    assert held(dialog, "Relocate[left](Find[bus])") == []


@pytest.mark.parametrize(
    ("before", "text", "expected"),
    [
        ("Exist(Find[dog]); Exist(Find[cat])", "it", [75]),
        ("Exist(Find[cat]); Exist(Find[bus])", "it", [75]),
        ("Exist(Find[cat]); Exist(Find[man])", "it", [75]),
        ("Exist(Find[man]); Exist(Find[woman]); Exist(Find[cat])", "he", [30]),
        ("Exist(Find[woman]); Exist(Find[man])", "Her", [55]),
        ("Exist(Find[woman]); Exist(Find[cat])", "he", [55]),
        ("Count(Find[people]); Exist(Find[cat])", "them", [30, 55]),
        ("Count(Find[people]); Exist(Find[dog]); Exist(Find[cat])", "them", [75]),
        ("Exist(Find[cat]); Exist(Find[man]); Exist(Find[woman])", "the animal", [75]),
        ("Exist(Find[bus]); Exist(Find[cat])", "the bus", []),
        ("Exist(Find[person] & Relocate[near](Find[cat]))", "she", [55]),
        ("Exist(Find[person] & Relocate[near](Find[cat]))", "the person", [55]),
        ("caption Find[man] & Relocate[near](Find[dog])", "it", [5]),
    ],
)
def test_refer(staged, before, text, expected):
    assert held(staged(DOG, CAT, MAN, WOMAN), f"{before}; Refer[{text}]") == expected


def test_what_is_doubtful_gets_a_warning_and_the_rest_does_not(staged):
    dialog = staged(DOG, MAN, WOMAN)
    assert dialog.run("Exist(Find[dog]); Describe[kind](Refer[it])").warnings == []
    assert "fits Refer[bus]" in dialog.run("Count(Refer[bus])").warnings[0]
    assert (
        "has 2; it describes the person" in dialog.run("Describe[kind](Find[people])").warnings[0]
    )
    assert "fits Refer[she]" in dialog.run("Exist(Find[man]); Exist(Refer[she])").warnings[0]
    assert "pass over 'leftmost'" in dialog.run("Find[leftmost man]").warnings[0]
    assert dialog.run("Find[red fire trucks]; Find[narwhal]").warnings == []
    nothing = dialog.run("Describe[color](Find[bus])")
    assert (nothing.answer, nothing.warnings[0][-8:]) == ("nothing", "has none")


def test_describe_ranks_its_own_candidates_on_the_attended_region(staged):
    dialog = staged(DOG, CAT)
    source = (
        "Describe[kind](Find[cat]); Describe[cat or dog](Find[dog]); Describe[animal](Find[cat])"
    )
    assert answers(dialog, source) == ["cat", "dog", "cat"]
    texts = "color", "open, shut", "red, blue", "red"
    colors, door, two, is_red = (
        dialog.run(f"Describe[{text}](Find[dog])").rounds[0].distribution for text in texts
    )
    assert (len(colors), {*door}, {*is_red}) == (12, {"open", "shut"}, {"yes", "no"})
    assert two["red"] == pytest.approx(colors["red"] / (colors["red"] + colors["blue"]), abs=1e-5)
    assert (is_red["yes"] > 0.5) == (next(iter(colors)) == "red")


def test_a_color_narrows_a_noun(staged):
    left, right = (0.1, 0.1, 0.4, 0.4), (0.6, 0.1, 0.9, 0.4)
    dialog = staged(("car", left), ("red object", left), ("car", right), ("blue object", right))
    assert (held(dialog, "Find[red cars]"), held(dialog, "Find[blue]")) == ([10], [60])


def test_a_given_map_takes_the_place_of_a_steps(staged):
    dialog = staged(DOG, CAT, MAN)
    dialog.run("Exist(Find[bus]); Count(Refer[them])")
    assert dialog.intervene({"Find[bus]": [1, 0, 1]}).answer == "two"


@pytest.mark.parametrize("things", [(), (("dog", (0.1, 0.1, 0.4, 0.9), 40.0),)])
def test_empty_maps_give_finite_values_in_every_module(staged, things):
    result = staged(*things).run(
        """let none = Find[dog] & ~Find[dog]
        Count(none); Exist(Relocate[left](none) | none); Describe[color](Refer[it] & none)
        Count(Exclude[dog](~none))"""
    )
    assert [round_.answer for round_ in result.rounds] == ["zero", "no", "nothing", "zero"]
    assert "NaN" not in json.dumps(result.to_json())
