"""CLEVR's programs translate, and give the right answers on a true scene."""

import pytest

from benchmarks.translations import checked_source, true_scene_answers
from corefnmn.datasets.clevr.programs import translate
from nmn_lang import NmnError

# From left to right, and from front to back.
OBJECTS = ["red metal cube large", "red rubber sphere small", "blue metal sphere small"]
BEFORE, AFTER = [[], [0], [0, 1]], [[1, 2], [2], []]
SCENE = {
    "objects": [
        dict(zip(["color", "material", "shape", "size"], words.split(), strict=True))
        for words in OBJECTS
    ],
    "relationships": {"left": BEFORE, "right": AFTER, "front": BEFORE, "behind": AFTER},
}
BINARY = ("union", "intersect", "equal_", "greater_", "less_")


def program(postfix, key="function"):
    """CLEVR's list of steps, from "scene filter_color:red count"."""
    steps, stack = [], []
    for word in postfix.split():
        function, *values = word.split(":")
        arity = 0 if function == "scene" else 2 if function.startswith(BINARY) else 1
        inputs = [stack.pop() for _ in range(arity)][::-1]
        stack.append(len(steps))
        steps.append({key: function, "inputs": inputs, "value_inputs": values})
    return steps


CUBE, RED, BLUE = "scene filter_shape:cube", "scene filter_color:red", "scene filter_color:blue"
CASES = [
    ("scene count", "Count(Scene)", "3"),
    (f"{RED} filter_size:small exist", "Exist(Filter[small](Find[red]))", "yes"),
    (f"{CUBE} unique relate:right count", "Count(Relocate[right](Find[cube]))", "2"),
    (f"{CUBE} unique relate:front exist", "Exist(Relocate[front](Find[cube]))", "no"),
    (
        f"{CUBE} unique same_material unique query_color",
        "Describe[color](Same[material](Find[cube]))",
        "blue",
    ),
    (f"{CUBE} {BLUE} union count", "Count(Find[cube] | Find[blue])", "2"),
    (f"{CUBE} {BLUE} intersect count", "Count(Find[cube] & Find[blue])", "0"),
    (f"{RED} count {BLUE} count greater_than", "Count(Find[red]) > Count(Find[blue])", "yes"),
    (f"{RED} count {BLUE} count less_than", "Count(Find[red]) < Count(Find[blue])", "no"),
    (f"{CUBE} count {BLUE} count equal_integer", "Count(Find[cube]) == Count(Find[blue])", "yes"),
    (
        f"{CUBE} unique query_size {BLUE} unique query_size equal_size",
        "Describe[size](Find[cube]) == Describe[size](Find[blue])",
        "no",
    ),
]


@pytest.mark.parametrize("key", ["function", "type"])
@pytest.mark.parametrize(("postfix", "source", "answer"), CASES)
def test_a_program_translates_and_gives_its_answer(key, postfix, source, answer):
    assert checked_source(translate, program(postfix, key)).strip() == source
    assert true_scene_answers([source], [SCENE]) == [answer]


@pytest.mark.parametrize("last", ["query_weight", "filter_color", "relate:left:right", "paint"])
def test_an_unknown_function_is_named(last):
    with pytest.raises(NmnError, match=f"no function '{last.partition(':')[0]}'"):
        translate(program(f"scene {last}"))
