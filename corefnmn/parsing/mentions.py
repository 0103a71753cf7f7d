"""Tracks which words a dialog has been about, to settle whether "the 4" is a Refer or a Find.

It has been about a 4 if the latest round to name 4 had it as its answer, or kept only 4's in its
subject. Rounds answered no or zero are passed over. The rule reads words and not maps, so after a
caption about a 4 that is not there, the Refer finds nothing, and warns of that.

A set of words is an integer, with a bit for each word of the vocabulary.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.compiler.lowering import Step


class Mentions(NamedTuple):
    """The words of one round's Finds."""

    named: int
    certain: int  # those that hold for every cell of its subject
    is_plain: bool = True  # whether an answer of no or zero shows that its subject is empty


EVERY_WORD, NO_MENTIONS = -1, Mentions(0, 0)


def word_set(words: Iterable[str | None], vocabulary: ClosedVocabulary) -> int:
    return sum({1 << vocabulary.word_ids[word] for word in words if word in vocabulary.word_ids})


def mentions_of(steps: Mapping[int, Step], vocabulary: ClosedVocabulary) -> Mentions:
    """From a round's or a caption's lowered steps, by id, in order."""

    def words(some: Iterable[Step]) -> int:
        finds = (step for step in some if step.module == "Find")
        return word_set((vocabulary.read("Find", step.text) for step in finds), vocabulary)

    root = steps[max(steps)]
    is_plain = not root.signature.takes_context
    narrowing = {max(steps)} if is_plain else set()  # a comparison's subject is a union
    for index, step in reversed([*steps.items()]):
        if index in narrowing and step.module in ("And", "Exist", "Count", "Describe"):
            narrowing.update(step.inputs)
    return Mentions(words(steps.values()), words(steps[index] for index in narrowing), is_plain)


def known_after(
    known: int, mentions: Mentions, answer: str | None, vocabulary: ClosedVocabulary
) -> int:
    """The words that a Refer can go by, after a round with these mentions and this answer."""
    if mentions.is_plain and answer in ("no", "zero"):  # a Refer passes over such a round
        return known
    row = vocabulary.word_ids.get(answer or "")
    return known & ~mentions.named | mentions.certain | (0 if row is None else 1 << row)
