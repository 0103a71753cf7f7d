"""Finds the known word that a mistyped one stands for."""

from collections.abc import Iterator, Mapping
from string import ascii_lowercase

_SHORTEST, _LONGEST = 3, 20  # letters of a word that is mended


def meant_word(word: str, ranks: Mapping[str, int]) -> str | None:
    """The known word that is one slip away: by the likeliest kind of slip, then the lowest rank."""
    if not (word.isalpha() and _SHORTEST <= len(word) <= _LONGEST):
        return None
    for candidates in _mendings(word):
        if known := [candidate for candidate in candidates if candidate in ranks]:
            return min(known, key=ranks.__getitem__)
    return None


def _mendings(word: str) -> Iterator[list[str]]:
    """The words that undo a swap of two letters, then a dropped, an added and a changed letter.

    Only a swap may touch the first letter, so "even" is not "seven".
    """
    cuts = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    yield [start + end[1] + end[0] + end[2:] for start, end in cuts[:-2]]
    yield [start + letter + end for start, end in cuts[1:] for letter in ascii_lowercase]
    if len(word) > _SHORTEST:  # the shortest words are too close to each other
        yield [start + end[1:] for start, end in cuts[1:-1]]
        yield [start + letter + end[1:] for start, end in cuts[1:-1] for letter in ascii_lowercase]
