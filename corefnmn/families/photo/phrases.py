"""The words that go with a map, and the questions that they make for the VQA network.

A map alone steers that network too weakly: "what color is it?" needs to become "what color is the
cup?". So each attention of a program has a `Phrase`, built from its inputs' as its map is.
"""

import re
from dataclasses import dataclass, replace

from corefnmn.families.photo import nouns, positions
from corefnmn.parsing.labelling import words as english
from corefnmn.text.lexicon import split

# What is taken off the attention scores of the image's tokens outside a map.
SOFT = 2.0  # the words pick out the thing, and the detector may have put its box amiss
FIRM = 3.0  # they do so by a relation, which the VQA network reads poorly
HARD = 8.0  # only the map says which thing is meant

_OPENERS = english.DETERMINERS | english.POSSESSIVES
_SENTENCE_OPENERS = (
    english.AUXILIARIES | english.ASKING | english.set_of("has have had any describe")
)
_PREPOSITIONS = english.set_of(
    """on in at near by under behind next beside above below over with without of to inside outside
    from for around between along against across that who which made"""
)
_ATTRIBUTES = english.ATTRIBUTES | english.set_of(
    """name pattern texture length width depth weight thickness price purpose emotion activity
    posture pose location place weather time role job profession team text logo state"""
)
_LEAD_INS = english.set_of("so and but ok okay well now also oh hmm")
_CONTRACTIONS = {"can't": "can", "won't": "will"}
_ALWAYS_PLURAL = english.set_of(
    "shorts pants jeans trousers glasses sunglasses goggles headphones scissors tongs skis stairs"
)
_SUBJECTS = english.set_of("it he she they him them hers")


@dataclass(frozen=True)
class Phrase:
    """What a map is of."""

    words: str = ""  # "red cups on the table"; empty if only the map can say
    noun: str = ""  # "red cups": a short name for its members, if they have one
    steering: float = HARD
    is_exact: bool = False  # whether the words name just the map's members
    referents: tuple[tuple[str, str], ...] = ()  # each pronoun in it, and the noun it stands for
    stale_noun: str = ""  # of a map that the user has replaced

    @property
    def head(self) -> str:
        return nouns.head(self.noun) if self.noun else ""

    @property
    def is_other(self) -> bool:
        return self.words.startswith("other ")

    @property
    def is_plural(self) -> bool:
        return nouns.is_plural(nouns.split_off(self.noun)[0]) or self.head in _ALWAYS_PLURAL


EVERYTHING = Phrase(steering=0)
OTHERS = Phrase("other", steering=FIRM)  # of what is not the thing that was spoken of


def of_find(text: str) -> Phrase:
    words = list(split(text))
    while len(words) > 1 and words[0] in _OPENERS:
        del words[0]
    said = " ".join(words)
    if nouns.phrase(said) == nouns.ANYTHING:
        return Phrase(steering=SOFT)
    said = "person" if said in english.SOMEBODY else said
    return Phrase(said, said, SOFT, is_exact=True)


def composed(module: str, text: str, inputs: list[Phrase]) -> Phrase:
    """The phrase of a built-in module's map, from those of its inputs."""
    referents = tuple(pair for phrase in inputs for pair in phrase.referents)
    match module, inputs:
        case "Filter", [things] if things.words:
            words = f"{things.words} {text}" if is_clause(text) else f"{text} {things.words}"
            is_placed = positions.side_of(text) is not None
            return replace(things, words=words, steering=HARD if is_placed else things.steering)
        case "Relocate", [anchor] if anchor.words:
            return Phrase(f"{text} the {anchor.words}", steering=FIRM, referents=referents)
        case "Most", [things]:
            return replace(things, steering=HARD, is_exact=False)
        case "And", [first, second]:
            return replace(_both(first, second), referents=referents)
        case "Or", [first, second] if first.noun and second.noun:
            words, is_exact = f"{first.words} or {second.words}", first.is_exact and second.is_exact
            steering = max(first.steering, second.steering, FIRM)
            return Phrase(words, "", steering, is_exact, referents)
    return Phrase(referents=referents)


def _both(first: Phrase, second: Phrase) -> Phrase:
    things, rest = (first, second) if first.noun else (second, first)
    if rest == EVERYTHING:
        return things
    steering = max(things.steering, rest.steering)
    if rest == OTHERS:
        return replace(things, words=f"other {things.words}", steering=steering)
    return replace(things, steering=steering, is_exact=False)


def is_clause(text: str) -> bool:
    """Whether a Filter's text follows its noun, as "on the table" and "sitting" do."""
    first = "".join(split(text)[:1])
    return first in _PREPOSITIONS or first.endswith("ing")


def is_sentence(text: str) -> bool:
    """Whether a Describe's text is worded as a question, and is not just an attribute or a list."""
    words = split(text)
    if re.match(r"\s*\w+\s*(,|/|or\b)", text) and opener(text) == words[0]:  # "can or bottle"
        return False
    return len(words) > 4 * text.count(",") + 4 or opener(text) in _SENTENCE_OPENERS


def opener(question: str) -> str:
    """The word that tells a question's kind. For "so isn't it red?" that is "is"."""
    first = next((word for word in split(question) if word not in _LEAD_INS), "")
    return _CONTRACTIONS.get(first) or first.removesuffix("n't").partition("'")[0].strip()


def whether_there_is(phrase: Phrase) -> str:
    if phrase.is_plural or " or " in phrase.words or phrase.is_other:
        return f"are there any {phrase.words}?"
    return f"is there {'an' if phrase.words[0] in 'aeio' else 'a'} {phrase.words}?"


def whether_there_are(text: str) -> tuple[str, str]:
    """The questions of a Find, about one such thing and about several."""
    one, several = _both_numbers(text)
    return f"is there {'an' if one[0] in 'aeio' else 'a'} {one}?", f"are there any {several}?"


def how_many(phrase: Phrase) -> str:
    words = phrase.words
    if phrase.noun:
        words = words.replace(phrase.noun, _both_numbers(phrase.noun)[1], 1)
    return f"how many {words} are there?"


def _both_numbers(text: str) -> tuple[str, str]:
    """A noun phrase in the singular and the plural: "cup of tea" and "cups of tea"."""
    front, rest = nouns.split_off(" ".join(split(text)))
    one = nouns.phrase(front) or nouns.ANYTHING
    one += " thing" if one in english.COLOURS - {"orange"} else ""
    return one + rest, nouns.plural(one) + rest


def whether_it_is(text: str, phrase: Phrase) -> str:
    """The question of a Filter: "is the cup empty?"."""
    predicate = re.sub(r"^(that|who|which) (is|are) ", "", text)
    return f"{_be(phrase)} {_name(phrase)} {predicate}?"


def question_about(text: str, phrase: Phrase) -> str:
    """The question of a Describe: its text, with the name of its input in the right place."""
    words = list(split(text))
    if phrase == EVERYTHING:
        phrase = Phrase(noun="picture")
    elif phrase.stale_noun:
        stale = re.escape(phrase.stale_noun)
        words = re.sub(rf"\b(the |this |that )?{stale}\b", "this", " ".join(words), count=1).split()
    if not is_sentence(text):
        return f"{_of_attribute(' '.join(words), phrase)}?"
    if words[0] in english.ASKING and len(words) <= 3 and english.AUXILIARIES.isdisjoint(words):
        return f"{' '.join(words)} {_be(phrase)} {_name(phrase)}?"  # "what color?"
    if phrase.noun != "picture" and not asks_what_it_is(text):
        words = _with_names(words, phrase)
    return f"{' '.join(words)}?"


def asks_what_it_is(text: str) -> bool:
    """Whether a question asks for a thing's name, which the question then must not give away."""
    asked = r"(what|who)('s| 's| is| are) (it|this|that|these|those|they|he|she)( called)?"
    return bool(re.fullmatch(rf"{asked}|is (it|this|that) an? .* or .*", " ".join(split(text))))


def _of_attribute(text: str, phrase: Phrase) -> str:
    name, be = _name(phrase), _be(phrase)
    worded = {
        **dict.fromkeys(("color", "colour"), f"what color {be} {name}"),
        "material": f"what {be} {name} made of",
        "activity": f"what {be} {name} doing",
        "posture": f"{be} {name} standing, sitting or lying down",
        "age": f"how old {be} {name}",
        "side": f"on which side {be} {name}",
    }
    if text in worded:
        return worded[text]
    if " of " in text and text.split()[0] in _ATTRIBUTES:
        return f"what {text} {be} {name}"
    if text.split()[-1] in _ATTRIBUTES and " or " not in text:
        return f"what is the {text} of {name}"
    if nouns.phrase(text) in nouns.SORTS:
        return f"what kind of {text} is this"
    return f"{be} {name} {text}"


def _with_names(words: list[str], phrase: Phrase) -> list[str]:
    """The first pronoun is replaced by its referent, or else by the phrase's own noun."""
    referents, said = dict(phrase.referents), {english.singular(word) for word in words}
    for place, word in enumerate(words):
        pronoun, _, verb = word.partition("'")
        noun = referents.get(
            pronoun := pronoun.strip(), phrase.noun if pronoun in _SUBJECTS else ""
        )
        if not noun or english.singular(noun.split()[-1]) in said:
            continue
        is_owner = pronoun in english.POSSESSIVES and place + 1 < len(words)
        if (
            pronoun in english.DEMONSTRATIVES
            and place + 1 < len(words)
            and pronoun not in referents
        ):
            continue
        name = f"the {noun}'s" if is_owner else f"the {noun} is" if verb else f"the {noun}"
        return [*words[:place], name, *words[place + 1 :]]
    return words


def _name(phrase: Phrase) -> str:
    return f"the {phrase.noun}" if phrase.noun else "this"


def _be(phrase: Phrase) -> str:
    return "are" if phrase.is_plural else "is"
