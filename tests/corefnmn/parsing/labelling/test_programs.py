"""The programs that questions and captions get, and what their Refers mean."""

from random import Random

import pytest

import nmn_lang
from corefnmn.datasets.visdial.official import DialogFile
from corefnmn.parsing.labelling.labels import Reference
from corefnmn.parsing.labelling.modules import STAND_IN
from nmn_lang.syntax.tree import postorder

CAPTION = "a man and a brown dog sit on a bench near some trees"


@pytest.mark.parametrize(
    ("question", "program"),
    [
        ("is there a cat", "Exist(Find[cat])"),
        ("Can you see any birds in the picture?", "Exist(Find[birds])"),
        ("are there cars or buses", "Exist(Find[cars] | Find[buses])"),
        ("how many trees are there", "Count(Find[trees])"),
        ("how many of them are green", "Count(Refer[them] & Find[green])"),
        ("how many?", "Count(Refer[how many])"),
        ("what color is it", "Describe[what color](Refer[it])"),
        ("what color is the bench", "Describe[what color](Refer[bench])"),
        ("what color is bench", "Describe[what color](Refer[bench])"),
        ("what color is the sky", "Describe[what color](Find[sky])"),
        ("is the white dog asleep", "Describe[asleep](Find[white dog])"),
        ("is the bench wood", "Describe[wood](Refer[bench])"),
        ("what is it made of", "Describe[what made of](Refer[it])"),
        ("what kind of dog is it", "Describe[what kind of dog](Refer[it])"),
        ("is he sitting or standing", "Describe[sitting or standing](Refer[he])"),
        ("is his hair long", "Describe[long](Relocate[hair](Refer[his]))"),
        ("what color is the man's shirt", "Describe[what color](Relocate[shirt](Refer[man]))"),
        ("what is under the bench", "Describe[what](Relocate[under](Refer[bench]))"),
        ("what is left of the dog", "Describe[what](Relocate[left of](Refer[dog]))"),
        ("is he wearing a hat", "Exist(Refer[he] & Relocate[wearing](Find[hat]))"),
        ("is there a bag in front of him", "Exist(Find[bag] & Relocate[in front of](Refer[him]))"),
        ("are there other people", "Exist(Exclude[people](Refer[people]))"),
        ("any animals besides the dog", "Exist(Exclude[animals](Refer[dog]))"),
        ("is it sunny", "Describe[sunny](Find[sunny])"),
        ("is it a park", "Exist(Find[park])"),
        ("is this a park or a garden", "Describe[park or garden](Find[park or garden])"),
    ],
)
def test_questions(labeller, question, program):
    assert labeller.conversation(CAPTION).ask(question).to_json()["program"] == program


@pytest.mark.parametrize(
    ("caption", "program"),
    [
        ("A white bus.", "Find[white bus]"),
        ("a photo of a herd of sheep in a field", "Find[sheep] & Relocate[in](Find[field])"),
        ("a cat on top of a red car", "Find[cat] & Relocate[on top of](Find[red car])"),
    ],
)
def test_captions(labeller, caption, program):
    assert labeller.conversation(caption).caption.to_json()["program"] == program


@pytest.mark.parametrize(
    "question",
    [
        "is it daytime",
        "what time of day is it",
        "does it look cold",
        "is it a color photo",
        "does it look like it is going to rain",
        "does it look like there is a storm coming",
    ],
)
def test_an_it_that_refers_to_nothing(labeller, question):
    label = labeller.conversation(CAPTION).ask(question)
    assert label.refers == ()
    assert "Refer" not in label.to_json()["program"]


@pytest.mark.parametrize(
    ("history", "question", "reference"),
    [
        ([], "is he old", ("he", 0, "a man")),
        ([], "is it a puppy", ("it", 0, "a brown dog")),
        ([], "are they tall", ("they", 0, "some trees")),
        ([], "is the animal asleep", ("animal", 0, "a brown dog")),
        ([], "are there other people", ("people", 0, "a man")),
        ([("is the bench old", "yes")], "what color is it", ("it", 1, "the bench")),
        ([("is there a ball", "yes")], "what color is it", ("it", 1, "a ball")),
        ([("is there a ball", "no")], "what color is it", ("it", 0, "a brown dog")),
        ([("is there a ball", None)], "what color is it", ("it", 1, "a ball")),
        ([("who else is there", "a little girl")], "is she happy", ("she", 1, "a little girl")),
        ([("is the bench old", "yes")], "is there a bag on it", ("it", 1, "the bench")),
    ],
)
def test_antecedents(labeller, history, question, reference):
    conversation = labeller.conversation(CAPTION)
    for asked, answer in history:
        conversation.ask(asked)
        if answer is not None:
            conversation.add_answer(answer)
    assert conversation.ask(question).refers == (Reference(*reference),)


@pytest.mark.parametrize(
    "first", ["what color is it", "is his hat red", "any other dogs", "why", ""]
)
def test_without_a_caption_only_later_rounds_refer(labeller, first):
    conversation = labeller.conversation()
    labels = [conversation.ask(first), conversation.ask("is it big")]
    assert [bool(label.refers) for label in labels] == [False, True]
    nmn_lang.compile(nmn_lang.Program(label.program for label in labels))


def test_any_text_gives_a_small_program_of_its_own_words(labeller, write_dialogs):
    odd = ["", " ", "?", "it", "'s", "] ~ & | < >", "a [b] \\ #c", "İß ǅ 猫", "\x1b[2J\n\ud7ff"]
    odd += ["his hat and " * 200, "x" * 10_000]
    pieces = """is it he his her them their the a other else dog dogs man 's on of or and , what how
        many color there any left top wearing besides than sunny photo look like ] ~ 1"""
    rng = Random(0)
    texts = odd + [" ".join(rng.choices(pieces.split(), k=rng.randint(1, 12))) for _ in range(600)]
    dialogs = [(text, (text, text)) for text in odd]
    dialogs += [(texts[i], *((t, rng.choice(texts)) for t in texts[i::60])) for i in range(60)]
    file = DialogFile(write_dialogs(*dialogs))
    for dialog, labelled in labeller.dialogs(file):
        caption = nmn_lang.Caption(labelled.caption.program)
        whole = nmn_lang.Program([caption, *(label.program for label in labelled.rounds)])
        nmn_lang.compile(whole)
        assert nmn_lang.parse(whole.to_infix()) == whole
        assert {n.module for n in postorder(labelled.caption.program)} <= {
            "Find",
            "And",
            "Relocate",
        }
        assert {r.program.module for r in labelled.rounds} <= {"Describe", "Exist", "Count"}
        said = [dialog.caption, *(file.questions[r.question] for r in dialog.rounds)]
        for text, label in zip(said, [labelled.caption, *labelled.rounds], strict=True):
            nodes = list(postorder(label.program))
            assert len(nodes) <= 12
            assert {r.text for r in label.refers} == {n.text for n in nodes if n.module == "Refer"}
            for node, spans in zip(nodes, label.spans, strict=True):
                assert list(spans) == sorted(set(spans))
                if node.module in ("Exist", "Count", "And", "Or"):
                    assert (node.text, spans) == (None, ())
                elif spans:
                    assert node.text == " ".join(text[start:end].lower() for start, end in spans)
                else:
                    assert node.text == STAND_IN
                    assert not any(c.isalnum() for c in text.replace("'s", ""))
