"""Turns the grammar's tidy questions into what people type. No change here alters a program."""

from collections.abc import Callable
from random import Random

from corefnmn.datasets.mnist_dialog import grammar
from corefnmn.text.lexicon import UNKNOWN

_AS_STATEMENT, _CONTRACTED, _WITH_OPENING, _WITH_CLOSING = 0.15, 0.3, 0.08, 0.04  # shares

_DROPPABLE = ("the", "a", "an", "is", "are", "there", "do", "of", "that", "than")
_STRAY = ("is", "are", "there", "do", "of", "that", "in", "on", "to", "have")
_VAGUE = ("see", "appear", "sit", "contain", "image")  # an unknown word may stand for one
_DISAGREEING = {"is": "are", "are": "is", "digits": "digit", "isnt": "arent", "arent": "isnt"}
_NEAR_SYNONYMS = {
    "in": ("on", "at", "within"),
    "on": ("in", "at"),
    "have": ("contain",),
    "contain": ("have",),
    "digit": ("cell",),
    "appear": ("sit",),
    "sit": ("appear",),
    "which": ("what",),
    "them": ("those",),
    "those": ("these",),
}
_CONTRACTIONS = {
    ("that", "is"): "thats",
    ("what", "is"): "whats",
    ("there", "is"): "theres",
    ("it", "is"): "its",
    ("they", "are"): "they",
    ("color", "is"): "colors",
    ("style", "is"): "styles",
    ("background", "is"): "backgrounds",
    ("are", "not"): "arent",
    ("do", "not"): "dont",
}


def in_some_order(words: list[str], rng: Random) -> list[str]:
    """The words without their marks: as a question, or at times as a statement to be checked."""
    if all(mark in words for mark in grammar.MARKS) and rng.random() < _AS_STATEMENT:
        verb, gap = words.index(grammar.VERB_MARK) + 1, words.index(grammar.GAP_MARK)
        moved = [] if words[verb] == "do" else [words[verb]]
        asking = grammar.expand("asking_if", rng)[0] if verb == 1 else []
        words = [*asking, *words[:verb], *words[verb + 1 : gap], *moved, *words[gap:]]
    return [word for word in words if word not in grammar.MARKS]


def as_typed(words: list[str], rng: Random) -> list[str]:
    """With perhaps one kind of carelessness, and perhaps small talk around it."""
    (careless,) = rng.choices(list(_CARELESSNESS), list(_CARELESSNESS.values()))
    words = careless(words, rng)
    if rng.random() < _CONTRACTED:
        words = _contracted(words)
    if rng.random() < _WITH_OPENING:
        words = grammar.expand("opening", rng)[0] + words
    if rng.random() < _WITH_CLOSING:
        closing, _ = grammar.expand("closing", rng)
        if closing != [UNKNOWN] or words[-1] in ("there", "image", "see"):
            words = words + closing
    return words


def _contracted(words: list[str]) -> list[str]:
    result: list[str] = []
    for word in words:
        if result and (result[-1], word) in _CONTRACTIONS:
            result[-1] = _CONTRACTIONS[result[-1], word]
        else:
            result.append(word)
    return result


def _without_small_words(words: list[str], rng: Random) -> list[str]:
    kept = words[:1]
    for before, word, after in zip(words, words[1:], [*words[2:], ""], strict=False):
        # "A one" is not "one", nor is "above a 5" "above 5".
        matters = word not in _DROPPABLE or before in ("above", "below") or after == "one"
        if matters or rng.random() < 0.6:
            kept.append(word)
    return kept


def _without_agreement(words: list[str], rng: Random) -> list[str]:
    if "number" in words:  # "the number 4" is not "the number of 4's"
        return words
    return [_DISAGREEING.get(w, w.removesuffix("'s")) if rng.random() < 0.5 else w for w in words]


def _with_near_synonyms(words: list[str], rng: Random) -> list[str]:
    return [rng.choice((word, *_NEAR_SYNONYMS.get(word, ()))) for word in words]


def _with_unknown_verbs(words: list[str], rng: Random) -> list[str]:
    return [UNKNOWN if word in _VAGUE and rng.random() < 0.7 else word for word in words]


def _with_a_stray_word(words: list[str], rng: Random) -> list[str]:
    places = [place for place, word in enumerate(words) if word in ("the", "a", *_STRAY)]
    if not places:
        return words
    place = rng.choice(places)
    stray = UNKNOWN if rng.random() < 0.4 else rng.choice(_STRAY)
    return [*words[:place], stray, *words[place:]]


_CARELESSNESS: dict[Callable[[list[str], Random], list[str]], float] = {
    lambda words, _: words: 0.58,
    _without_small_words: 0.14,
    _with_near_synonyms: 0.12,
    _without_agreement: 0.06,
    _with_a_stray_word: 0.06,
    _with_unknown_verbs: 0.04,
}
