"""The shipped model, on the real networks."""

import re

import pytest

from corefnmn.families.photo.parser import History, PhotoParser
from corefnmn.parsing.labelling.words import COLOURS
from nmn_lang.syntax.printers import infix
from tests.manual import ROOT, commands, english_examples

pytestmark = pytest.mark.pretrained
RELEASED = """Count(Find[cup])                                     # one
Describe[color](Refer[it])                                 # brown
Exist(Find[spoon] & Relocate[to the right of](Refer[it]))  # yes
Exist(Find[utensil] & ~Find[spoon])                        # no
Describe[kind](Relocate[in](Refer[the cup]))               # coffee
Describe[wood, marble](Find[table])                        # wood
"""


@pytest.fixture(scope="module")
def seen(real_photo, coffee):
    return real_photo.see(coffee)


def assert_answers_as_commented(model, source, image):
    answers = [round_.answer for round_ in model.run(source, image).rounds]
    assert answers == re.findall(r"(?m)\) +# (.+)$", source)


def test_the_example(real_photo, coffee, seen):
    assert_answers_as_commented(real_photo, coffee.with_suffix(".nmn").read_text(), seen)


def test_the_readmes_dialog_gives_the_answers_of_its_picture(real_photo, coffee, seen):
    readme = ROOT / "README.md"
    (line,) = (line for line in commands(readme) if line[:2] == ["nmn", "ask"])
    *questions, _, image = line[2 : line.index("--image") + 2]
    result = real_photo.ask(questions, seen)
    *first, last = (round_.answer for round_ in result.rounds)
    assert (ROOT / image, result.warnings) == (coffee, [])
    assert f"The answers are {', '.join(first)} and {last}." in readme.read_text()


@pytest.mark.parametrize(("dialog", "program"), list(english_examples(ROOT / "docs" / "photo.md")))
def test_the_manuals_questions_get_their_programs(real_photo, dialog, program):
    assert programs(real_photo, *dialog)[-1].replace("*", dialog[-1].rstrip("?")) == program


def test_a_folder_of_version_1_answers_as_it_did_and_loads_nothing_new(real_old_photo, coffee):
    assert_answers_as_commented(real_old_photo, RELEASED, coffee)
    assert not real_old_photo.encoder._vqa.is_loaded
    assert not real_old_photo.reader._encoder.is_loaded


def programs(model, *questions):
    """With * for a Describe's text, where that is the whole question."""
    parser, history, found = PhotoParser(model.reader), History(), []
    for question in questions:
        (utterance,) = parser.parse([question], [history])
        if utterance.program is not None:
            history = parser.remember(history, utterance, None)
            found.append(infix(utterance.program).replace(f"[{' '.join(utterance.words)}]", "[*]"))
    return found


@pytest.mark.parametrize(
    ("dialog", "program"),
    [
        ("Q: is there a spoon?", "Exist(Find[spoon])"),
        ("User: is there a spoon?", "Exist(Find[spoon])"),
        ("quick question, is there a spoon?", "Exist(Find[spoon])"),
        ("how many cups of coffee are there?", "Count(Find[cups of coffee])"),
        ("Is everything a cup?", "~Exist(~Find[cup])"),
        ("how many buses are there? / and cars?", "Count(Find[cars])"),
        ("what color is the leftmost car?", "Describe[*](Most[left](Find[car]))"),
        ("what color is the rightmost car?", "Describe[*](Most[right](Find[car]))"),
        ("how many buses are there? / thanks / and cars?", "Count(Find[cars])"),
        ("What is the man in front holding?", "Describe[*](Find[man])"),
        ("is it sunny?", "Describe[*](Scene)"),
        ("is there a man? / is it sunny?", "Describe[*](Scene)"),
        ("is there a man? / how old is he?", "Describe[*](Refer[he])"),
        ("is there a dog? / are there other animals?", "Exist(Exclude[animals](Refer[animals]))"),
        ("how many people are sitting?", "Count(Filter[sitting](Find[people]))"),
        ("are there more cars than buses?", "Count(Find[cars]) > Count(Find[buses])"),
        (
            "is the cup to the left of a plate?",
            "Exist(Find[cup] & Relocate[to the left of](Find[plate]))",
        ),
    ],
)
def test_the_generators_programs(real_photo, dialog, program):
    assert programs(real_photo, *dialog.split(" / "))[-1] == program


def test_a_follow_up_asks_the_same_of_another_thing(real_photo):
    last = programs(real_photo, "Is there a person?", "What color is his shirt?", "And his hat?")
    assert last[2] == last[1].replace("shirt", "hat")


@pytest.mark.parametrize(
    ("dialog", "asked"),
    [
        ("Is there a person? / What color is his shirt? / And his shorts?", "color is his shorts"),
        ("how many wheels does the bus have? / what about trucks?", "wheels does the trucks have"),
    ],
)
def test_a_follow_up_is_asked_as_the_question_that_it_stands_for(real_photo, seen, dialog, asked):
    last = real_photo.ask(dialog.split(" / "), seen).rounds[-1]
    assert asked in last.program
    assert last.answer in (COLOURS if "color" in asked else real_photo.vocabulary.counts)


@pytest.mark.parametrize(
    "question",
    [
        "is it sunny?",
        "how old is he?",
        "is her hair long?",
        "What do you see?",
        "what sport is this?",
    ],
)
def test_a_question_that_no_other_module_fits_is_answered_by_describe(real_photo, seen, question):
    (round_,) = real_photo.ask(question, seen).rounds
    assert round_.program.startswith(f"Describe[{question.lower().rstrip('?')}]")
    assert (round_.answer in ("yes", "no")) == question.startswith("is")


@pytest.mark.parametrize(
    ("dialog", "answer", "warning"),
    [
        ("Q: is there a spoon?", "yes", None),
        ("User: is there a spoon?", "yes", None),
        ("quick question, is there a spoon?", "yes", None),
        ("how many cups are there? / and spoons?", "one", None),
        ("how many cups of coffee are there?", "one", None),
        ("Is everything a cup?", "no", None),
        ("Are there many cups?", "no", None),
        ("is the photo in color?", "yes", None),
        ("what is in the cup? / is it tea or coffee?", "coffee", None),
        ("is there a spoon? is there a cup?", "yes", "only the first"),
        ("¿cuántas tazas hay?", None, "English"),
        ("Wie viele Tassen gibt es?", None, "English"),
        ("有几个杯子？", None, "English"),
        ("Is there a cup? / Is there a dog? / What color is it?", ..., "no dog"),
        ("Is there a cup? / Are there any dogs? / What color is it?", ..., None),
        ("what color is the elephant?", ..., "no elephant"),
        ("is there a cup? / how much did it cost?", ..., "a guess"),
    ],
)
def test_english_about_the_example(real_photo, seen, dialog, answer, warning):
    result = real_photo.ask(dialog.split(" / "), seen)
    assert result.answer is not None if answer is ... else result.answer == answer
    assert any(warning in text for text in result.warnings) if warning else not result.warnings


@pytest.mark.parametrize(
    ("caption", "source", "noun"),
    [
        ("a man with a kite", "Describe[how old is he](Refer[he])", "man"),
        ("a man with a kite", "Describe[what color is it](Refer[it])", "kite"),
        ("a girl and a man", "Describe[how old is he](Refer[he])", "man"),
        ("a woman and two dogs", "Describe[are they big](Refer[they])", "dogs"),
        ("a man on a bench", "Exist(Find[spoon]); Describe[is it big](Refer[it])", "spoon"),
        ("a cup", "Describe[is it big](Refer[it]); Exist(Find[spoon]); Exist(Refer[it])", "spoon"),
        ("a man on a bench", "Exist(Find[spoon]); Describe[is he tall](Refer[he])", "man"),
    ],
)
def test_refer_goes_by_agreement_and_recency(real_photo, seen, caption, source, noun):
    dialog = real_photo.dialog(seen)
    dialog.caption(caption)
    assert dialog.run(source).rounds[-1].steps[0].referent == noun
