import json
import re

import pytest

from corefnmn import load_plugin
from corefnmn.authoring.dialect import Dialect
from corefnmn.authoring.prompt import examples


def shown_programs(prompt):
    blocks = prompt.partition("Examples:\n\n")[2].strip().split("\n\n")
    return [re.sub(r"(?m)^Q: .*\n", "", block) for block in blocks]


def test_the_examples_mean_their_questions(model, root):
    """Each answer is worked out here from the question's words and the scene."""
    for image, rows in json.loads((root / "examples/images/truth.json").read_text()).items():
        cells = {(y, x): c.split() for y, row in enumerate(rows) for x, c in enumerate(row)}
        red, blue, flat = (
            {at for at, cell in cells.items() if word in cell} for word in ("red", "blue", "flat")
        )
        leftmost = {at for at in red if at[1] == min(x for _, x in red)}
        shared = {at for at in cells if cells[at][2] in {cells[a][2] for a in leftmost}}
        meant = {
            "Is there a red thing?": bool(red),
            "How many blue things are there?": len(blue),
            "How many red things are flat?": len(red & flat),
            "Is there a red thing or a blue thing?": bool(red | blue),
            "How many things are not blue things?": 16 - len(blue),
            "Is there a blue thing to the left of a red thing?": any(
                (y, x + 1) in red for y, x in blue
            ),
            "Are there more red things than blue things?": len(red) > len(blue),
            "Are there exactly two blue things?": len(blue) == 2,
            "Is there a red thing but no blue thing?": bool(red and not blue),
            "How many other things have the background of the leftmost red thing?": len(
                shared - leftmost
            ),
            "Is any of them flat?": bool(red & flat),
        }
        answers = {}
        for questions, program in examples(Dialect("digits")):
            rounds = model.run(program, root / "examples/images" / image).rounds
            for question, round_ in zip(questions, rounds, strict=True):
                answers[question] = round_.answer == "yes" if round_.count is None else round_.count
        assert meant.items() <= answers.items()


@pytest.mark.parametrize(("model", "word"), [("digits", "salmon"), ("photo", "any noun phrase")])
def test_it_has_every_module_and_examples_that_check(nmn, model, word):
    prompt = nmn("modules", "--prompt", "--model", model).out
    assert word in prompt
    assert "Describe[text](attention) -> attribute" in prompt
    assert "number > number -> truth" in prompt
    assert len(shown_programs(prompt)) == 13
    for program in shown_programs(prompt):
        assert nmn("check", "-e", program, "--model", model, "--json").out == ""


def test_it_leaves_out_what_a_model_lacks(nmn, digits_with):
    folder = digits_with(library="paper", refer=False)
    prompt = nmn("modules", "--prompt", "--model", folder).out
    assert not re.search(r"Refer|Filter|Most|==|truth &", prompt)
    assert "Count(Find[red] & Find[flat])" in shown_programs(prompt)


def test_plugins_are_described_if_the_model_runs_them(nmn, plugin):
    load_plugin(plugin)
    prompt = nmn("modules", "--prompt").out
    assert "Filter(attention, attention) -> attention: its first input" in prompt
    assert "for example: AtLeast(Count(Find[red]), Find[blue])" in prompt
    assert not re.search(r"Learned|Side|Filter\[", prompt)


def test_one_output_at_a_time(nmn):
    assert nmn("modules", "--prompt", "--grammar").status == 2
