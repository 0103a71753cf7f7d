"""Finds the known word that a mistyped one stands for."""

from collections.abc import Mapping
from string import ascii_lowercase

_SHORTEST = 4  # letters, for any slip but a swap; shorter words are too close to each other
_LONGEST = 20


def meant_word(word: str, known: Mapping[str, int]) -> str | None:
    """The known word, of the lowest rank, that is one slip away.

    A slip swaps two neighbouring letters, or else adds, drops or changes one. It seldom touches the
    first letter, so "even" is not "seven". Swaps and dropped letters are the likeliest.
    """
    if not (word.isalpha() and 3 <= len(word) <= _LONGEST):
        return None
    cuts = [(word[:i], word[i:]) for i in range(len(word) + 1)]
    kinds = [[start + end[1] + end[0] + end[2:] for start, end in cuts[:-2]]]
    longer = [start + letter + end for start, end in cuts[1:] for letter in ascii_lowercase]
    if len(word) < _SHORTEST:  # "blu", but not "car" for "care" or "cart" alike
        kinds.append(longer if sum(w in known for w in set(longer)) == 1 else [])
    else:
        kinds += longer, [start + end[1:] for start, end in cuts[1:-1]]
        kinds.append([start + c + end[1:] for start, end in cuts[1:-1] for c in ascii_lowercase])
    for candidates in kinds:
        if found := [candidate for candidate in candidates if candidate in known]:
            return min(found, key=known.__getitem__)
    return None
