"""CLEVR's functional programs, in this language."""

from collections.abc import Mapping, Sequence
from typing import Any

from nmn_lang import (
    Count,
    Describe,
    Equal,
    Exist,
    Filter,
    Find,
    Greater,
    Less,
    NmnError,
    Node,
    Relocate,
    Same,
    Scene,
)
from nmn_lang.errors import shortened

ATTRIBUTES = ("color", "material", "shape", "size")


def translate(steps: Sequence[Mapping[str, Any]]) -> Node:
    """The round that a question's `program` stands for."""
    nodes: list[Node] = []
    for number, step in enumerate(steps):
        # The released files say `function`, and CLEVR's question generator says `type`.
        function = step.get("function", step.get("type"))
        if function is None:
            raise NmnError(f"step {number} of its program has no function")
        if not all(0 <= index < number for index in step["inputs"]):
            raise NmnError(f"step {number} of its program reads one that is not before it")
        inputs = [nodes[index] for index in step["inputs"]]
        nodes.append(_call(function, step["value_inputs"], inputs))
    return nodes[-1]


def question_type(program: Node) -> str:
    """Which of the five groups of CLEVR's published results a translated question is in."""
    if len(program.inputs) == 1:
        return "query attribute" if program.module == "Describe" else program.module.lower()
    compares_counts = any(part.module == "Count" for part in program.inputs if type(part) is Node)
    return "compare numbers" if compares_counts else "compare attribute"


def _call(function: str, values: Sequence[str], inputs: Sequence[Node]) -> Node:
    match *function.split("_"), *values, *inputs:
        case ["scene"]:
            return Scene()
        case "unique", Node() as things:  # a map need not be told that it holds one thing
            return things
        case "filter", attribute, str(value), Node() as things if attribute in ATTRIBUTES:
            return Find(value) if things == Scene() else Filter(value, things)
        case "relate", str(relation), Node() as thing:
            return Relocate(relation, thing)
        case "same", str(attribute), Node() as thing if attribute in ATTRIBUTES:
            return Same(attribute, thing)
        case "intersect", Node() as first, Node() as second:
            return first & second
        case "union", Node() as first, Node() as second:
            return first | second
        case "exist", Node() as things:
            return Exist(things)
        case "count", Node() as things:
            return Count(things)
        case "query", str(attribute), Node() as thing if attribute in ATTRIBUTES:
            return Describe(attribute, thing)
        case "equal", kind, Node() as first, Node() as second if kind in ("integer", *ATTRIBUTES):
            return Equal(first, second)
        case "greater", "than", Node() as first, Node() as second:
            return Greater(first, second)
        case "less", "than", Node() as first, Node() as second:
            return Less(first, second)
    raise NmnError(
        f"CLEVR has no function '{shortened(function)}' of {len(inputs)} inputs and "
        f"{len(values)} values"
    )
