"""Draws questions with their programs from the model-written wordings.txt and unsettled.txt."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from corefnmn.families.photo import attributes, nouns
from corefnmn.families.photo.vocabulary import COUNTS
from nmn_lang import Node, parse

_ADJECTIVES = (
    *attributes.COLOR.values,
    "big",
    "small",
    "old",
    "wooden",
    "empty",
    "open",
    "striped",
)
_SLOTS = {
    "adjective": _ADJECTIVES,
    "state": (
        *_ADJECTIVES,
        "sitting",
        "standing",
        "lying down",
        "parked",
        "wearing a hat",
        "asleep",
    ),
    "color": attributes.COLOR.values,
    "attribute": ("color", "colour", "material", "shape", "size"),
    "stuff": ("coffee", "water", "wine", "fruit", "bread", "pizza", "milk", "cake"),
    "portions": ("cups", "glasses", "slices", "pieces", "bottles", "bowls", "plates", "pairs"),
    "doing": ("doing", "holding", "wearing", "eating", "carrying", "looking at", "sitting on"),
    "side": ("to the left of", "to the right of", "left of", "right of", "on the left of"),
    "place": ("on", "in", "under", "behind", "in front of", "next to", "near", "above", "inside"),
    "way": ("left", "right", "left", "right", "top", "bottom"),
    "extreme": (
        *("leftmost", "rightmost", "left", "right", "topmost", "highest", "lowest"),
        *("biggest", "largest", "smallest", "bigger", "larger", "smaller"),
    ),
    "subject": ("it", "he", "she"),
    "owner": ("its", "his", "her"),
    "object": ("it", "him", "her", "them"),
}
_COMMONEST = "person", "man", "woman", "child", "car", "dog"
_CHOICE = re.compile(r"\(([^()]*)\)")


def draw(name: str, count: int, rng: Random) -> Iterator[tuple[str, Node]]:
    """So many questions of each wording in one of the files here, each with its program."""
    for line in Path(__file__).with_name(name).read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            question, _, program = line.partition(" => ")
            yield from (_drawn(question, program, rng) for _ in range(count))


def _drawn(question: str, program: str, rng: Random) -> tuple[str, Node]:
    question = question.replace("colou?r", "(color|color|colour)")
    while _CHOICE.search(question):
        question = _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), question)
    slots, value = {name: rng.choice(words) for name, words in _SLOTS.items()}, rng.randint(2, 10)
    slots |= {"value": str(value), "number": rng.choice([str(value), COUNTS[value]])}
    everyday: Sequence[str] = (*nouns.NOUNS, *nouns.SORTS, *_COMMONEST * 20)
    for name, noun in zip(("thing", "other"), rng.sample(everyday, 2), strict=True):
        slots |= {name: noun, f"{name}s": nouns.plural(noun)}
    question = re.sub(r"\ba (?=[aeio])", "an ", question.format_map(slots))
    (node,) = parse(program.format_map(slots).replace("*", question)).statements
    assert isinstance(node, Node)
    return question, node
