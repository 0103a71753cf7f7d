import numpy as np
import pytest
import torch

from corefnmn import NmnError
from corefnmn.core.config import ModelConfig
from corefnmn.text import digits
from tests.networks import new_classifier

DIALOG = "let red = Find[red]; Count(red); Describe[number](Relocate[below](Refer[them]))"
CORNER = np.eye(16)[0].reshape(4, 4)  # above a green 0


@pytest.mark.parametrize(
    "maps",
    [{0: CORNER}, {"red": CORNER.ravel().tolist()}, {"find[Red]": torch.tensor(CORNER) > 0}],
)
def test_the_run_goes_on_from_the_given_map_into_later_rounds(model, grid1, maps):
    result = model.run(DIALOG, grid1, maps=maps)
    assert [round_.answer for round_ in result.rounds] == ["one", "0"]
    find, refer = (round_.steps[0] for round_ in result.rounds)
    assert np.array_equal(find.attention, CORNER)
    assert (find.replaced, refer.replaced, find.to_json()["replaced"]) == (True, False, True)
    assert model.run(DIALOG, grid1).rounds[0].answer == "six"


def test_a_step_given_its_own_map_changes_nothing_and_earlier_steps_never_change(model, grid1):
    plain = model.run(DIALOG, grid1)
    steps = {s.id: s for r in plain.rounds for s in r.steps if s.attention is not None}
    for index, step in steps.items():
        same = model.run(DIALOG, grid1, maps={index: step.attention})
        assert [r.distribution for r in same.rounds] == [r.distribution for r in plain.rounds]
        other = model.run(DIALOG, grid1, maps={index: CORNER})
        for s in (s for r in other.rounds for s in r.steps if s.id in steps):
            assert np.array_equal(s.attention, steps[s.id].attention) == (s.id < index)


def test_a_dialog_reruns_goes_on_and_undoes(model, grid1):
    dialog = model.dialog(grid1)
    dialog.ask("how many red digits are there?")
    dialog.run("Exist(Refer[them] & Find[4])")
    changed = dialog.intervene({0: CORNER})
    assert [r.answer for r in changed.rounds] == ["one", "no"]
    assert changed.rounds[0].question == "how many red digits are there?"
    assert dialog.run("Count(Find[red])").answer == "one"
    dialog.undo()
    dialog.undo()
    assert [r.answer for r in dialog.result.rounds] == ["six", "yes"]
    assert dialog.ask("what is its background?").answer == "cyan"
    for _ in range(3):
        dialog.undo()
    with pytest.raises(NmnError, match="nothing to undo"):
        dialog.undo()


def test_a_set_becomes_a_distribution_in_the_paper_library(grid1):
    paper = new_classifier(ModelConfig(library="paper", channels=(4,) * 5), digits.vocabulary())
    (round_,) = paper.run("Count(Find[4])", grid1, maps={0: np.eye(4)}).rounds
    np.testing.assert_allclose(round_.steps[0].attention, np.eye(4) / 4, atol=1e-6)
    assert np.isfinite(round_.confidence)


@pytest.mark.parametrize(
    ("maps", "message"),
    [
        ({1: CORNER}, "no step 1 with a map"),
        ({"Find[blue]": CORNER}, r"no step 'Find\[blue\]'"),
        ({"Not": CORNER}, "Not stands for the steps 5, 6"),
        ({0: np.ones((3, 3))}, r"shape \[3, 3\], not \[4, 4\]"),
        ({0: CORNER * 2}, "from 0 to 1"),
        ({0: CORNER * np.nan}, "from 0 to 1"),
        ({0: "red"}, "not an array of numbers"),
        ([CORNER], "as a dict"),
    ],
)
def test_a_bad_map_is_named(model, grid1, maps, message):
    with pytest.raises(NmnError, match=message):
        model.run(f"{DIALOG}; ~~red", grid1, maps=maps)
