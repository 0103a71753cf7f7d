"""GQA's programs translate into ones that check."""

import pytest

from corefnmn.datasets.gqa.programs import translate
from nmn_lang import NmnError, Program, check, parse


def semantic(*steps):
    return [
        {"operation": operation, "argument": argument, "dependencies": dependencies}
        for operation, argument, *dependencies in steps
    ]


DOG, CAT = ("select", "dog (3,4)"), ("select", "cat (-) ")
CASES = [
    ([("select", "scene"), ("verify weather", "sunny", 0)], "Exist(Filter[sunny](Scene))"),
    ([DOG, ("query", "name", 0)], "Describe[kind](Find[dog])"),
    (
        [DOG, ("filter size", "not(large)", 0), ("query", "color", 1)],
        "Describe[color](Find[dog] & ~Filter[large](Find[dog]))",
    ),
    (
        [DOG, ("relate", "man,holding,s (7)", 0), ("exist", "?", 1)],
        "Exist(Find[man] & Relocate[holding](Find[dog]))",
    ),
    (
        [DOG, ("relate", "_,chasing,o (7)", 0), ("query", "name", 1)],
        "Describe[kind](Relocate[that it is chasing](Find[dog]))",
    ),
    (
        [DOG, ("verify rel", "car,to the left of,o (-)", 0)],
        "Exist(Find[car] & Relocate[to the right of](Find[dog]))",
    ),
    (
        [DOG, ("relate", "toy,same color,_ (1)", 0), ("exist", "?", 1)],
        "Exist(Find[toy] & Same[color](Find[dog]))",
    ),
    ([DOG, ("choose color", "black|brown", 0)], "Describe[is it black or brown](Find[dog])"),
    (
        [DOG, ("choose rel", "sofa,behind|on,o (2)", 0)],
        "Describe[is it behind or on the sofa](Find[dog] | Find[sofa])",
    ),
    ([DOG, CAT, ("choose older", "", 0, 1)], "Describe[which is older](Find[dog] | Find[cat])"),
    (
        [DOG, CAT, ("different color", "", 0, 1)],
        "~(Describe[color](Find[dog]) == Describe[color](Find[cat]))",
    ),
    (
        [DOG, ("exist", "?", 0), CAT, ("exist", "?", 2), ("or", "", 1, 3)],
        "Exist(Find[dog]) | Exist(Find[cat])",
    ),
    (
        [DOG, ("verify", "wet", 0), ("verify size", "small ", 0), ("and", "", 1, 2)],
        "Exist(Filter[wet](Find[dog])) & Exist(Filter[small](Find[dog]))",
    ),
    (
        [DOG, ("same", "type", 0)],
        "~Exist(Find[dog] & ~Most[top](Most[left](Find[dog]))"
        " & ~Same[kind](Most[top](Most[left](Find[dog]))))",
    ),
]


@pytest.mark.parametrize(("steps", "source"), CASES)
def test_a_program_translates_into_one_that_checks(steps, source):
    program = Program([translate(semantic(*steps))])
    assert program == parse(source)
    assert not [problem for problem in check(program) if problem.severity == "error"]


@pytest.mark.parametrize(
    ("step", "message"),
    [(("paint", "red", 0), "no operation 'paint'"), (("relate", "on", 0), "a noun, a relation")],
)
def test_a_step_that_gqa_lacks_is_named(step, message):
    with pytest.raises(NmnError, match=message):
        translate(semantic(DOG, step))
