"""English questions, on the shipped model."""

import json
from random import Random

import pytest

import corefnmn
from corefnmn.core.config import ModelConfig
from corefnmn.datasets.mnist_dialog import wordings
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from corefnmn.parsing.generator_parser import History
from corefnmn.text.lexicon import split
from nmn_lang import NmnError
from tests.networks import new_classifier

DIALOG = (
    "How many red digits are there?",
    "is there a 4 among them",
    "what colour is the digit left of it?",
    "are there other purple digits?",
)


def programs(result):
    return [round_.program for round_ in result.rounds]


@pytest.mark.parametrize(
    ("question", "program"),
    [
        ("HOW MANY RED DIGITS ARE THERE?!", "Count(Find[red])"),
        ("How many purple digits are there?", "Count(Find[violet])"),
        ("how many digits have a grey background", "Count(Find[silver])"),
        ("are there any digits on a gray background?", "Exist(Find[silver])"),
        ("how many fours are there?", "Count(Find[4])"),
        ("How many 4’s are there in the image ?", "Count(Find[4])"),
        ("how many ones are there", "Count(Find[1])"),
        ("how many red ones are there", "Count(Find[red])"),
        ("is there a seven?", "Exist(Find[7])"),
        ("how many digits are red or blue", "Count(Find[red] | Find[blue])"),
        ("how many are not flat", "Count(~Find[flat])"),
        ("is there a green 5", "Exist(Find[green] & Find[5])"),
        ("What's the colour of the 9?", "Describe[color](Find[9])"),
        ("what color is the background of the 9", "Describe[background](Find[9])"),
        ("is there one that is green?", "Exist(Find[green])"),
        ("hello, is the 9 flat or stroke?", "Describe[style](Find[9])"),
        ("how many digits are blue or not flat", "Count(Find[blue] | ~Find[flat])"),
        ("how many 4s are not red", "Count(Find[4] & ~Find[red])"),
    ],
)
def test_ordinary_typing(model, grid1, question, program):
    result = model.ask(question, grid1)
    assert programs(result) == [program]
    assert not [w for w in result.warnings if "read" in w or "know" in w]


def test_a_dialog_and_its_json(nmn, grid1):
    result = nmn("ask", *DIALOG, "--image", grid1, "--json")
    rounds = json.loads(result.out)["rounds"]
    assert (result.status, result.err) == (0, "")
    assert [(r["question"], r["program"], r["answer"]) for r in rounds] == [
        (DIALOG[0], "Count(Find[red])", "six"),
        (DIALOG[1], "Exist(Refer[them] & Find[4])", "yes"),
        (DIALOG[2], "Describe[color](Relocate[left](Refer[it]))", "violet"),
        (DIALOG[3], "Exist(Exclude[violet](Refer[it]))", "yes"),
    ]
    attended = []
    for round_ in rounds:
        for step in round_["steps"]:
            words, weights = zip(*step["words"], strict=True)
            assert (words, sum(weights)) == (split(round_["question"]), pytest.approx(1, abs=1e-3))
            attended += [words[weights.index(max(weights))]] if step["text"] else []
    assert attended == ["red", "them", "4", "it", "left", "colour", "other", "purple"]


def test_the_printed_programs_give_the_same_answers(nmn, root, tmp_path):
    images = root / "examples" / "images"
    questions = *DIALOG, "what is the number of it", "what is the style of the 4", "any zebras?"
    for line in nmn("ask", *questions, "--image", images, "--json").out.splitlines():
        asked, file = json.loads(line), tmp_path / "pasted.nmn"
        file.write_text("\n".join(round_["program"] for round_ in asked["rounds"]))
        ran = json.loads(nmn("run", file, "--image", asked["image"], "--json").out)
        assert [(r["answer"], pytest.approx(r["confidence"], abs=1e-3)) for r in ran["rounds"]] == [
            (r["answer"], r["confidence"]) for r in asked["rounds"][:-1]
        ]


def test_the_terminal_has_each_program_on_a_line_of_its_own(nmn, model, grid1):
    lines = [line.strip() for line in nmn("ask", *DIALOG, "--image", grid1).out.splitlines()]
    pasted = [lines[lines.index(f"round {n}: {q}") + 1] for n, q in enumerate(DIALOG, 1)]
    assert pasted == programs(model.ask(DIALOG, grid1))


@pytest.mark.slow
def test_eval_ask_and_a_dialog_agree(model, data, tmp_path):
    """On typeset digits the model errs, so its own answers do change some programs."""
    lines = tmp_path / "rounds.jsonl"
    corefnmn.evaluate(data, model, own_history=True, max_images=6, predictions=lines)
    records = iter(map(json.loads, lines.read_text().splitlines()))
    examples = MnistDialog(data, "test")
    for index in range(6):
        image = examples.pixels([index])[0]
        for _ in range(3):
            scored = [next(records) for _ in range(10)]
            questions = [record["question"] for record in scored]
            expected = [(r["predicted_program"], r["prediction"]) for r in scored]
            dialog = model.dialog(image)
            in_turn = [dialog.ask(question).rounds[0] for question in questions]
            for rounds in (model.ask(questions, image).rounds, in_turn):
                assert [(r.program, r.answer) for r in rounds] == expected


def test_a_named_digit_is_referred_to_only_if_the_dialog_has_it(model, root):
    images = sorted((root / "examples" / "images").glob("*.png"))
    seen = set()
    for digit in "0123456789":
        questions = f"is there a {digit}", "how many are flat", f"what color is the {digit}"
        for result in model.ask_many(questions, images):
            module = {"yes": "Refer", "no": "Find"}[result.rounds[0].answer]
            assert programs(result)[2] == f"Describe[color]({module}[{digit}])"
            seen.add(module)
    assert seen == {"Refer", "Find"}


@pytest.mark.parametrize(
    ("before", "module"),
    [
        ("Count(Find[red] & Find[4])", "Refer"),
        ("Describe[number](Find[red] & Relocate[right](Find[violet] & Find[stroke]))", None),
        ("Count(~Find[4])", "Find"),
        ("Count(Find[4]); Count(Relocate[left](Find[4]))", "Find"),
        ("caption Find[4]", "Refer"),
        ("Count(Find[red])", "Find"),
    ],
)
def test_programs_and_questions_share_a_dialog(model, grid1, before, module):
    dialog = model.dialog(grid1)
    answer = dialog.run(before).answer
    word, module = ("4", module) if module else (answer, "Refer")
    assert programs(dialog.ask(f"what color is the {word}?")) == [
        f"Describe[color]({module}[{word}])"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "said"),
    [
        ("how many zebras are there?", "does not know the word 'zebras'"),
        ("is there an orange 5", "does not know the word 'orange'"),
        ("how many yeloww digits are there", "did you mean yellow?"),
        ("what is the sum of the red digits?", "no program fits"),
        ("which color is the most common?", "no program fits"),
        ("how many digits have a green background", "no program fits"),
        ("are there twice as many 4s as 5s", "no program fits"),
        ("how many more 4s than 5s are there", "no program fits"),
        ("how many digits are !red", "does not know the word '!'"),
        ("where is the 4?", "no program fits"),
        ("are there more red or blue digits", "no program fits"),
        ("digits there red many are how", "no program fits"),
        ("what color is it?", "it refers back"),
        ("and blue ones?", "it refers back"),
        ("Count(Find[red])", "nmn run"),
    ],
)
def test_what_cannot_be_read_gets_no_answer(nmn, grid1, question, said):
    result = nmn("ask", question, "how many 4's are there", "--image", grid1, "--json")
    first, second = json.loads(result.out)["rounds"]
    assert (first["question"], first["program"], first["answer"]) == (question, "", None)
    assert (result.status, second["round"], second["program"]) == (0, 1, "Count(Find[4])")
    assert "cannot read" in result.err
    assert said in result.err


def test_an_unknown_word_that_changes_nothing_is_named(model, grid1):
    result = model.ask("Dude, how many red digits are there?", grid1)
    assert (result.answer, result.warnings) == ("six", ["this model does not know the word 'dude'"])


def test_an_unread_question_leaves_the_dialog_as_it_was(model, grid1):
    dialog = model.dialog(grid1)
    dialog.ask("how many red digits are there?")
    assert dialog.ask("who are you?").answer is None
    assert dialog.ask("is there a 4 among them?").rounds[0].number == 2
    assert len(dialog.program.statements) == 2


@pytest.mark.parametrize("caption", ["There are six red digits.", "Find[red]", "caption Find[red]"])
def test_a_caption_fills_the_pool(nmn, model, grid1, caption):
    printed = nmn(
        "ask", "how many of them are 4's", "--caption", caption, "--image", grid1, "--json"
    )
    result = json.loads(printed.out)
    assert (result["caption"]["program"], result["rounds"][0]["answer"]) == (
        "caption Find[red]",
        "one",
    )
    dialog = model.dialog(grid1)
    assert dialog.caption(caption).caption.program == "caption Find[red]"
    assert dialog.ask("how many of them are 4's").answer == "one"
    with pytest.raises(NmnError, match="caption"):
        dialog.caption(caption)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["?"], 1, "has no words"),
        (["red " * 61], 1, "limit of 60 words"),
        (["how", "many", "digits"], 2, "in quotes"),
        (["any 4s", "--caption", "a dog on a sofa"], 1, "cannot read the caption"),
        (["any 4s", "--caption", "Count(Find[4])"], 1, "attention"),
        (["any 4s", "--caption", "Find[4]; Count(Find[4])"], 1, "one attention"),
    ],
)
def test_bad_input_is_named(nmn, grid1, arguments, status, message):
    result = nmn("ask", *arguments, "--image", grid1)
    assert (result.status, result.out) == (status, "")
    assert message in result.err


def test_a_question_stays_text_in_the_terminal(nmn, grid1):
    result = nmn("ask", "is there a 4 \x1b[2J[bold]", "--image", grid1)
    assert "\x1b" not in result.out + result.err
    assert "[bold]" in result.out


def test_a_model_without_a_generator_says_so(model, grid1):
    with pytest.raises(NmnError, match="no program generator"):
        new_classifier(ModelConfig(), model.vocabulary).ask("is there a 4?", grid1)


def test_fresh_wordings_are_read_or_declined(model):
    drawn = [w for w in wordings.draw(900, Random("test")) if not w.is_caption]
    histories = [History(wording.has_pool) for wording in drawn]
    read = model.network.build_parser().parse([w.text for w in drawn], histories)
    right, declined = [], []
    for wording, parsed in zip(drawn, read, strict=True):
        if wording.program is None:
            declined.append(parsed.program is None)
        else:
            right.append(parsed.sketch.without_tokens() == wording.program)
    assert sum(right) > 0.9 * len(right)
    assert sum(declined) > 0.9 * len(declined)
