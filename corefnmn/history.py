"""What the dialog so far means for the next question. It is made of words and answers alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from corefnmn.generator import Generator, Sentence
from corefnmn.results import Step as ReportedStep
from corefnmn.vocabulary import Vocabulary
from nmn_lang.lowering import Step


class Mentions(NamedTuple):
    """The words of one round's Finds."""

    named: frozenset[str]
    certain: frozenset[str]  # those that hold for every cell of its subject


def mentions(steps: Mapping[int, Step | ReportedStep], vocabulary: Vocabulary) -> Mentions:
    """From a round's or a caption's lowered steps, by id, in order."""

    def words(some: Sequence[Step | ReportedStep]) -> frozenset[str]:
        return frozenset(vocabulary.read("Find", s.text) or "" for s in some if s.module == "Find")

    narrowing = {max(steps)}
    for index, step in reversed([*steps.items()]):
        if index in narrowing and step.module in ("And", "Exist", "Count", "Describe"):
            narrowing.update(step.inputs)
    return Mentions(words([*steps.values()]), words([steps[index] for index in narrowing]))


@dataclass(frozen=True)
class History:
    has_pool: bool = False
    sentences: tuple[Sentence, ...] = ()  # for the generator's memory
    known: frozenset[str] = frozenset()  # a Refer by one of these words gives such digits

    def after(
        self, generator: Generator, words: Sentence | None, found: Mentions, answer: str | None
    ) -> "History":
        """A hand-written round has no `words`, and those of its Finds stand in."""
        if words is None:
            words = generator.lexicon.ids(" ".join(sorted(found.named)))
        known = self.known
        if answer not in ("no", "zero"):  # a Refer passes over a round that was about nothing
            known = (known - found.named) | found.certain | {answer or ""}
        return History(True, generator.remembered(self.sentences, words, answer), known)
