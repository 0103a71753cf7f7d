"""The English of the digit grid: how its words are spelled, and what they give each module."""

from collections.abc import Iterable
from dataclasses import replace

from corefnmn.text import digits
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.digits import (
    ANSWERS,
    ATTRIBUTE_OF,
    ATTRIBUTES,
    BACKGROUNDS,
    COLORS,
    COUNTS,
    DIRECTIONS,
    WORDS,
)
from corefnmn.text.lexicon import UNKNOWN, Lexicon, split

_MODULES = (
    *("Find", "Refer", "Relocate", "Exclude", "Not", "And", "Or"),
    *("Exist", "Count", "Describe"),
)
_NAMES = {name: str(n) for n, name in enumerate(COUNTS[:10]) if name != "one"}  # "the red one"
_PLURALS = {f"{name}s": f"{n}s" for name, n in _NAMES.items()}
_PLURALS |= {f"{color}s": color for color in (*COLORS, *BACKGROUNDS)}
_NEGATIONS = "not non no arent isnt dont without neither except excluding other"

_SAME_AS = {
    "color": "colour",
    "colors": "colours",
    "colored": "coloured",
    "violet": "purple lilac",
    "silver": "grey gray",
    "salmon": "pink",
    "cyan": "turquoise aqua",
    "stroke": "stroked outlined",
    "digit": "numeral",
    "digits": "numbers numerals",
    "cell": "square tile box",
    "cells": "squares tiles boxes",
    "background": "bg backdrop",
    "neighbor": "neighbour",
    "image": "photo pic",
    "see": "spot",
    "style": "font",
    "number": "num #",
    "them": "em",
    "are": "r",
    "you": "u",
    "ok": "okay",
    "please": "pls plz kindly",
    "0s": "zeroes",
    "6s": "sixes",
}


def _each(meanings: dict[str, str]) -> dict[str, str]:
    return {word: meant for meant, words in meanings.items() for word in words.split()}


_THINGS = {word: word for word in WORDS} | {f"{n}s": n for n in ATTRIBUTES["number"]}
_THINGS |= _each({"1": "one ones", "stroke": "strokes outline"})
_STAND_INS = _each(  # what a Refer attends to; "are there other 4's" has no pronoun
    {
        "it": "it its rest remaining other others another more this that digit digits "
        "what whats the",
        "them": "them those these they their such many there",
    }
)

LEXICON = Lexicon(
    modules=_MODULES,
    words=(UNKNOWN, *ANSWERS),  # the memory reads answers too
    spellings=_NAMES | _PLURALS | _each(_SAME_AS),
    senses={
        "Find": _THINGS,
        "Refer": _STAND_INS | _THINGS,
        "Relocate": {word: word for word in DIRECTIONS}
        | _each({"above": "over top upper", "below": "under beneath underneath lower"}),
        "Describe": {word: word for word in ATTRIBUTES}
        | _each({"number": "value what whats which", "background": "behind"})
        | ATTRIBUTE_OF  # is it red or blue?
        | _each({"number": "digit", "background": "cell on"}),
    },
    idle=("one", "ones", "right", *_STAND_INS),
    cues=dict.fromkeys(("or", "either"), ("Or", "Describe"))
    | dict.fromkeys(_NEGATIONS.split(), ("Not", "Exclude")),
)


def vocabulary(texts: Iterable[str]) -> ClosedVocabulary:
    """The grid's vocabulary, with a lexicon that has every word of these texts."""
    words = {LEXICON.spell(word) for text in texts for word in split(text)} - set(LEXICON.words)
    lexicon = replace(LEXICON, words=(*LEXICON.words, *sorted(words)))
    return replace(digits.vocabulary(), lexicon=lexicon)
