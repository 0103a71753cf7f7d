"""Texts in brackets, and questions in English."""

import pytest

from corefnmn import NmnError
from corefnmn.families.photo import nouns, relations
from corefnmn.families.photo.vocabulary import PhotoVocabulary

DOG, CAT = ("dog", (0.05, 0.6, 0.25, 0.9)), ("cat", (0.75, 0.6, 0.95, 0.9))
MAN = ("man", (0.3, 0.1, 0.45, 0.9))


@pytest.fixture
def english():
    pytest.importorskip("en_core_web_sm")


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
        ("Describe", "color, material", "cannot read"),
        ("Describe", "left or right", "cannot read"),
        ("Find", "?!", "has no words"),
        ("Find", "dog " * 61, "over the limit of 60 words"),
        ("Find", None, r"as in Find\[dog\]"),
        ("Relocate", "behind", "takes left right above"),
        ("Describe", "mood", "takes kind, color"),
        ("Describe", ", ".join("abcdefghijklmnopqrstuvw"), "at most 20 choices"),
    ],
)
def test_texts_that_would_be_misread_are_refused(module, text, message):
    with pytest.raises(NmnError, match=message):
        PhotoVocabulary().read(module, text)


def test_a_dialog_in_english(staged, english):
    dialog = staged(DOG, CAT, MAN)
    for question, program, answer in [
        ("Is there a dog?", "Exist(Find[dog])", "yes"),
        ("what color is it?", "Describe[color](Refer[it])", None),
        ("are there other animals?", "Exist(Exclude[animals](Refer[dog]))", "yes"),
        ("is it a cat or a horse?", "Describe[cat, horse](Refer[it])", "cat"),
        (
            "is the dog to the left of a cat?",
            "Exist(Refer[dog] & Relocate[left](Find[cat]))",
            "yes",
        ),
        ("any other animals?", "Exist(Exclude[animals](Refer[dog] | Refer[cat]))", "no"),
        ("is there a man without a hat?", "Exist(Find[man] & ~Relocate[with](Find[hat]))", "yes"),
        (
            "what color is his tie",
            "Describe[color](Find[tie] & Relocate[with](Refer[his]))",
            "nothing",
        ),
    ]:
        (round_,) = dialog.ask(question).rounds
        assert (round_.program, answer and round_.answer) == (program, answer)
    assert dict(dialog.result.rounds[0].steps[0].words) == {"is": 0, "there": 0, "a": 0, "dog": 1}


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("what color is it?", "no round has come before it"),
        ("is it sunny?", "cannot tell 'sunny'"),
        ("why is the dog sad?", "such a 'why'"),
        ("how old is the man?", "such a 'how old'"),
        ("is the dog behind the man?", "relates things by 'behind'"),
        ("is there no dog?", "would lose 'no'"),
        ("isn't there a dog?", "would lose 'isn't'"),
        ("are there two dogs?", "checks 'two'"),
        ("are all the people men?", "checks 'all'"),
        ("how many people are sitting?", "would lose 'sitting'"),
        ("is there a dog and a cat?", "two things"),
        ("is there a dog in the background?", "would lose 'background'"),
        ("Exist(Find[dog])", "looks like a program"),
    ],
)
def test_what_the_modules_cannot_answer_is_said_to_be_so(staged, english, question, cause):
    dialog = staged(DOG, MAN)
    result = dialog.ask(question)
    assert (result.answer, dialog.program.statements) == (None, ())
    assert cause in result.warnings[0]


def test_no_word_of_a_question_is_lost(staged, english):
    dialog = staged(DOG, CAT, MAN, ("shirt", (0.3, 0.25, 0.45, 0.5)))
    for question, answer in [
        ("how many animals are there?", "two"),
        ("how many of them are cats?", "one"),
        ("is there a man in a shirt?", "yes"),
        ("is there anything else?", "no"),
        ("does the image contain a dog?", "yes"),
        ("what is the number of cats?", "one"),
        ("is there a horse anywhere?", "no"),
    ]:
        assert dialog.ask(question).answer == answer, question


def test_captions_and_written_rounds_fill_the_pool_for_questions(staged, english):
    dialog = staged(DOG, CAT, MAN)
    assert dialog.caption("two men walking a dog, and no cat").caption.program == (
        "caption Find[man] | Find[man] & Find[dog]"
    )
    assert dialog.ask("what is it?").answer == "dog"
    dialog.run("Exist(Find[cat])")
    assert dialog.ask("is the cat near him?").rounds[0].program == (
        "Exist(Refer[cat] & Relocate[near](Refer[him]))"
    )
