"""Detects an `it` that refers to nothing: "is it sunny", "does it look like they are friends"."""

import re
from collections.abc import Container

from corefnmn.parsing.labelling import words
from corefnmn.parsing.labelling.phrases import Phrase, Sentence

_SETTINGS = words.PLACES | words.EVENTS
_OF_THE_PICTURE = re.compile(
    r"\bit (?:'s |is )?(?:in |a )?(?:colou?r(?:ed)?$|colou?r or|close ?up)"
)
_CLAUSE = re.compile(r"P|D*[CJ]*N+[BV]|O")


def is_expletive(sentence: Sentence, phrase: Phrase, mentioned: Container[str]) -> bool:
    """Whether the phrase is an `it` with no referent. `mentioned` has the earlier nouns."""
    return phrase.is_pronoun and _is_expletive_at(sentence, phrase.start, mentioned)


def _is_expletive_at(sentence: Sentence, at: int, mentioned: Container[str]) -> bool:
    said, letters = sentence.words, sentence.letters
    if said[at] not in ("it", "its") or (said[at] == "its" and at > 0):  # "its sunny?"
        return False
    if letters[at - 1 : at] in ("I", "f") and said[at - 1] not in ("if", "like", "whether", "that"):
        return False  # "is anything on it"
    others = [i for i, word in enumerate(said) if word == "it" and i != at]
    start = at if others and others[0] < at else 0
    end = next((i for i in others if i > at), len(said))
    if words.SEEMING.intersection(said[at + 1 : at + 3]):
        rest = next(
            (
                i
                for i in range(at + 2, end)
                if said[i] not in ("like", "as", "if", "though", "that")
            ),
            end,
        )
        if rest == end < len(said):  # "does it look like it has wheels"
            return _is_expletive_at(sentence, end, mentioned)
        if said[rest : rest + 1] == ("there",) or _CLAUSE.match(letters, rest):
            return True
    clause = said[start:end]
    if words.AMBIENT.intersection(clause) - {"inside", "outside"}:
        return True
    if words.PHOTOGRAPHY.intersection(clause) or _OF_THE_PICTURE.search(" ".join(clause)):
        return True
    phrases = [p for p in sentence.phrases if start <= p.start < end and p.start != at]
    if not any(p.is_thing for p in phrases):
        if any(said[p.start - 1] != "in" for p in phrases):  # "is it a color photo"
            return True
        is_bare = not words.ASKING.intersection(clause) and "A" not in letters[start:end]
        return is_bare and bool((words.MILD | {"inside", "outside"} | _SETTINGS) & set(clause))
    first = next(p for p in phrases if p.is_thing)
    return first.head in _SETTINGS and first.head not in mentioned and "have" not in clause
