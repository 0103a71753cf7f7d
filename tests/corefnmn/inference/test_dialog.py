"""A long `Dialog` works on its new round alone, and can still take back every one."""

import numpy as np

from nmn_lang.compiler.checker import Checker
from nmn_lang.compiler.lowering import Lowering

ROUNDS = [
    "Count(Find[red])",
    "let n = Count(Refer[them] & Find[4]); n > 0",
    "Exist(Refer[red] | Find[blue])",
    "Refer[it]",
    "Count(Find[red]) == n",
]


def test_round_by_round_gives_the_result_of_the_whole(model, grid1):
    dialog = model.dialog(grid1)
    for source in ("let a = Find[4]; ~a", "caption a | Find[9]", *ROUNDS):
        dialog.run(source)
    ours, whole = dialog.result, model.run(dialog.program, grid1)
    assert (ours.pool, ours.warnings) == (whole.pool, whole.warnings)
    for mine, theirs in zip(ours.turns, whole.turns, strict=True):
        assert (mine.number, mine.answer) == (theirs.number, theirs.answer)
        for step, expected in zip(mine.steps, theirs.steps, strict=True):
            assert (step.id, step.inputs) == (expected.id, expected.inputs)
            assert step.answer == expected.answer
            if step.pool is not None:
                assert [c.text for c in step.pool] == [c.text for c in expected.pool]
                np.testing.assert_allclose(step.weights, expected.weights, atol=1e-4)


def test_earlier_rounds_are_neither_checked_nor_lowered_again(model, grid1, monkeypatch):
    dialog, seen = model.dialog(grid1), []
    dialog.run("\n".join(ROUNDS))
    for owner, method in ((Checker, Checker._expression), (Lowering, Lowering._add)):

        def spy(self, tree, method=method):
            seen.append(tree.module)
            return method(self, tree)

        monkeypatch.setattr(owner, method.__name__, spy)
    dialog.run("Describe[color](Refer)")
    assert seen == ["Describe", "Describe"]


def test_undo_goes_back_past_the_snapshots_that_are_kept(model, grid1):
    dialog = model.dialog(grid1)
    results = [dialog.result.to_json()]
    for number in range(20):
        if number in (1, 3):
            assert dialog.ask("How many of them are 4's?", top=2).rounds[0].runners_up
        elif number == 2:
            dialog.intervene({"Find[red]": np.eye(4)})
        else:
            dialog.run("Count(Refer | Find[9])" if number else "Count(Find[red])")
        results.append(dialog.result.to_json())
    for expected in reversed(results[:-1]):
        dialog.undo()
        assert dialog.result.to_json() == expected


def test_a_result_keeps_its_pool_when_the_dialog_takes_another_way(model, grid1):
    dialog = model.dialog(grid1)
    dialog.run("Count(Find[red])")
    dialog.run("Count(Find[4])")
    first = dialog.run("Count(Refer)")
    before = first.to_json()
    dialog.undo()
    dialog.undo()
    dialog.run("Count(Find[9])")
    other = dialog.run("Count(Refer)").rounds[0].steps[0]
    assert first.to_json() == before
    assert [entry.text for entry in other.pool if entry.kind == "find"] == ["red", "9"]
