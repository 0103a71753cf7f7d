"""Checks that a sketch explains its question, since the generator can be sure and still be wrong.

The checks read the lexicon's tables, and no weights.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from corefnmn.core.sketch import FOLLOW_UPS, Sketch
from corefnmn.text.digits import ATTRIBUTE_OF
from corefnmn.text.lexicon import Lexicon

# A word with a sense for one of these names something, and a program cannot do without it.
_NAMING = ("Find", "Relocate", "Most", "Number", "Class", "Row", "Column", "Region")
_BEFORE_AMOUNT = ("the", "all", "those", "these", "center", "of", "in")
_PLURALS = ("digits", "cells", "ones", "corners", "corner", *(f"{n}s" for n in range(10)))
_NEGATIONS = ("not", "non", "no", "arent", "isnt", "dont", "without", "neither", "none", "except")
_NEGATING = ("Not", "Exclude", "Unlike", "Others", "Like")
_PRONOUNS = ("it", "its", "them", "those", "they")
_AREAS = ("Scene", "Row", "Column", "Half", "Region")
_UNIVERSAL = ("all", "every", "each", "both", "only", "always", "nothing")
_TAGS = (("or", "not"), ("or", "no"), ("isnt", "it"), ("arent", "they"), ("isnt", "there"))
_RESTRICTING = ("All", "Only", "Equal", "Again", "Another", "Like")  # what "only" can come to


class Explanation:
    """A question's words, as the lexicon spells them, beside the sketch that they were given."""

    def __init__(
        self, words: Sequence[str], sketch: Sketch, lexicon: Lexicon, *, is_caption: bool
    ) -> None:
        self._lexicon, self._is_caption = lexicon, is_caption
        self._words = _without_tags(words) if lexicon.needs else words
        self._calls = list(sketch.postorder())
        self._modules = Counter(call.module for call in self._calls)

    def unused_word(self) -> str | None:
        """A word that must change the program, and has left no mark on it."""
        cues = self._lexicon.cues
        marks = {*self._modules, *(call.text for call in self._calls)}
        for place, word in enumerate(self._words):
            if not marks.isdisjoint(cues.get(word, ())):
                continue
            if word in cues and not self._lexicon.needs:  # in format 1, only a module will do
                return word
            if (word in cues or self._is_name(place)) and not self._uses(word, self._calls):
                return word
        return None

    def doubt(self, *, has_pool: bool) -> str | None:
        """Why a program that uses every word may still be wrong."""
        return next(self._doubts(has_pool), None)

    def _doubts(self, has_pool: bool) -> Iterator[str]:
        words, modules, needs = self._words, self._modules, self._lexicon.needs
        if any(module in needs and set(needs[module]).isdisjoint(words) for module in modules):
            yield "its program has a part that no word plainly asks for"
        if words[0] in ("isnt", "arent", "dont"):
            yield "its negation is taken at its word"
        if sum(modules[module] for module in _NEGATING) < self._negations():
            yield "its program has fewer negations"
        if any(
            call.module == "Describe" and call.inputs[0].module in _AREAS for call in self._calls
        ):
            yield "its program describes several digits at once"
        if any(map(_is_contradiction, self._calls)):
            yield "its program asks for a digit with two values of one attribute"
        if modules["Count"] and modules["Like"] and self._may_count_itself():
            yield "the digit itself is not counted"
        if any(map(_answers_itself, self._calls)):
            yield "its program asks for what the question states"
        if "any" in words and self._calls[-1].module == "Describe":
            yield "its program makes no use of 'any'"
        leaves_out = modules["Exclude"] or (modules["Refer"] and modules["Not"])
        if "more" in words and leaves_out and not modules["Count"]:
            yield "'more' is read as 'other'"
        if modules["All"] and "contain" in words and set(_UNIVERSAL).isdisjoint(words):
            yield "'contain' is read as being said of every one"
        if self._says_only() and not any(modules[module] for module in _RESTRICTING):
            yield "its program makes no use of 'only'"
        for word in self._underused_names():
            yield f"its program does not use every '{word}'"
        pronouns = [word for word in words if word in _PRONOUNS]
        refers = any(modules[module] for module in ("Refer", "Having", *FOLLOW_UPS))
        if has_pool and pronouns and not refers:
            yield f"'{pronouns[0]}' is not read as referring to an earlier round"

    def _negations(self) -> int:
        """How many the program needs. "No 4 and no 9" has one."""
        count = sum(word in _NEGATIONS for word in self._words)
        return count - 1 if self._words.count("no") > 1 else count

    def _may_count_itself(self) -> bool:
        """Whether it is like "how many digits have that color?", with no "other" or "same"."""
        return {"other", "others", "else", "more", "same", "share", "match"}.isdisjoint(self._words)

    def _says_only(self) -> bool:
        """Whether "only" restricts something, as it does not in "the only 4"."""
        before = zip(("", *self._words), self._words, strict=False)
        return any(word == "only" and previous != "the" for previous, word in before)

    def _underused_names(self) -> list[str]:
        """The names that the question has more often than the program."""
        if "or" in self._words and self._modules["Describe"]:  # "is it red or blue?"
            return []
        calls = [call for call in self._calls if call.module != "Describe"]
        names = Counter(word for place, word in enumerate(self._words) if self._is_name(place))
        return [
            word
            for word, count in names.items()
            if word not in self._lexicon.cues and self._uses(word, calls) < count
        ]

    def _uses(self, word: str, calls: Sequence[Sketch]) -> int:
        """How many of the calls have a text that the word gives them."""
        sense = self._lexicon.sense
        return sum(
            call.text is not None and call.text == sense(call.module, word) for call in calls
        )

    def _is_name(self, place: int) -> bool:
        word, lexicon = self._words[place], self._lexicon
        if word in lexicon.idle or not any(lexicon.sense(module, word) for module in _NAMING):
            return False
        is_number = word.isdigit() or lexicon.sense("Number", word) is not None
        return not (is_number and (self._is_caption or self._only_counts_a_group(place)))

    def _only_counts_a_group(self, place: int) -> bool:
        """Whether a number is like that of "the two red digits", which changes no program."""
        words, lexicon = self._words, self._lexicon
        if not lexicon.needs or place == 0:
            return False
        if words[place : place + 2] == ["2", "rows"] and self._modules["Half"]:
            return True
        if words[place] == "sixteen" and words[place - 1] in ("the", "of"):
            return True
        following = words[place + 1 : place + 3]
        nouns = [word for word in following if word in _PLURALS or not lexicon.sense("Find", word)]
        return words[place - 1] in _BEFORE_AMOUNT and bool(nouns) and nouns[0] in _PLURALS


def _without_tags(words: Sequence[str]) -> Sequence[str]:
    """Without a "next" that only opens the question, or an "or not" that only ends it."""
    if len(words) > 2 and tuple(words[-2:]) in _TAGS:
        words = words[:-2]
    return words[1:] if len(words) > 1 and words[0] == "next" and words[1] != "to" else words


def _is_contradiction(call: Sketch) -> bool:
    """Whether it is like `Find[2] & Find[6]`, which no digit is."""
    words = {part.text or "" for part in call.operands("And") if part.module == "Find"}
    attributes = [ATTRIBUTE_OF[word] for word in words if word in ATTRIBUTE_OF]
    return len(set(attributes)) < len(attributes)


def _answers_itself(call: Sketch) -> bool:
    """Whether it is like `Describe[color](Find[red])`."""
    conditions = call.inputs[0].operands("And") if call.module == "Describe" else []
    return any(
        part.module == "Find" and ATTRIBUTE_OF.get(part.text or "") == call.text
        for part in conditions
    )
