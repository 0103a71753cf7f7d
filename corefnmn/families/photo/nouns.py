"""How a noun phrase is read, and the everyday nouns of nouns.txt. This needs no torch."""

import re
from functools import cache, lru_cache
from pathlib import Path

from corefnmn.parsing.labelling.words import (
    ANIMALS,
    FEMALE,
    MALE,
    PEOPLE,
    PRONOUNS,
    SOMEBODY,
    SOMETHING,
    singular,
)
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
_PRONOUNS = PRONOUNS | dict.fromkeys(("this", "that", "this one", "that one", "the one"), "it")
_IRREGULAR = {"person": "people", "man": "men", "woman": "women", "child": "children"}
_IRREGULAR |= {"knife": "knives", "mouse": "mice", "sheep": "sheep", "fish": "fish", "deer": "deer"}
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


def split_off(text: str) -> tuple[str, str]:
    """A phrase up to its first preposition, and the rest: "cups" and " of tea"."""
    found = re.search(r"(?<=\w) (of|with|without|in|on|at|near|under|behind) ", text)
    return (text[: found.start()], text[found.start() :]) if found else (text, "")


@lru_cache(maxsize=65_536)
def head(text: str) -> str:
    """The noun that a phrase is about, without its adjectives: "red cups of tea" is "cup"."""
    words = phrase(split_off(text)[0]).split()
    endings = (" ".join(words[start:]) for start in range(len(words)))
    return next(filter(is_listed, endings), "".join(words[-1:]))


@lru_cache(maxsize=65_536)
def pronoun(text: str) -> str | None:
    """The pronoun that the text is a form of (it, they, he or she), or None."""
    return _PRONOUNS.get(" ".join(plain_words(text)))


def plural(noun: str) -> str:
    """Of a phrase in the singular."""
    *before, last = noun.split()
    if last in _IRREGULAR:
        last = _IRREGULAR[last]
    elif last.endswith("y") and last[-2:-1] not in "aeou":
        last = f"{last[:-1]}ies"
    elif last.endswith(("us", "ss", "x", "ch", "sh")):
        last = f"{last}es"
    elif not last.endswith("s"):
        last = f"{last}s"
    return " ".join([*before, last])


@lru_cache(maxsize=65_536)
def is_plural(text: str) -> bool:
    last = "".join(plain_words(text)[-1:])
    return singular(last) != last and not is_listed(last)


@cache
def _below(noun: str) -> tuple[str, ...]:
    return noun, *(lower for sort in SORTS.get(noun, ()) for lower in _below(sort))


def covered(noun: str) -> tuple[str, ...]:
    """The noun and all its sorts."""
    return tuple(dict.fromkeys(_below(noun))) if noun in SORTS else (noun,)


def is_a(noun: str, kind: str) -> bool:
    """Whether a noun is that kind, or a sort of it. Many people and animals are not listed."""
    unlisted = {"person": PEOPLE | MALE | FEMALE, "animal": ANIMALS}.get(kind, ())
    return noun in covered(kind) or noun in unlisted


def kinds(noun: str) -> set[str]:
    """The kinds that a noun is a sort of, at any remove: for taxi, car and vehicle."""
    return {kind for kind in SORTS if is_a(noun, kind)}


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
