"""Texts in brackets, and the rules around the generator. These need no network."""

import re

import pytest

from corefnmn import NmnError
from corefnmn.families.photo import choices, follow_ups, nouns, programs, relations
from corefnmn.families.photo.vocabulary import PhotoVocabulary
from corefnmn.text.lexicon import split
from nmn_lang.signatures import lookup
from nmn_lang.syntax.printers import infix


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("The other 'Dogs'.", "dog"),
        ("glasses", "glasses"),
        ("wine glasses", "wine glass"),
        ("red TVs", "red television"),
        ("T-shirts", "t-shirt"),
        ("narwhals", "narwhal"),
        ("anyone", "person"),
        ("the", "the"),
    ],
)
def test_phrases(text, meant):
    assert nouns.phrase(text) == meant


def test_every_listed_noun_is_read_as_itself():
    assert [noun for noun in (*nouns.NOUNS, *nouns.SORTS) if nouns.phrase(noun) != noun] == []


def test_the_wordings_of_relations():
    meant = {
        "left": ["to the left of", "on the left-hand side of"],
        "on": ["on top of", "atop"],
        "near": ["right next to", "close to", "beside"],
        "under": ["underneath"],
        "in": ["inside of"],
        None: ["behind", "in front of", "far from", "not on"],
    }
    assert {
        r: [t for t in texts if relations.relation(t) == r] for r, texts in meant.items()
    } == meant


@pytest.mark.parametrize(
    ("module", "text", "message"),
    [
        ("Find", "~dog", r"did you mean ~Find\[dog\]"),
        ("Find", "not a dog", r"did you mean ~Find\[a dog\]"),
        ("Find", "dogs or cats", r"did you mean Find\[dogs\] \| Find\[cats\]"),
        ("Find", "dog and cat", "more than one thing"),
        ("Find", "dog, cake", "more than one thing"),
        ("Find", "two cups", r"Count\(Find\[cups\]\)"),
        ("Find", "man without a hat", r"~Relocate\[with\]"),
        ("Find", "?!", "has no words"),
        ("Find", "dog " * 61, "over the limit of 60 words"),
        ("Find", None, r"as in Find\[dog\]"),
        ("Describe", ", ".join("abcdefghijklmnopqrstuvw"), "at most 20 choices"),
    ],
)
def test_texts_that_would_be_misread_are_refused(module, text, message):
    with pytest.raises(NmnError, match=message):
        PhotoVocabulary().read(module, text)


@pytest.mark.parametrize(
    ("question", "offered"),
    [
        ("is it wood or plastic", ("wood", "plastic")),
        ("is the shirt white or light blue", ("white", "light blue")),
        ("is this a fire hydrant or a dog", ("fire hydrant", "dog")),
        ("which is taller, the man or the tree", ("man", "tree")),
        ("is the floor tile, carpet or wood", ("tile", "carpet", "wood")),
        ("what color is the shirt, light brown or maybe white", ("light brown", "white")),
        ("so, black and white or colorful", ("black and white", "colorful")),
        ("is it an outdoors or indoors scene", ("outdoors", "indoors")),
        ("is the lamp off or on", ("off", "on")),
        ("is it sunny or not", ()),
        ("are there any cars or buses", ()),
    ],
)
def test_the_alternatives_that_a_question_offers(question, offered):
    assert choices.offered(question, "shirt") == offered


@pytest.mark.parametrize(
    ("previous", "thing", "follow_up", "meant"),
    [
        ("how many buses are there", "buses", "and cars?", "how many cars are there"),
        ("what color is his shirt", "shirt", "And his shorts?", "what color is his shorts"),
        ("how old is he", "", "what about the woman", "how old is the woman"),
        ("is there a red car", "red car", "and a blue one?", "is there a blue car"),
        ("is there a dog", "dog", "and is it big?", None),
    ],
)
def test_follow_ups(previous, thing, follow_up, meant):
    new, things = follow_ups.fragment(split(follow_up)), [split(thing)] * bool(thing)
    assert (" ".join(follow_ups.completed(new, split(previous), things)) if new else None) == meant


@pytest.mark.parametrize(
    ("previous", "things", "follow_up", "meant"),
    [
        (
            "how many wheels does the bus have",
            "wheels bus",
            "trucks",
            "wheels does the trucks have",
        ),
        ("how many wheels does the bus have", "wheels bus", "doors", "doors does the bus have"),
        ("how many wheels does it have", "wheels", "the truck", "wheels does the truck have"),
        ("is there a dog on the couch", "dog couch", "a cat", "a cat on the couch"),
        ("is there a dog on the couch", "dog couch", "the bed", "a dog on the bed"),
        ("what color is the man's shirt", "man shirt", "the lady", "is the lady's shirt"),
        ("what color is the man's shirt", "man shirt", "hair", "is the man's hair"),
        ("what color is his shirt", "shirt", "the woman", "is the woman's shirt"),
        ("does he have a hat", "hat", "the woman", "does the woman have a hat"),
        ("does he have a hat", "hat", "a dog", "does he have a dog"),
    ],
)
def test_a_follow_up_replaces_the_thing_of_its_own_kind(previous, things, follow_up, meant):
    named = list(map(split, things.split()))
    assert " ".join(follow_ups.completed(split(follow_up), split(previous), named)).endswith(meant)


@pytest.mark.parametrize(
    ("question", "generated", "program"),
    [
        ("is there a dog", "Find[dog] Exist", "Exist(Find[dog])"),
        ("is there no dog", "Find[dog] Exist", "Describe[is there no dog](Find[dog])"),
        ("any dogs asleep", "Find[dogs] Exist", "Describe[any dogs asleep](Find[dogs])"),
        ("are there 3 dogs", "Find[dogs] Count 2 Equal", "Describe[are there 3 dogs](Find[dogs])"),
        ("any cats or dogs", "Find[cats or dogs] Exist", "Describe[any cats or dogs](Scene)"),
        ("is he tall", "Refer[he] Describe[is he tall]", "Describe[is he tall](Find[man])"),
    ],
)
def test_a_program_that_would_lose_a_word_gives_way_to_a_describe(question, generated, program):
    tokens = re.findall(r"(\w+)(?:\[(.*?)\])?", generated)
    calls = [(lookup(module), text) for module, text in tokens]
    assert infix(programs.build(calls, split(question), None)) == program
