"""How a noun phrase is read, and the everyday nouns of nouns.txt. This needs no torch."""

from functools import cache
from pathlib import Path

from corefnmn.parsing.labelling.words import SOMEBODY, SOMETHING, singular
from corefnmn.text.vocabulary import plain_words


def _sorts() -> dict[str, tuple[str, ...]]:
    lines = Path(__file__).with_name("nouns.txt").read_text("utf-8").splitlines()
    pairs = (line.split(": ") for line in lines if line and not line.startswith("#"))
    return {kind: tuple(sorts.split(", ")) for kind, sorts in pairs}


SORTS = _sorts()
_GROUPS = {"mammal", "pet", "livestock", "reptile", "seat", "utensil", "aircraft", "dessert"}
# What a region may be called. The widest kinds would make poor names.
NOUNS = tuple(
    dict.fromkeys(["person", *(s for sorts in SORTS.values() for s in sorts if s not in _GROUPS)])
)
ANYTHING = "thing"
_PLACES = {noun: place for place, noun in enumerate(NOUNS)}
_OPENERS = {"a", "an", "the", "any", "some", "this", "that", "these", "those", "other", "another"}
_SPELLINGS = {
    **dict.fromkeys([*SOMETHING, "object", "item"], ANYTHING),
    **dict.fromkeys([*SOMEBODY, "human"], "person"),
    **{"guy": "man", "gentleman": "man", "male": "man", "lady": "woman", "female": "woman"},
    **{
        "kid": "child",
        "toddler": "child",
        "infant": "baby",
        "cattle": "cow",
        "clothes": "clothing",
    },
    **{"tv": "television", "sofa": "couch", "fridge": "refrigerator", "doughnut": "donut"},
    **{"plane": "airplane", "aeroplane": "airplane", "motorbike": "motorcycle", "lorry": "truck"},
    **{"cellphone": "cell phone", "smartphone": "cell phone", "trousers": "pants"},
    **{
        "veggie": "vegetable",
        "racquet": "racket",
        "remote": "remote control",
        "t shirt": "t-shirt",
        "grey": "gray",
    },
}


def is_listed(noun: str) -> bool:
    """Whether nouns.txt has this noun."""
    return noun in _PLACES or noun in SORTS


def phrase(text: str) -> str:
    """Normalize a noun phrase to the singular, without determiners: "the other Dogs" is "dog"."""
    words = plain_words(text)
    while len(words) > 1 and words[0] in _OPENERS:
        del words[0]
    for start in range(len(words)):  # the longest ending that is known
        for last in (words[-1], singular(words[-1])):
            ending = " ".join([*words[start:-1], last])
            if is_listed(ending := _SPELLINGS.get(ending, ending)) or ending == ANYTHING:
                return " ".join([*words[:start], ending])
    return " ".join([*words[:-1], *map(singular, words[-1:])])


def is_plural(text: str) -> bool:
    last = "".join(plain_words(text)[-1:])
    return singular(last) != last and not is_listed(last)


@cache
def _below(noun: str) -> tuple[str, ...]:
    return noun, *(lower for sort in SORTS.get(noun, ()) for lower in _below(sort))


def covered(noun: str) -> tuple[str, ...]:
    """The noun and all its sorts."""
    return tuple(dict.fromkeys(_below(noun))) if noun in SORTS else (noun,)


def places(noun: str) -> list[int]:
    """The indices in `NOUNS` of the noun and all its sorts."""
    return [_PLACES[name] for name in covered(noun) if name in _PLACES]


@cache
def families() -> tuple[int, ...]:
    """For each of `NOUNS`, the index of the widest noun that covers it: for puppy, that of dog."""
    widest: dict[str, int] = {}
    for noun in sorted(NOUNS, key=lambda noun: len(covered(noun))):
        widest |= dict.fromkeys(covered(noun), _PLACES[noun])
    return tuple(widest[noun] for noun in NOUNS)
