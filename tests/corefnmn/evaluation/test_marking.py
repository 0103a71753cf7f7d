"""Marking a short answer against a person's."""

import pytest

from corefnmn.evaluation.marking import mark, short_answer


@pytest.mark.parametrize(
    ("question", "truth", "kind", "right", "accepted", "refused"),
    [
        ("Is it sunny?", "Yep, very", "yes or no", {"yes"}, "Yeah.", "i think yes"),
        ("any people", "nope", "yes or no", {"no"}, "no", "yes"),
        ("how many dogs", "i see 3", "count", {"three"}, "three, yes 3", "3 or 4"),
        ("how many cats", "none", "count", {"zero"}, "0", "many"),
        ("what colour is it", "black and grey", "color", {"black", "gray"}, "gray", "red, black"),
    ],
)
def test_a_round_that_can_be_marked(question, truth, kind, right, accepted, refused):
    assert short_answer(question, truth) == (kind, right)
    assert all(mark(question, truth, answer) == (kind, True) for answer in (accepted, *right))
    assert all(mark(question, truth, answer) == (kind, False) for answer in (refused, "", None))


@pytest.mark.parametrize(
    ("question", "truth"),
    [
        ("is it day or night", "no idea"),
        ("is it sunny", "i think so"),
        ("is it sunny", None),
        ("island in view", "yes"),
        ("how many dogs", "2 or 3"),
        ("how many dogs", "12"),
        ("what color is it", "dark"),
        ("where is it", "on 1 red mat"),
    ],
)
def test_a_round_that_cannot(question, truth):
    assert (short_answer(question, truth), mark(question, truth, truth)) == (None, None)
