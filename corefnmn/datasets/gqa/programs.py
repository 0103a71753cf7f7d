"""GQA's `semantic` programs, in this language."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from nmn_lang import (
    Describe,
    Equal,
    Exist,
    Filter,
    Find,
    Most,
    NmnError,
    Node,
    Relocate,
    Same,
    Scene,
)

_OBJECT_IDS = re.compile(r"\s*\([-\d,]+\)$")  # "dress (12)": they index the scene graph
_NEGATED = re.compile(r"not\((.+)\)")
_ATTRIBUTE_NAMES = {
    "name": "kind",
    "type": "kind",
    "hposition": "side",
    "vposition": "vertical position",
}
_OPPOSITE_PAIRS = [
    ("to the left of", "to the right of"),
    ("in front of", "behind"),
    ("above", "below"),
    ("bigger than", "smaller than"),
    ("near", "near"),
    ("next to", "next to"),
    ("beside", "beside"),
]
_OPPOSITES = dict(_OPPOSITE_PAIRS) | {second: first for first, second in _OPPOSITE_PAIRS}


def translate(steps: Sequence[Mapping[str, Any]]) -> Node:
    """The round that a question's `semantic` stands for. It reads none of the object ids."""
    nodes: list[Node] = []
    for step in steps:
        verb, _, attribute = step["operation"].partition(" ")
        argument = _OBJECT_IDS.sub("", step["argument"].strip())
        inputs = [nodes[index] for index in step["dependencies"]]
        nodes.append(_call(verb, attribute, argument, inputs))
    return nodes[-1]


def _call(verb: str, attribute: str, argument: str, inputs: Sequence[Node]) -> Node:
    match verb, inputs:
        case "select", []:
            return Scene() if argument == "scene" else Find(argument)
        case "filter", [things]:
            return _filtered(argument, things)
        case "relate", [things]:
            return _related(argument, things)
        case "exist", [things]:
            return Exist(things)
        case "verify", [things]:
            select = _related if attribute == "rel" else _filtered
            return Exist(select(argument, things))
        case "query", [thing]:
            return Describe(_named(argument), thing)
        case "choose", [thing] if attribute == "rel":
            return _which_relation(argument, thing)
        case "choose", [thing]:
            return Describe(f"is it {argument.replace('|', ' or ')}", thing)
        case "choose", [first, second]:  # "choose younger"
            return Describe(f"which is {attribute}", first | second)
        case "common", [first, second]:
            return Describe("what do they have in common", first | second)
        case "same" | "different", [things]:
            differ = _any_differs(_named(argument), things)
            return ~differ if verb == "same" else differ
        case "same" | "different", [first, second]:
            same = Equal(Describe(_named(attribute), first), Describe(_named(attribute), second))
            return same if verb == "same" else ~same
        case "and", [first, second]:
            return first & second
        case "or", [first, second]:
            return first | second
    raise NmnError(f"GQA has no operation '{verb}' of {len(inputs)} inputs")


def _named(attribute: str) -> str:
    return _ATTRIBUTE_NAMES.get(attribute, attribute)


def _filtered(value: str, things: Node) -> Node:
    if negated := _NEGATED.fullmatch(value):
        return things & ~Filter(negated[1], things)
    return Filter(value, things)


def _related(argument: str, anchor: Node) -> Node:
    """What "person,wearing,s" selects: the persons who are the subject of wearing `anchor`.

    With `o`, `anchor` is the subject. The noun `_` is anything.
    """
    noun, relation, role = _relation_parts(argument)
    if relation.startswith("same "):
        found = Same(_named(relation.removeprefix("same ")), anchor)
    elif role == "o":
        found = Relocate(_OPPOSITES.get(relation, f"that it is {relation}"), anchor)
    else:
        found = Relocate(relation, anchor)
    return found if noun == "_" else Find(noun) & found


def _which_relation(argument: str, anchor: Node) -> Node:
    """The choice that "fence,in front of|behind,s" offers."""
    noun, relations, role = _relation_parts(argument)
    choice = relations.replace("|", " or ")
    question = f"is it {choice} the {noun}" if role == "o" else f"is the {noun} {choice} it"
    return Describe(question, anchor | Find(noun))


def _relation_parts(argument: str) -> tuple[str, str, str]:
    match argument.split(","):
        case noun, relation, role:
            return noun, relation, role
    raise NmnError(f"'{argument}' is not a noun, a relation and a role, with commas between")


def _any_differs(attribute: str, things: Node) -> Node:
    """Whether any of `things` differs in `attribute` from one of them, the leftmost."""
    one = Most("top", Most("left", things))
    return Exist(things & ~one & ~Same(attribute, one))
