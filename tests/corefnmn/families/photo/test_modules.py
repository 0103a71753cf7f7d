"""The modules with the VQA network, on scenes whose detections and answers are given."""

import numpy as np
import pytest
import torch

import corefnmn
from tests.photo_maps import answers, held

DOG, CAT = ("dog", (0.05, 0.6, 0.2, 0.9)), ("cat", (0.8, 0.6, 0.95, 0.9))
OTHER_DOG = ("dog", (0.8, 0.1, 0.95, 0.4))
MAN, BAT = ("man", (0.3, 0.1, 0.6, 0.9)), ("bat", (0.5, 0.3, 0.7, 0.4))


def test_what_has_no_box_is_found_on_the_whole_picture(scripted, script):
    script.says |= {"a sky": "yes", "any skies": "yes"}
    dialog = scripted(DOG, CAT)
    result = dialog.run("Exist(Find[sky]); Exist(Find[bus])")
    assert [round_.answer for round_ in result.rounds] == ["yes", "no"]
    assert (result.region_names[-1], result.regions[-1].tolist()) == (
        "whole picture",
        [0, 0, 200, 100],
    )
    assert (result.rounds[0].steps[0].attention > 0.5).tolist() == [False, False, True]


def test_the_whole_picture_is_no_further_thing(scripted):
    source = """Count(Scene); Count(Find[thing]); Count(~Find[dog]); Exist(~Find[thing])
        Describe[kind](Most[large](Scene)); Count(Relocate[near](Find[dog]))"""
    assert answers(scripted(DOG, ("cat", (0.6, 0.5, 0.95, 0.9))), source) == [
        *("two", "two", "one", "no", "cat", "zero")
    ]


def test_find_means_the_same_in_the_singular_and_the_plural(scripted):
    one, several = scripted(DOG, CAT).run("Find[dog]; Find[the Dogs]").rounds
    assert one.steps[0].attention.tolist() == several.steps[0].attention.tolist()


def test_the_vqa_network_counts_a_crowd_that_has_no_boxes(scripted, script):
    script.says |= {"how many": "7", "is there a ripple": "yes", "any ripples": "yes"}
    result = scripted(DOG).run("Count(Find[ripples]); Count(Find[ripples]) > 3")
    assert result.rounds[0].count > 3  # though the photo has one region
    assert result.answer == "yes"


def test_the_answer_follows_the_map(scripted, script):
    script.says |= {"doing": ("sleeping", "running")}
    dialog = scripted(DOG, OTHER_DOG)
    source = "; ".join(
        f"Describe[what is it doing](Most[{s}](Find[dog]))" for s in ("left", "right")
    )
    assert answers(dialog, source) == ["sleeping", "running"]
    assert script.asked[-1] == "what is the dog doing?"


def test_the_leftmost_and_the_rightmost_are_not_the_one_in_the_middle(scripted):
    cars = [("car", (x, 0.5, x + 0.1, 0.6), logit) for x, logit in [(0.4, 0.5), (0, 0), (0.8, 0)]]
    result = scripted(*cars).run("Most[left](Find[car]); Most[right](Find[car])")
    chosen = [result.regions[round_.steps[-1].attention > 0.5] for round_ in result.rounds]
    assert [boxes[:, 0].round().tolist() for boxes in chosen] == [[0], [160]]


def test_what_a_man_holds_is_asked_of_the_man(scripted, script):
    script.says |= {"holding": "bat"}
    source = "Describe[what is the man in front holding](Find[man])"
    assert answers(scripted(MAN, BAT), source) == ["bat"]


def test_a_replaced_map_steers_and_its_old_name_is_dropped(scripted, script):
    script.says |= {"doing": ("sleeping", "running")}
    dialog = scripted(DOG, CAT)
    assert answers(dialog, "Describe[what is the dog doing](Find[dog])") == ["sleeping"]
    cat = np.array([name == "cat" for name in dialog.result.region_names], np.float32)
    assert dialog.intervene({"Find[dog]": cat}).answer == "running"
    assert script.asked[-1] == "what is this doing?"
    assert dialog.intervene({"Find[dog]": 0 * cat}).answer == "nothing"


def test_a_replaced_map_decides_exist_and_count_even_after_a_caption(scripted):
    dialog = scripted(DOG, CAT)
    dialog.run("caption Find[dog]; Exist(Find[bus]); Count(Find[bus])")
    rounds = dialog.intervene({"Find[bus]": [1, 1, 0]}).rounds
    assert [(r.answer, r.confidence) for r in rounds] == [("yes", 1), ("two", 1)]


def test_listed_texts_keep_their_candidates(scripted, script):
    script.says |= {"what color": "red"}
    dialog = scripted(DOG, CAT)
    source = """Describe[color](Find[dog]); Describe[red](Find[dog]); Describe[blue](Find[dog])
        Describe[kind](Find[cat]); Describe[color](Find[bus])"""
    assert answers(dialog, source) == ["red", "yes", "no", "cat", "nothing"]
    assert {*dialog.run("Describe[open, shut](Find[dog])").rounds[0].distribution} == {
        "open",
        "shut",
    }


def test_answers_are_short_and_counts_are_words(scripted, script):
    script.says |= {"legs": "4", "sunny": "yes", "day or": "night"}
    source = """Describe[how many legs has it](Find[dog]); Describe[is it sunny](Scene)
        Describe[is it day or night](Scene)"""
    assert answers(scripted(DOG), source) == ["four", "yes", "night"]


@pytest.mark.parametrize(
    ("text", "thing", "answer"),
    [
        ("is the dog on the left or on the right", "dog", "left"),
        ("on which side of the photo is the cat", "cat", "right"),
        ("is the cat on the right side", "cat", "yes"),
        ("is the man to the left or to the right of the dog", "man", "right"),
        ("is the cat in the top or the bottom part", "cat", "bottom"),
    ],
)
def test_the_boxes_answer_for_sides(scripted, script, text, thing, answer):
    assert scripted(DOG, CAT, MAN).run(f"Describe[{text}](Find[{thing}])").answer == answer


def test_filter_asks_of_each_member(scripted, script):
    script.says |= {"is the dog asleep": ("yes", "no"), "asleep": "yes"}
    dialog = scripted(DOG, OTHER_DOG, CAT)
    assert held(dialog, "Filter[asleep](Find[dog])") == [5]
    assert held(dialog, "Filter[on the right](Find[dog])") == [80]
    assert held(dialog, "Filter[dog](Scene)") == [5, 80]


def test_the_vqa_network_judges_what_boxes_cannot(scripted, script):
    tree = ("tree", (0.2, 0.0, 0.4, 0.5))
    script.says |= {"is the tree behind": "yes", "holding the ball": "yes", "a person?": "yes"}
    dialog = scripted(MAN, tree, ("ball", BAT[1]), CAT)
    assert held(dialog, "Relocate[with](Find[person])") == [20, 50]
    assert held(dialog, "Relocate[behind](Find[person])") == [20]
    assert held(dialog, "Relocate[holding](Find[person])") == [50]


def test_same_compares_open_answers_by_their_words(scripted, script):
    script.says |= {"mood": ("calm", "angry")}
    assert held(scripted(DOG, OTHER_DOG, CAT), "Same[mood](Find[cat])") == [80]


def test_an_answer_adds_to_the_pool(scripted, script):
    script.says |= {"holding": "bat"}
    dialog = scripted(MAN, BAT, ("ball", (0.5, 0.3, 0.7, 0.4), -0.5))
    dialog.run("Describe[what is he holding](Find[man])")
    assert held(dialog, "Describe[is it wooden](Refer[it])") == [50]
    assert script.asked[-1] == "is the bat wooden?"


def test_a_noun_phrase_is_its_latest_mention(scripted):
    dialog = scripted(DOG, CAT, MAN)
    dialog.run("Exist(Find[dog]); Exist(Find[cat]); Exist(Find[man])")
    assert (held(dialog, "Refer[the dog]"), held(dialog, "Refer[the animal]")) == ([5], [80])


def test_what_rests_on_something_absent_is_answered_with_a_warning(scripted, script):
    script.says |= {"what color": "brown"}
    dialog = scripted(CAT)
    assert dialog.run("Describe[what color is it](Find[cat])").warnings == []
    result = dialog.run("Describe[what color is the bus](Find[bus])")
    assert (result.answer, "found no bus" in result.warnings[0]) == ("brown", True)
    result = dialog.run("Exist(Find[dog]); Describe[what color is it](Refer[it])")
    assert "no dog" in result.warnings[0]


def test_a_caption_speaks_for_what_it_names(scripted):
    def chance(caption):
        result = scripted(DOG).run(f"caption Find[{caption}]; Exist(Find[fence])")
        return result.rounds[0].distribution["yes"]

    assert chance("fence") > chance("dog")


def test_a_whole_dialog_is_two_batches_and_equals_round_by_round(scripted, script):
    script.says |= {"what": "brown"}
    rounds = [f"Describe[what is {n} doing](Find[{n}])" for n in ("dog", "cat")]
    rounds += ["Count(Refer[them])", "Describe[is it asleep](Refer[it])"]
    whole = scripted(DOG, CAT).run("\n".join(rounds))
    assert len(script.batches) == 2  # the Finds, and then all the rest
    dialog = scripted(DOG, CAT)
    for source, expected in zip(rounds, whole.rounds, strict=True):
        assert dialog.run(source).rounds[0].distribution == pytest.approx(expected.distribution)


def test_undo_forgets_a_rounds_words(scripted, script):
    dialog = scripted(DOG, CAT)
    dialog.run("Exist(Find[dog])")
    dialog.run("Exist(Find[cat])")
    dialog.undo()
    dialog.run("Describe[is it asleep](Refer[it])")
    assert script.asked[-1] == "is the dog asleep?"


def test_a_plugin_may_have_answers_of_its_own(scripted):
    @corefnmn.register(corefnmn.Signature("Side", 1, "context"), answers=["left", "right"])
    class Side(torch.nn.Module):
        def forward(self, calls, a):
            x = (a * calls.boxes[..., ::2].mean(2)).sum(1) / a.sum(1)
            return 20 * torch.stack([0.5 - x, x - 0.5], 1)

    assert answers(scripted(DOG, CAT), "Side(Find[dog]); Side(Find[cat])") == ["left", "right"]


def test_a_caption_raises_the_odds_of_its_things_but_not_of_those_it_denies(scripted):
    def found(caption):
        return scripted(DOG).run(f"{caption}Find[fence]").rounds[0].steps[0].attention.max()

    assert found("caption Find[fence]; ") > 10 * found("")
    assert found("caption ~Find[fence]; ") == found("")


def test_a_request_is_asked_as_its_question(scripted, script):
    script.says |= {"what breed": "poodle"}
    source = "Describe[can you tell what breed it is](Find[dog])"
    assert answers(scripted(DOG), source) == ["poodle"]
    assert script.asked[-1] == "what breed the dog is?"


@pytest.mark.parametrize(
    "source",
    [
        "Describe[is anyone wearing a hat](Find[hat])",
        "Describe[are there big rocks or a fence](Find[rocks])",
    ],
)
def test_what_a_question_does_not_suppose_gets_no_warning(scripted, source):
    assert scripted(MAN).run(source).warnings == []


def test_a_negation_or_a_union_is_counted_by_its_map(scripted, script):
    script.says |= {"how many": "9", "is the dog asleep": ("yes", "no"), "asleep": "yes"}
    source = "Count(Find[dog] & ~Filter[asleep](Find[dog])); Count(Find[dog] | Find[cat])"
    assert answers(scripted(DOG, OTHER_DOG, CAT), source) == ["one", "three"]
    assert not any("how many" in question for question in script.asked)


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("is the dog facing left or right", "is the dog facing left or right?"),
        ("so isn't it asleep", "so isn't the dog asleep?"),
        ("what part of it is wet", "what part of the dog is wet?"),
    ],
)
def test_what_only_looks_like_a_side_or_an_attribute_is_asked_as_it_is(
    scripted, script, text, asked
):
    script.says |= {"facing": "right", "asleep": "yes", "wet": "tail"}
    answer = scripted(DOG).run(f"Describe[{text}](Find[dog])").answer
    assert (script.asked[-1], answer in script.says.values()) == (asked, True)


def test_a_list_may_open_with_a_word_like_a_verb(scripted):
    (round_,) = scripted(DOG).run("Describe[can, bottle](Find[dog])").rounds
    assert {*round_.distribution} == {"can", "bottle"}


def test_a_refer_names_the_thing_that_it_chose(scripted, script):
    script.says |= {"holding": "bat"}
    source = "Describe[what is he holding](Find[man]); Describe[is it wooden](Refer[it])"
    steps = scripted(MAN, BAT).run(source).to_json()["rounds"][1]["steps"]
    assert [step.get("referent") for step in steps] == ["bat", None]
