"""Completes a question that leaves words out: after "how many buses are there?", "and cars?"."""

from collections.abc import Sequence

from corefnmn.families.photo import nouns
from corefnmn.parsing.labelling import words as english

Words = tuple[str, ...]
_OPENINGS = ("and", "what", "about"), ("and", "how", "about"), ("what", "about"), ("how", "about")
_LONGEST = 5  # words of a fragment
_OF_A_QUESTION = english.AUXILIARIES | english.ASKING | english.set_of("has have any there")
_BEFORE_A_NOUN = english.DETERMINERS | english.POSSESSIVES


def fragment(words: Words) -> Words:
    """The new words of such a follow-up, or none if the question stands alone."""
    opening = next((o for o in (*_OPENINGS, ("and",)) if words[: len(o)] == o), None)
    rest = () if opening is None else words[len(opening) :]
    rest = rest[1:] if rest[:1] == ("any",) else rest
    return rest if len(rest) <= _LONGEST and _OF_A_QUESTION.isdisjoint(rest) else ()


def completed(new: Words, previous: Words, things: Sequence[Words]) -> Words | None:
    """The previous question, about the fragment's thing. `things` are those that it names."""
    spans = [
        (start, start + len(thing))
        for thing in things
        for start in range(len(previous))
        if previous[start : start + len(thing)] == thing
    ]
    spans += [(i, i + 1) for i, word in enumerate(previous) if nouns.pronoun(word)]
    if not spans:
        return None
    start, end = spans[0]
    if new[-1] in ("one", "ones"):
        new = (*new[:-1], previous[end - 1])
    elif len(new) == 1 and new[0] in english.COLOURS - {"orange"}:
        new = (*new, previous[end - 1])
    if start and new[0] in _BEFORE_A_NOUN and previous[start - 1] in _BEFORE_A_NOUN:
        start -= 1
    elif previous[start - 1] == "many" and new[0] in english.DEFINITE:
        new = new[1:]
    return *previous[:start], *new, *previous[end:]
