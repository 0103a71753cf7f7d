"""Rounds, edits, given maps, undo and downloads, with no server."""

import random
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

from corefnmn import NmnError
from corefnmn.views.playground import downloads, editing
from corefnmn.views.playground.editing import EditableDialog

QUESTIONS = [
    "How many red digits are there?",
    "Is there a 4 among them?",
    "What color is the digit left of it?",
]
RED_FOUR = 2  # its cell in grid1


@pytest.fixture
def start(model, grid1):
    def start(*lines):
        dialog = EditableDialog(partial(model.dialog, model.see(grid1)))
        for line in lines:
            dialog.enter(line)
        return dialog

    return start


def answers(dialog):
    return [entry.answer for entry in dialog.transcript.entries]


def given(dialog):
    steps = (step for turn in dialog.transcript.result.turns for step in turn.steps)
    return {step.id: step for step in steps if step.replaced}


def test_lines_are_questions_captions_or_programs(start):
    dialog = start("caption: the red digits", "how many are there?", "let b = Find[blue]", "~b")
    kinds = [entry.turn and entry.turn.kind for entry in dialog.transcript.entries]
    assert kinds == ["caption", "round", None, "peek"]
    assert answers(dialog) == [None, "six", None, None]


@pytest.mark.parametrize(
    "form", ["{}\n{}\n{}", "\ufeff{}\r\n\r\n{}\r\n{}\r\n", "```\n# mine\n- {}\n1. {}\n2) {}\n```"]
)
def test_a_pasted_dialog_is_a_round_for_each_line_and_one_change(start, form):
    dialog = start(form.format("caption: the red digits", "how many are there", "Is there an 8?"))
    assert answers(dialog) == [None, "six", "no"]
    assert not any(entry.warnings for entry in dialog.transcript.entries)
    dialog.undo()
    assert answers(dialog) == []


def test_an_edit_changes_the_later_answers_and_undo_brings_them_back(start):
    dialog = start(*QUESTIONS[:2])
    dialog.edit(0, "Count(Find[blue])")
    assert answers(dialog) == ["three", "no"]
    assert dialog.transcript.former_answers == {0: "six", 1: "yes"}
    assert dialog.transcript.entries[0].line.english == QUESTIONS[0]
    dialog.undo()
    assert answers(dialog) == ["six", "yes"]
    assert dialog.transcript.result.rounds[0].question == QUESTIONS[0]


def test_a_later_question_is_read_again_after_an_edit(start):
    dialog = start("How many red digits are there?", "What about blue?")
    dialog.edit(0, "Exist(Find[red])")
    assert answers(dialog) == ["yes", "yes"]


def test_a_changed_map_reaches_later_rounds_with_its_warnings(start):
    dialog = start(*QUESTIONS)
    dialog.toggle(0, RED_FOUR)
    assert answers(dialog)[:2] == ["five", "no"]
    assert [bool(entry.warnings) for entry in dialog.transcript.entries] == [False, False, True]
    assert dialog.transcript.entries[2].warnings[0].startswith("Refer[it] passes over round 2")
    dialog.toggle(0, 1)
    dialog.enter("Count(Find[red] & Find[2])")
    assert (answers(dialog)[0], answers(dialog)[-1]) == ("six", "two")
    dialog.restore(0)
    assert (answers(dialog), given(dialog)) == (["six", "yes", "violet", "one"], {})


def test_a_given_map_follows_its_step_and_goes_with_it(start):
    dialog = start("Exist(Find[4])", "Count(Find[red])")
    dialog.toggle(2, RED_FOUR)
    dialog.edit(0, "Exist(Find[4] | Find[5])")
    assert {index: step.text for index, step in given(dialog).items()} == {4: "red"}
    assert answers(dialog)[1] == "five"
    dialog.edit(1, "Count(Find[blue])")
    assert (given(dialog), answers(dialog)[1]) == ({}, "three")
    dialog.edit(1, "Count(Find[red])")
    assert answers(dialog)[1] == "six"


def test_each_refer_has_its_own_map(start):
    dialog = start("Count(Find[red])", "Count(Refer[them])", "Count(Refer[them])")
    dialog.toggle(4, RED_FOUR)
    assert answers(dialog) == ["six", "six", "five"]


@pytest.mark.parametrize(
    "change",
    [
        lambda dialog: dialog.enter("Count(Find[red]"),
        lambda dialog: dialog.enter("Exist(Find[4])\nCount(Find[purpel])"),
        lambda dialog: dialog.enter("Find[red]" + " " * 10_000),
        lambda dialog: dialog.enter("Exist(Find[4])\n" * 99),
        lambda dialog: dialog.edit(0, "Count(Refer[it])"),
        lambda dialog: dialog.edit(0, ""),
        lambda dialog: dialog.edit(7, "Find[4]"),
        lambda dialog: dialog.toggle(0, 16),
        lambda dialog: dialog.toggle(0, -1),
        lambda dialog: dialog.toggle(1, 0),  # Count has no map
    ],
)
def test_an_error_changes_nothing(start, change):
    dialog = start(*QUESTIONS[:2])
    with pytest.raises(NmnError):
        change(dialog)
    dialog.enter(QUESTIONS[2])
    assert answers(dialog) == ["six", "yes", "violet"]
    dialog.undo(), dialog.undo()
    assert answers(dialog) == ["six"]


def test_a_dialog_too_large_to_draw_is_refused(start, monkeypatch):
    monkeypatch.setattr(editing, "MOST_CELLS", 20)
    with pytest.raises(NmnError, match="over the limit of 20 cells"):
        start("Count(Find[red])", "Count(Find[blue])")


def test_a_line_that_an_edit_breaks_is_kept_until_it_is_mended(start):
    dialog = start("let a = Find[red]\nCount(a)\nExist(Find[4])")
    first = dialog.transcript.entries[0].line.id
    assert answers(dialog) == [None, "six", "yes"]
    dialog.edit(first, "let b = Find[red]")
    assert answers(dialog) == [None, None, "yes"]
    assert dialog.transcript.entries[1].errors[0].span.text == "a"
    dialog.edit(first, "let a = Find[blue]")
    assert answers(dialog) == [None, "three", "yes"]


def test_a_declined_question_can_be_given_a_program(start):
    dialog = start("where is the 4?", QUESTIONS[0])
    unread = dialog.transcript.entries[0]
    assert (unread.turn.kind, bool(unread.warnings)) == ("unread", True)
    dialog.edit(0, "Describe[background](Find[4])")
    assert answers(dialog) == ["cyan", "six"]


def test_starting_again_can_be_undone(start):
    dialog = start(QUESTIONS[0])
    dialog.start_again()
    assert answers(dialog) == []
    dialog.undo()
    assert answers(dialog) == ["six"]
    dialog.undo()
    with pytest.raises(NmnError, match="nothing to undo"):
        dialog.undo()


@pytest.mark.parametrize("seed", range(2))
def test_after_any_changes_it_shows_what_its_program_gives(start, model, grid1, seed):
    rng, dialog = random.Random(seed), start(*QUESTIONS)
    programs = [
        "Count(Find[6] | Refer[it])",
        "Exist(~Find[red])",
        "Count(Find[6]) > Count(Find[7])",
    ]
    programs += ["Count(Find[6] | Find[7])", "let a = Find[flat]", "Count(a)", "Find[1]\nFind[2]"]
    for _ in range(25):
        lines = [entry.line.id for entry in dialog.transcript.entries] or [0]
        change, *arguments = rng.choice(
            [
                (dialog.enter, rng.choice(programs + QUESTIONS)),
                (dialog.edit, rng.choice(lines), rng.choice(programs)),
                (dialog.toggle, rng.randrange(10), rng.randrange(16)),
                (dialog.toggle, rng.randrange(5), rng.randrange(16)),
                (dialog.undo,),
            ]
        )
        with suppress(NmnError):
            change(*arguments)
    maps = {index: step.membership for index, step in given(dialog).items()}
    whole = model.run(downloads.as_program(dialog.transcript), grid1, maps=maps)
    shown = [entry.turn for entry in dialog.transcript.entries if entry.turn and entry.statements]
    assert [turn.answer for turn in shown] == [turn.answer for turn in whole.rounds]
    for turn, other in zip(shown, whole.rounds, strict=True):
        np.testing.assert_allclose(turn.steps[0].attention, other.steps[0].attention, atol=1e-4)


def test_the_program_has_the_english_as_comments_and_owns_up_to_given_maps(start):
    dialog = start(QUESTIONS[0], "where is\nthe 4?", "Exist(Find[4])")
    dialog.toggle(0, RED_FOUR)
    assert downloads.as_program(dialog.transcript).splitlines()[1:] == [
        "# These maps were given: #0 Find[red].",
        "# A run uses the model's own, so it may answer otherwise.",
        "# How many red digits are there?",
        "Count(Find[red])  # five",
        "# Not run: where is\\nthe 4?",
        "Exist(Find[4])  # yes",
    ]
