"""From a sketch to a program, with no weights: expansion, follow-ups, and the checks on words."""

import re
from random import Random

import pytest

from corefnmn.core.sketch import SHORTHANDS, TOKENS, Sketch, UnclearError
from corefnmn.datasets.mnist_dialog import english, wordings
from corefnmn.datasets.mnist_dialog.truth import Scene, Truth
from corefnmn.parsing.expansion import expanded
from corefnmn.parsing.explanation import Explanation
from corefnmn.parsing.follow_ups import FollowUp
from corefnmn.parsing.turns import Turn
from corefnmn.text.digits import ATTRIBUTES
from nmn_lang import Node

LEXICON = english.vocabulary().lexicon


def sketch(rpn):
    """As the generator gives it, with a token on each part."""
    stack = []
    for place, (module, text) in enumerate(re.findall(r"(\w+)(?:\[(\w+)\])?", rpn)):
        first = len(stack) - TOKENS[module].arity
        stack[first:] = [Sketch(module, text or None, tuple(stack[first:]), place)]
    return stack[0]


def tree(part):
    return Node(part.module, tuple(map(tree, part.inputs)), part.text)


def scenes():
    rng = Random(0)
    for _ in range(60):
        cells = [[rng.randrange(len(words)) for words in ATTRIBUTES.values()] for _ in range(16)]
        scene = Scene(cells)
        yield scene, [cell | {"row": i // 4, "column": i % 4} for i, cell in enumerate(scene.cells)]


def offset(cell, other):
    return cell["row"] - other["row"], cell["column"] - other["column"]


@pytest.mark.parametrize(
    ("rpn", "holds"),
    [
        ("Row[3]", lambda c, _: c["row"] == 2),
        ("Column[2]", lambda c, _: c["column"] == 1),
        ("Half[bottom]", lambda c, _: c["row"] > 1),
        ("Region[corner]", lambda c, _: {c["row"], c["column"]} <= {0, 3}),
        ("Region[center]", lambda c, _: {c["row"], c["column"]} <= {1, 2}),
        ("Class[prime]", lambda c, _: c["number"] in "2357"),
        ("Over[2] UpTo[5] And", lambda c, _: c["number"] in "345"),
        ("Over[9]", lambda c, _: False),
        ("Find[4] Beside", lambda c, fours: any(sum(map(abs, offset(c, f))) == 1 for f in fours)),
        ("Find[4] Having[below]", lambda c, fours: any(offset(f, c) == (1, 0) for f in fours)),
        (
            "Find[4] Relocate[left] Steps[2]",
            lambda c, fours: any(offset(c, f) == (0, -2) for f in fours),
        ),
        (
            "Find[4] InLine[row]",
            lambda c, fours: any(f["row"] == c["row"] for f in fours if f != c),
        ),
        ("Find[4] Unlike[color]", lambda c, fours: all(f["color"] != c["color"] for f in fours)),
    ],
)
def test_a_shorthand_for_cells_means_what_it_says(rpn, holds):
    program = tree(expanded(sketch(rpn), SHORTHANDS))
    for scene, cells in scenes():
        fours = [cell for cell in cells if cell["number"] == "4"]
        expected = sum(1 << i for i, cell in enumerate(cells) if holds(cell, fours))
        assert Truth(scene).cells(program) == expected


@pytest.mark.parametrize(
    ("rpn", "holds"),
    [
        ("Find[4] Find[flat] All", lambda styles: "stroke" not in styles),
        ("Find[4] Find[flat] Only", lambda styles: set(styles) == {"flat"}),
        ("Find[4] Find[flat] Mostly", lambda styles: styles.count("flat") > len(styles) / 2),
        ("Find[4] Alike[style]", lambda styles: len(set(styles)) < 2),
    ],
)
def test_a_shorthand_for_a_truth_means_what_it_says(rpn, holds):
    program = tree(expanded(sketch(rpn), SHORTHANDS))
    for scene, cells in scenes():
        styles = [cell["style"] for cell in cells if cell["number"] == "4"]
        assert (Truth(scene).run(program) == "yes") == holds(styles)


def turns(dialog):
    """From "Find[4] Count: two / ..."."""
    rounds = (round_.split(": ") for round_ in dialog.split(" / "))
    return [Turn(sketch(rpn).without_tokens(), answer) for rpn, answer in rounds]


FLAT_RED = "Find[flat] Count: ten / Refer[them] Find[red] And Count"


@pytest.mark.parametrize(
    ("dialog", "words", "rpn", "meant", "is_guess"),
    [
        # The earlier "them" is written out, unless its round added nothing to the pool.
        (f"{FLAT_RED}: two", "and blue", "Find[blue] Again", "Find[flat] Find[blue] And Count", 0),
        (
            f"{FLAT_RED}: zero",
            "and blue",
            "Find[blue] Again",
            "Refer[them] Find[blue] And Count",
            0,
        ),
        ("Find[8] Exist: yes", "how many", "Subject Count", "Refer[them] Count", 0),
        ("Find[8] Exist: no", "how many", "Subject Count", "Find[8] Count", 0),
        ("Find[8] Count: two", "and red digits", "Find[red] Again", "Find[red] Count", 0),
        ("Find[8] Count: two", "on cyan", "Find[cyan] Again", "Find[8] Find[cyan] And Count", 1),
        ("Find[8] Find[red] Is: no", "blue", "Find[blue] Again", "Find[8] Find[blue] Is", 0),
        ("Find[8] Find[red] Is: no", "and the 2", "Find[2] Again", "Find[2] Find[red] Is", 0),
        ("Find[8] Find[red] All: no", "and blue", "Find[blue] Again", "Find[8] Find[blue] All", 0),
        (
            "Find[8] Count Number[2] Equal: no",
            "and 3",
            "Find[3] Again",
            "Find[8] Count Number[3] Equal",
            1,
        ),
        (
            "Find[8] Count Find[2] Count Greater: no",
            "fewer",
            "Former Count Latter Count Less",
            "Find[8] Count Find[2] Count Less",
            0,
        ),
        (
            "Find[8] Count: one / Find[2] Count: two",
            "fewer",
            "Former Count Latter Count Less",
            "Find[8] Count Find[2] Count Less",
            1,
        ),
        (
            "Find[8] Find[red] All: no",
            "how many arent",
            "Others Count",
            "Find[8] Find[red] Not And Count",
            0,
        ),
        (
            "Find[8] Find[red] And Count: one",
            "how many arent",
            "Others Count",
            "Find[8] Find[red] Not And Count",
            0,
        ),
        (
            "Find[8] Find[2] Match[color]: no",
            "and the style",
            "Refer[it] Describe[style]",
            "Find[8] Find[2] Match[style]",
            1,
        ),
    ],
)
def test_a_follow_up_is_completed(dialog, words, rpn, meant, is_guess):
    follow_up = FollowUp(turns(dialog), words.split())
    assert follow_up.completed(sketch(rpn)).without_tokens() == sketch(meant).without_tokens()
    assert follow_up.is_guess == is_guess


@pytest.mark.parametrize("earlier", [[], [Turn(Sketch("Find", "red"), None)]])
def test_a_fragment_needs_a_question_before_it(earlier):
    with pytest.raises(UnclearError, match="leaves words out"):
        FollowUp(earlier, ["and", "blue"]).completed(sketch("Find[blue] Again"))


def test_a_bare_comparison_needs_two_counts_before_it():
    with pytest.raises(UnclearError, match="compares two things"):
        FollowUp(turns("Find[8] Count: one"), ["fewer"]).completed(sketch("Former Count"))


def explained(question, rpn):
    return Explanation(LEXICON.shown_words(question), sketch(rpn), LEXICON, is_caption=False)


@pytest.mark.parametrize(
    ("question", "rpn", "unused"),
    [
        ("is there a red 4", "Find[4] Exist", "red"),
        ("is there not a 4", "Find[4] Exist", "not"),
        ("is there a 4 in a corner", "Find[4] Exist", "corner"),
        ("are there fewer 4s than 5s", "Find[4] Count Find[5] Count Greater", "fewer"),
        ("what is the sum of the 4s", "Find[4] Count", "sum"),
        ("any 4s in the top 3 rows", "Find[4] Half[top] And Exist", "3"),
        ("any 4s in the top 2 rows", "Find[4] Half[top] And Exist", None),
        ("is there a 4 or not", "Find[4] Exist", None),
        ("are there 3 or fewer 4s", "Find[4] Count Number[3] Greater Not", None),
        ("are there 3 or fewer 4s", "Find[4] Count Number[3] Equal", "maximum"),
        ("are the two 4s red", "Find[4] Find[red] All", None),
    ],
)
def test_a_word_that_leaves_no_mark_is_found(question, rpn, unused):
    assert explained(question, rpn).unused_word() == unused


@pytest.mark.parametrize(
    ("question", "rpn", "doubt"),
    [
        ("is there a 4 above a 4", "Find[4] Relocate[above] Exist", "every '4'"),
        ("is there no 4 that is not red", "Find[4] Find[red] Not And Exist", "fewer negations"),
        ("are there only 4s", "Find[4] Exist", "'only'"),
        ("is there a 4", "Find[4] Exist Not", "no word plainly asks"),
        ("is there a 2 and a 6", "Find[2] Find[6] And Exist", "two values of one attribute"),
        ("are there more 5s", "Refer[it] Exclude[5] Exist", "'more'"),
        ("how many have that color", "Refer[it] Like[color] Count", "itself is not counted"),
        ("see the digit on cyan", "Find[cyan] Describe[background]", "what the question states"),
        ("and in any color", "Refer[it] Describe[color]", "'any'"),
        ("are any of them red", "Find[red] Exist", "'them'"),
    ],
)
def test_a_program_that_fits_its_words_badly_is_doubted(question, rpn, doubt):
    assert doubt in explained(question, rpn).doubt(has_pool=True)


def test_the_checks_decline_few_of_the_grammars_own_sketches():
    """A word's cues must allow for each way in which the grammar uses it."""
    drawn = [wording for wording in wordings.draw(3000, Random(0)) if wording.program]
    checks = (
        Explanation(LEXICON.shown_words(text), program, LEXICON, is_caption=is_caption)
        for text, program, is_caption, _ in drawn
    )
    assert sum(check.unused_word() is not None for check in checks) < 0.015 * len(drawn)
