"""Comparisons, Scene, Filter, Same and Most, on scenes whose detections are given."""

import torch
from torch import nn

from corefnmn import Signature, register

DOG, PUPPY = ("dog", (0.05, 0.6, 0.25, 0.9)), ("dog", (0.4, 0.1, 0.5, 0.2))
CAT, MAN = ("cat", (0.75, 0.6, 0.95, 0.9)), ("man", (0.55, 0.1, 0.7, 0.9))


def answers(dialog, source):
    return [round_.answer for round_ in dialog.run(source).rounds]


def test_counts_and_truths(staged):
    source = """Count(Scene); Count(Filter[dog](Find[animal])) > Count(Find[cat])
        Count(Find[dog]) == 2 & ~Exist(Find[bus]); Count(Scene) > 70; Count(Refer[them]); 7"""
    assert answers(staged(DOG, PUPPY, CAT, MAN), source) == [
        "four",
        "yes",
        "yes",
        "no",
        "four",
        "seven",
    ]


def test_most_goes_by_the_boxes_and_same_by_describe(staged):
    dialog = staged(DOG, PUPPY, CAT, MAN)
    source = "; ".join(f"Describe[kind](Most[{way}](Scene))" for way in ("left", "right", "large"))
    assert answers(dialog, source) == ["dog", "cat", "man"]
    result = dialog.run("Same[kind](Most[small](Scene))")
    (same,) = result.regions[result.rounds[0].steps[-1].attention > 0.5]
    assert same.round().tolist() == [10, 60, 50, 90]


def test_attributes_are_compared_by_their_words_whatever_their_columns(staged):
    dialog, dog = staged(DOG, CAT), "Describe[dog, cat](Find[dog])"
    source = f"""{dog} == Describe[cat, dog](Find[dog]); {dog} == Describe[cat, dog](Find[cat])
        {dog} == Describe[kind](Find[dog])"""
    rounds = dialog.run(source).rounds
    assert [round_.answer for round_ in rounds] == ["yes", "no", "yes"]
    assert [step.answer for step in rounds[1].steps if step.answer] == ["dog", "cat", "no"]


def test_a_plugin_sees_the_same_values_as_in_any_library(staged):
    seen = []

    @register(Signature("Look", 3, inputs=["truth", "number", "attribute"], type="truth"))
    class Look(nn.Module):
        def forward(self, calls, *values):
            seen.extend([*(value[0].exp().round().tolist() for value in values), *calls.candidates])
            return torch.tensor([[0.0, 9.0]])

    source = "Look(Exist(Find[bus]), Count(Find[dog]), Describe[cat, dog](Find[dog]))"
    assert answers(staged(DOG, CAT), source) == ["yes"]
    assert seen == [[1, 0], [0, 1, 0], [0, 1, 0], ("cat", "dog", "nothing")]


def test_a_photograph_of_nothing(staged):
    assert answers(staged(), "Count(Same[color](Most[left](Scene))) == 0") == ["yes"]
