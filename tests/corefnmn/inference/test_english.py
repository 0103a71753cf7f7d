"""What the shipped model makes of the typed language's English, and of follow-ups.

A slash separates the rounds of a dialog. The grid, with each digit's color, background and style:

    9 red yellow flat     2 violet salmon flat   4 red cyan flat         9 red salmon flat
    0 green yellow flat   3 green yellow stroke  6 violet silver stroke  2 red yellow stroke
    7 brown white flat    6 blue silver flat     5 brown salmon stroke   7 blue silver flat
    1 red salmon flat     3 blue yellow flat     6 violet salmon stroke  1 red salmon stroke
"""

import pytest
from torch import nn

import corefnmn
from nmn_lang import Signature, check

WHOLE_QUESTIONS = [
    ("How many red, blue, green or brown digits are there?", "thirteen"),
    ("How many digits are 1, 2 or 3?", "six"),
    ("How many digits are flat and red or blue?", "seven"),
    ("How many digits are 1-3?", "six"),
    ("How many odd digits are there?", "nine"),
    ("How many digits are there?", "sixteen"),
    ("Is there neither a 4 nor a 9?", "no"),
    ("Is there a 4 but no 9?", "no"),
    ("Is there a 4 but no 8?", "yes"),
    ("Is there not a 4?", "no"),
    ("Is there both a 4 and an 8?", "no"),
    ("Are there more red digits than blue ones?", "yes"),
    ("Are there fewer 6s than 7s?", "no"),
    ("Are there as many 2s as 3s?", "yes"),
    ("Are there at least three 6s?", "yes"),
    ("Are there at most two 6s?", "no"),
    ("Is there exactly one 5?", "yes"),
    ("Are all the 1s red?", "yes"),
    ("Are all the 6s violet?", "no"),
    ("Are none of the 7s red?", "yes"),
    ("What color is the left 1?", "red"),
    ("What color is the right 7?", "blue"),
    ("What number is in the top left corner?", "9"),
    ("How many blue digits are in the third row?", "two"),
    ("Is the 4 the same colour as the 5?", "no"),
    ("Does the 0 have the same style as the digit above it?", "yes"),
    ("How many digits have the same background as the 0?", "four"),
    ("How many violet digits are next to the 5?", "two"),
    ("Are there 3 or fewer 6s?", "yes"),
    ("Is there an 8 or not?", "no"),
    ("Is the 4 missing from the top row?", "no"),
    ("Is the 5 the only brown digit?", "no"),
    ("Is the 4 the only digit on cyan?", "yes"),
    ("What is the 5's left neighbour?", "6"),
]
FOLLOW_UPS = [
    ("Is there a 4? / Is there another one?", "no"),
    ("Is there a 9? / Is there another one?", "yes"),
    ("Is there a 9? / Are there any other 9s?", "yes"),
    ("How many red digits are there? / How many others are there?", "ten"),
    ("How many red digits are there? / Are there any 8s? / How many?", "zero"),
    ("Are there any 6s? / How many?", "three"),
    ("How many red digits are there? / Do any of them have a green digit below them?", "yes"),
    (
        "How many red digits are there? / Are there any 8s? / How many? / "
        "Do any of them have a green digit below them?",
        "yes",
    ),
    ("How many red digits are there? / Do any of them have a brown digit below them?", "no"),
    ("How many red digits are there? / and blue ones?", "three"),
    ("How many flat digits? / How many of them are red? / and blue?", "three"),
    ("How many red digits are in the top row? / and in the bottom row?", "two"),
    ("How many digits are there? / How many blue digits are next to it? / What about red?", "six"),
    ("What color is the 5? / How many blue digits are next to it? / What about violet?", "two"),
    ("What color is the 4? / and the 5?", "brown"),
    ("What is above the 5? / and to the right?", "7"),
    ("Is the 5 red? / What color is it?", "brown"),
    ("Is the 5 red? / What about the 4?", "yes"),
    ("How many 2s? / How many 6s? / How many altogether?", "five"),
    ("What color is the 4? / What color is the 0? / Do they have the same background?", "no"),
    ("What style is the 4? / Is the 0 the same?", "yes"),
    ("Are there more 2s than 6s? / fewer?", "yes"),
    ("How many 2s? / How many 7s? / Is it the same number of each?", "yes"),
    ("Are all the 6s violet? / How many aren't?", "one"),
]


@pytest.mark.parametrize(("dialog", "answer"), WHOLE_QUESTIONS + FOLLOW_UPS)
def test_the_answer_is_right_and_is_that_of_the_printed_programs(model, grid1, dialog, answer):
    asked = model.ask(dialog.split(" / "), grid1)
    assert asked.answer == answer
    assert not [warning for warning in asked.warnings if "read" in warning]
    printed = "; ".join(round_.program for round_ in asked.rounds)
    assert model.run(printed, grid1).answer == answer


@pytest.mark.parametrize(
    "dialog",
    [
        "How many 7s are there? / and blue ones?",
        "Are there more red digits than blue ones? / What about green?",
        "How many 4s are there? / How many are red?",
        "Isn't there a 4?",
        "What is in the second column?",
    ],
)
def test_a_question_with_two_readings_is_not_answered_in_silence(model, grid1, dialog):
    *earlier, question = dialog.split(" / ")
    warnings = model.ask([*earlier, question], grid1).warnings
    assert any(question in warning for warning in warnings)


def test_a_pronoun_that_passes_over_an_empty_round_names_it(model, grid1):
    result = model.ask(["Is there a 4?", "Is there an 8?", "What color is it?"], grid1)
    assert result.answer == "red"
    assert any("passes over round 2" in warning for warning in result.warnings)


def test_two_truths_are_joined_and_not_their_cells(model, grid1):
    """There is a red digit and a 0, but no red 0."""
    program = "Exist(Find[red]) & Exist(Find[0])"
    assert check(program) == []
    asked = model.ask("Is there both a red digit and a 0?", grid1)
    assert (asked.rounds[0].program, asked.answer) == (program, "yes")


def test_a_typo_is_mended_and_named(model, grid1):
    result = model.ask("how many yelow digits are there", grid1)
    assert (result.answer, result.warnings) == ("five", ["'yelow' is read as 'yellow'"])


def test_a_follow_up_can_follow_a_written_round(model, grid1):
    dialog = model.dialog(grid1)
    dialog.run("Count(Find[red] & Find[flat])")
    assert dialog.ask("and blue ones?").rounds[0].program == "Count(Find[flat] & Find[blue])"


def test_a_caption_can_leave_digits_out(model, grid1):
    result = model.ask("how many of them are flat?", grid1, caption="everything but red")
    assert (result.caption.program, result.answer) == ("caption ~Find[red]", "six")
    assert result.warnings == []


def test_a_doubtful_caption_warns_as_a_question_does(model, grid1):
    result = model.ask("how many of them are flat?", grid1, caption="only red digits")
    assert any('"only red digits" may be misread' in warning for warning in result.warnings)


def test_a_question_that_needs_a_hidden_module_is_declined(model, grid1):
    corefnmn.register(Signature("Most", 1))(type("Most", (nn.Module,), {}))
    result = model.ask("what color is the leftmost 1?", grid1)
    assert result.answer is None
    assert "a plug-in hides" in result.warnings[0]
