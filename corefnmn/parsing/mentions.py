"""What the dialog so far means for the next question. It is made of words and answers alone.

A set of words is an integer, with a bit for each word of the vocabulary.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from corefnmn.core.results import Step as ReportedStep
from corefnmn.families.classifier.network import Network
from corefnmn.parsing.prompts import Sentence
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.compiler.lowering import Step

Words = TypeVar("Words", int, NDArray[Any])  # one set, or an array of them
EVERY_WORD = -1


class Mentions(NamedTuple):
    """The words of one round's Finds."""

    named: int
    certain: int  # those that hold for every cell of its subject


def word_set(words: Iterable[str | None], vocabulary: Vocabulary) -> int:
    return sum({1 << vocabulary.word_ids[word] for word in words if word in vocabulary.word_ids})


def mentions(steps: Mapping[int, Step | ReportedStep], vocabulary: Vocabulary) -> Mentions:
    """From a round's or a caption's lowered steps, by id, in order."""

    def words(some: Sequence[Step | ReportedStep]) -> int:
        finds = (step for step in some if step.module == "Find")
        return word_set((vocabulary.read("Find", step.text) for step in finds), vocabulary)

    narrowing = {max(steps)}
    for index, step in reversed([*steps.items()]):
        if index in narrowing and step.module in ("And", "Exist", "Count", "Describe"):
            narrowing.update(step.inputs)
    return Mentions(words([*steps.values()]), words([steps[index] for index in narrowing]))


def heard(answer: str | None, vocabulary: Vocabulary) -> tuple[int, int]:
    """Which of a round's mentions count after this answer, and the word that it adds."""
    if answer in ("no", "zero"):  # a Refer passes over a round that was about nothing
        return 0, 0
    return EVERY_WORD, word_set([answer], vocabulary)


def known_after(known: Words, named: Words, certain: Words, counted: Words, said: Words) -> Words:
    after: Words = known & ~(named & counted) | certain & counted | said
    return after


@dataclass(frozen=True)
class History:
    has_pool: bool = False
    sentences: tuple[Sentence, ...] = ()  # for the generator's memory
    known: int = 0  # a Refer by one of these words gives such digits

    def after(
        self, network: Network, words: Sentence | None, found: Mentions, answer: str | None
    ) -> "History":
        """A hand-written round has no `words`, and those of its Finds stand in."""
        generator, vocabulary = network.generator, network.vocabulary
        assert generator is not None
        if words is None:
            named = (word for i, word in enumerate(vocabulary.words) if found.named >> i & 1)
            words = generator.lexicon.ids(" ".join(sorted(named)))
        known = known_after(self.known, *found, *heard(answer, vocabulary))
        return History(True, generator.remembered(self.sentences, words, answer), known)
