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
    """The previous question, about the fragment's thing. `things` are those that it names.

    The fragment replaces the first thing of its own kind, or else the first thing.
    """
    bare = tuple(word.removesuffix("'s").strip() for word in previous)
    spans = [
        (start, start + len(thing))
        for thing in things
        for start in range(len(previous))
        if thing in (previous[start : start + len(thing)], bare[start : start + len(thing)])
    ]
    spans += [(i, i + 1) for i, word in enumerate(previous) if nouns.pronoun(word)]
    if not spans:
        return None
    alike = (span for span in spans if _is_like(new, bare[slice(*span)]))
    unowned = (span for span in spans if bare[slice(*span)] == previous[slice(*span)])
    start, end = next(alike, None) or next(unowned, spans[0])
    is_owner = bare[end - 1] != previous[end - 1] or (
        previous[end - 1] in english.POSSESSIVES and end in (first for first, _ in spans)
    )
    if new[-1] in ("one", "ones"):
        new = (*new[:-1], bare[end - 1])
    elif len(new) == 1 and new[0] in english.COLOURS - {"orange"}:
        new = (*new, bare[end - 1])
    if start and new[0] in _BEFORE_A_NOUN and previous[start - 1] in _BEFORE_A_NOUN:
        start -= 1
    elif previous[start - 1] == "many" and new[0] in english.DEFINITE:
        new = new[1:]
    if is_owner and not new[-1].endswith("'s"):
        new = (*new[:-1], f"{new[-1]}'s")
    return *previous[:start], *new, *previous[end:]


def _is_like(new: Words, old: Words) -> bool:
    """Whether a fragment names a thing of the same kind, as "trucks" does after "bus"."""
    noun = nouns.head(" ".join(new).removesuffix("'s"))
    if not (pronoun := nouns.pronoun(" ".join(old))):
        return not nouns.kinds(noun).isdisjoint(nouns.kinds(nouns.head(" ".join(old))))
    if pronoun in ("he", "she"):
        return new[0] == "the" and nouns.is_a(noun, "person")
    return new[0] == "the" and nouns.is_listed(noun) and old[0] not in english.POSSESSIVES
