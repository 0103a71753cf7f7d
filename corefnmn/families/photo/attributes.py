"""What the text of a Describe asks: an attribute, a choice, or whether a word fits."""

import re
from dataclasses import dataclass

from corefnmn.families.photo import nouns, relations
from corefnmn.text.vocabulary import plain_words

NOTHING = "nothing"  # the answer when there is nothing to describe
MAX_CHOICES = 20


@dataclass(frozen=True)
class Attribute:
    """A property that Describe can name, such as color, with its possible values."""

    name: str
    values: tuple[str, ...]
    prompt: str  # for the describer, with {} for a value; empty if the detector ranks the values


@dataclass(frozen=True)
class Question:
    """A Describe's text, parsed into an attribute and the candidate values to rank."""

    attribute: Attribute
    candidates: tuple[str, ...]
    supposed: str | None = None  # the candidate that a yes/no question is about
    is_choice: bool = False  # whether the text lists the candidates

    @property
    def answers(self) -> tuple[str, ...]:
        return *(self.candidates if self.supposed is None else ("yes", "no")), NOTHING


def _attribute(name: str, prompt: str, values: str) -> Attribute:
    return Attribute(name, tuple(value.strip() for value in values.split(",")), prompt)


KIND = Attribute("kind", nouns.NOUNS, "")
CHOICE = Attribute("choice", (), "a photo of a {}")
COLOR = _attribute(
    "color",
    "a photo of a {} object",
    "black, white, gray, red, orange, yellow, green, blue, purple, pink, brown, silver",
)
_DESCRIBED = (
    COLOR,
    _attribute(
        "material",
        "a photo of an object made of {}",
        "wood, metal, plastic, glass, fabric, leather, paper, ceramic, stone, brick, wicker",
    ),
    _attribute("posture", "a photo of someone {}", "standing, sitting, lying down"),
    _attribute(
        "activity",
        "a photo of someone {}",
        """standing, sitting, lying down, sleeping, walking, running, jumping, flying, swimming,
        eating, drinking, grazing, cooking, reading, working, talking, phoning, posing, playing,
        riding, driving, skiing, surfing, skating, dancing, climbing""",
    ),
    _attribute("pattern", "a photo of a {} object", "plain, striped, spotted, checked, floral"),
    _attribute(
        "breed",
        "a photo of a {}",
        """labrador, golden retriever, german shepherd, bulldog, poodle, beagle, terrier, spaniel,
        collie, husky, pug, boxer dog, dachshund, chihuahua, dalmatian, rottweiler, greyhound,
        corgi, pit bull, tabby cat, siamese cat, persian cat, calico cat, tuxedo cat""",
    ),
)
ATTRIBUTES = {attribute.name: attribute for attribute in (KIND, *_DESCRIBED)}
_NAMES = {
    **dict.fromkeys(("colour", "colors", "colours"), "color"),
    **dict.fromkeys(("made of", "made from", "made out of", "material made of"), "material"),
    **dict.fromkeys(("", "type", "sort", "species", "name", "class", "category"), "kind"),
    **dict.fromkeys(("doing", "action"), "activity"),
    **dict.fromkeys(("pose", "position"), "posture"),
}
_VALUES = {"grey": "gray", "wooden": "wood", "lying": "lying down", "laying down": "lying down"}
_IDLE = {"what", "which", "is", "are", "it", "its", "they", "the", "a", "an"}
_SIDES = ("left", "right", "above", "below")
_FEWEST_SORTS = 3


def value(text: str) -> str:
    """Normalize the wording of a value: "the grey" is "gray"."""
    words = " ".join(word for word in plain_words(text) if word not in _IDLE)
    return _VALUES.get(words, words)


def question(text: str) -> Question | None:
    """Parse a Describe's text. Returns None if Describe cannot answer it."""
    if len(choices := _choices(text)) > 1:
        names = (choice.partition(" of ")[0] for choice in choices)
        if any(_NAMES.get(n, n) in ATTRIBUTES or relations.relation(n) in _SIDES for n in names):
            return None  # "color, material" is no choice, and a crop does not show "left, right"
        owner = next((a for a in _DESCRIBED if {*choices} <= {*a.values}), None)
        named = all(nouns.is_listed(nouns.phrase(choice)) for choice in choices)
        return Question(owner or (KIND if named else CHOICE), choices, is_choice=True)
    phrase = "".join(choices)
    if attribute := ATTRIBUTES.get(_NAMES.get(phrase, phrase)):
        return Question(attribute, attribute.values)
    if owner := next((a for a in _DESCRIBED if phrase in a.values), None):
        return Question(owner, owner.values, phrase)
    name, of, kind = phrase.partition(" of ")
    if not of:
        return _sort_of(nouns.phrase(phrase)) if nouns.is_listed(nouns.phrase(phrase)) else None
    asked = ATTRIBUTES.get(_NAMES.get(name, name))  # "kind of animal", "color of car"
    if asked is KIND:
        return _sort_of(nouns.phrase(kind))
    return Question(asked, asked.values) if asked else None


def _choices(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(value, re.split(r"(?i),|/|\bor\b", text)))))


def _sort_of(kind: str) -> Question | None:
    """The question "which kind of `kind`?", if enough of its sorts are listed."""
    if kind in ("dog", "cat"):
        breed = ATTRIBUTES["breed"]
        breeds = tuple(v for v in breed.values if v.endswith(" cat") == (kind == "cat"))
        return Question(breed, breeds)
    sorts = tuple(nouns.NOUNS[i] for i in nouns.places(kind) if nouns.NOUNS[i] != kind)
    return Question(KIND, sorts) if len(sorts) >= _FEWEST_SORTS else None
