"""Asks the last question again about a fragment: "and blue ones?", "what about the 5?".

The fragment takes the place of the part of that question which is of its own kind: a color that
of a color, a place that of a place.
"""

from collections.abc import Sequence
from typing import NamedTuple

from corefnmn.core.sketch import SCENE, Sketch, all_of, call
from corefnmn.parsing.turns import IT, conjuncts, kind_of, kinds_in, subjects
from corefnmn.text.digits import ATTRIBUTES

_PREPOSITIONS = ("in", "on", "at", "with", "along", "against")
# A fragment that is only a direction, and the modules whose text it can replace.
_DIRECTED = {
    call("Relocate", IT): ("Relocate", "Having"),
    call("Most", SCENE): ("Most",),
    call("Toward"): ("Relocate", "Having", "Most"),
}


class Replacement(NamedTuple):
    """A part of the last question, and what it becomes."""

    old: Sketch
    new: Sketch
    is_guess: bool  # whether another reading is nearly as good

    def applied(self, sketch: Sketch) -> Sketch:
        if sketch == self.old:
            return self.new
        return sketch._replace(inputs=tuple(map(self.applied, sketch.inputs)))


def other_direction(asked: Sketch, fragment: Sketch, words: Sequence[str]) -> Replacement | None:
    """If the fragment is only a direction, as in "and below?", and the question has just one."""
    modules = _DIRECTED.get(fragment.without_tokens()._replace(text=None), ())
    directed = {part for part in asked.postorder() if part.module in modules}
    if len(directed) != 1:
        return None
    (old,) = directed
    new = old._replace(text=fragment.text, token=fragment.token)
    # After "what is left of the 4?", the "it" of "and above it?" is the 4 or its neighbor.
    has_pronoun = not {"it", "its", "that"}.isdisjoint(words)
    return Replacement(old, new, is_guess=has_pronoun and old.inputs != (IT,))


def counterpart(asked: Sketch, fragment: Sketch, words: Sequence[str]) -> Replacement:
    """Where a fragment goes in the question. `words` are those that it was typed in."""
    places, is_named = subjects(asked), _names_a_digit(words)
    if asked.module == "Is" and not is_named:  # "is the 5 red?" "blue?"
        places = [asked.inputs[1]]
    amounts = [part for part in asked.postorder() if part.module == "Number"]
    if len(amounts) == 1 and fragment.module == "Find" and _is_a_bare_number(words):
        # After "are there two 4's?", "what about 3?" may change either number.
        return Replacement(amounts[0], fragment._replace(module="Number"), is_guess=True)
    kinds = kinds_in(fragment)
    fitting = [place for place in places if kinds <= kinds_in(place)]
    if fitting:
        replacement = _within(fitting[0], fragment, words)
        is_two_ways = len(fitting) > 1 or (bool(amounts) and any(map(str.isdigit, words)))
        return replacement._replace(is_guess=replacement.is_guess or is_two_ways)
    is_of_one = asked.module in ("Describe", "Is", "Match")
    deeper = {part for part in asked.postorder() if not part.inputs and {kind_of(part)} == kinds}
    if len(deeper) == 1 and not (asked.module == "Is" and is_named):  # "left of the 4" "and the 5?"
        return Replacement(deeper.pop(), fragment, is_guess=is_of_one)
    if is_of_one:
        is_guess = len(places) > 1 or places[0].module == "Relocate"
        return Replacement(places[0], fragment, is_guess)
    replacement = _of_another_kind(places[0], fragment, words)
    return replacement._replace(is_guess=replacement.is_guess or len(places) > 1)


def _within(subject: Sketch, fragment: Sketch, words: Sequence[str]) -> Replacement:
    """The subject has conditions of the fragment's kinds: "red 4's" "and blue ones?"."""
    kinds = kinds_in(fragment)
    kept = [part for part in conjuncts(subject) if kind_of(part) not in kinds]
    described = [part for part in kept if kind_of(part) in ATTRIBUTES]
    if _names_a_digit(words) and "number" in kinds:  # "the red 4" "and the 5?"
        return Replacement(subject, fragment, is_guess=bool(kept))
    if _has_a_noun(words):  # "red 4's" "and blue digits?"
        kept = [part for part in kept if kind_of(part) != "number"]
    is_guess = bool(described) and ("number" in kinds or _has_a_noun(words))
    return Replacement(subject, all_of([*kept, fragment]), is_guess)


def _of_another_kind(subject: Sketch, fragment: Sketch, words: Sequence[str]) -> Replacement:
    """After "how many 4's?", "and red digits?" replaces the 4's, and "on white?" narrows them."""
    parts = conjuncts(subject)
    narrows = kinds_in(fragment).isdisjoint(ATTRIBUTES) or any(w in _PREPOSITIONS for w in words)
    if narrows and not _has_a_noun(words):
        return Replacement(subject, all_of([*parts, fragment]), is_guess=bool(parts))
    kept = [part for part in parts if part.module == "Refer" or kind_of(part) not in ATTRIBUTES]
    stands_alone = _has_a_noun(words) or "number" in kinds_in(fragment)
    is_guess = len(parts) > 1 or bool(kept) or not stands_alone
    return Replacement(subject, all_of([*kept, fragment]), is_guess)


def _names_a_digit(words: Sequence[str]) -> bool:
    """Whether a fragment is like "the 5", and not like "a 5", "the 5's" or "in the top row"."""
    if "the" not in words:
        return not {"it", "that", "this"}.isdisjoint(words)
    place = words.index("the")
    is_predicate = place > 0 and words[place - 1] in _PREPOSITIONS
    return not is_predicate and not words[-1].endswith("s")


def _is_a_bare_number(words: Sequence[str]) -> bool:
    return words[-1].isdigit() and {"a", "the", "digit", "number"}.isdisjoint(words)


def _has_a_noun(words: Sequence[str]) -> bool:
    return not {"digit", "digits", "cell", "cells"}.isdisjoint(words)
