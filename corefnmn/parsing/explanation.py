"""Checks that a sketch explains its question, since the generator can be sure and still be wrong.

Both checks read the lexicon's tables, and no weights.
"""

from collections import Counter
from collections.abc import Sequence

from corefnmn.core.sketch import FOLLOW_UPS, Sketch
from corefnmn.text.lexicon import Lexicon

# A word with a sense for one of these names something, and a program cannot do without it.
_NAMING = ("Find", "Relocate", "Most", "Number", "Class", "Row", "Column", "Region")
_BEFORE_AMOUNT = ("the", "all", "those", "these", "top", "bottom", "center", "of")
_PLURALS = ("digits", "cells", "ones", "corners", "rows", *(f"{n}s" for n in range(10)))
_NEGATIONS = ("not", "non", "no", "arent", "isnt", "dont", "without", "neither", "none", "except")
_POINTING = ("it", "its", "them", "those", "they")


def unused_word(
    words: Sequence[str], sketch: Sketch, lexicon: Lexicon, *, is_caption: bool
) -> str | None:
    """A word that must change the program, and has left no mark on it."""
    calls = list(sketch.postorder())
    marks = {*(call.module for call in calls), *(call.text for call in calls)}
    for place, word in enumerate(words):
        if not marks.isdisjoint(lexicon.cues.get(word, ())):
            continue
        if word in lexicon.cues and not lexicon.needs:  # an older lexicon's cues ask for a module
            return word
        must_be_used = word in lexicon.cues or _is_name(words, place, lexicon, is_caption)
        if must_be_used and not _uses(word, calls, lexicon):
            return word
    return None


def doubt(
    words: Sequence[str], sketch: Sketch, lexicon: Lexicon, *, is_caption: bool, has_pool: bool
) -> str | None:
    """Why a program that uses every word may still be wrong. Only a lexicon with `needs` doubts."""
    if not lexicon.needs:
        return None
    calls = list(sketch.postorder())
    modules = Counter(call.module for call in calls)
    for module in modules:
        if module in lexicon.needs and set(words).isdisjoint(lexicon.needs[module]):
            return "its program has a part that no word plainly asks for"
    if words[0] in ("isnt", "arent", "dont"):
        return "its negation is taken at its word"
    negations = sum(modules[module] for module in ("Not", "Exclude", "Unlike", "Others", "Same"))
    if negations < sum(word in _NEGATIONS for word in words) - (
        "no" in words[1:] and "and" in words
    ):
        return "its program has fewer negations"
    names = Counter(w for i, w in enumerate(words) if _is_name(words, i, lexicon, is_caption))
    if "or" not in words:  # only in "is it red or blue?" does a Describe use up a color
        calls = [call for call in calls if call.module != "Describe"]
    for word, count in names.items():
        if word not in lexicon.cues and _uses(word, calls, lexicon) < count:
            if "or" not in words or not modules["Describe"]:
                return f"its program does not use every '{word}'"
    pointing = next((word for word in words if word in _POINTING), None)
    if has_pool and pointing and modules.keys().isdisjoint({"Refer", "Having", *FOLLOW_UPS}):
        return f"'{pointing}' is not read as referring to an earlier round"
    return None


def _uses(word: str, calls: Sequence[Sketch], lexicon: Lexicon) -> int:
    """How many of the calls have a text that the word gives them."""
    return sum(bool(call.text) and call.text == lexicon.sense(call.module, word) for call in calls)


def _is_name(words: Sequence[str], place: int, lexicon: Lexicon, is_caption: bool) -> bool:
    word = words[place]
    if word in lexicon.idle or not any(lexicon.sense(module, word) for module in _NAMING):
        return False
    is_number = word.isdigit() or lexicon.sense("Number", word) is not None
    if is_number and is_caption:  # "3 red digits"
        return False
    if is_number and lexicon.needs and place and words[place - 1] in _BEFORE_AMOUNT:
        after = [
            w for w in words[place + 1 : place + 3] if w in _PLURALS or not lexicon.sense("Find", w)
        ]
        return not after or after[0] not in _PLURALS  # "the two red digits"
    return True
