"""The contents of a model folder's vocabulary.json, whose keys are `StoredVocabulary`'s fields.

Those under `lexicon` are `Lexicon`'s. A VisDial model adds `tuned_on`.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Self

from pydantic.dataclasses import dataclass

from corefnmn.io.validation import STRICT
from corefnmn.text.answers import AnswerSpellings
from corefnmn.text.lexicon import Lexicon, text_module
from corefnmn.text.vocabulary import Vocabulary


@dataclass(frozen=True, config=STRICT)
class StoredVocabulary(Vocabulary):
    """A vocabulary that training makes from its data. A subclass says how a text is read."""

    words: tuple[str, ...]  # the rows of the modules' embedding
    answers: tuple[str, ...]
    counts: tuple[str, ...]  # the answers that mean 0, 1, 2, ...
    phrases: dict[str, dict[str, str]]  # module -> phrase -> word; other modules ignore text
    fillers: tuple[str, ...]  # words of a text that add nothing to its meaning
    spellings: dict[str, str]  # a word of a text -> the word that it is read as
    suggestions: dict[str, str]  # for words that are refused, but whose sense is plain
    lexicon: Lexicon | None = None  # the generator's, if there is one
    is_open: bool = False  # whether a text is any of the lexicon's words; `words` is then empty

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words)}

    @cached_property
    def answer_ids(self) -> dict[str, int]:
        return {answer: i for i, answer in enumerate(self.answers)}

    @cached_property
    def answer_spellings(self) -> AnswerSpellings:
        return AnswerSpellings(self.answers)

    def takes(self, module: str) -> list[str]:
        return list(dict.fromkeys(self.phrases.get(text_module(module), {}).values()))

    def with_answers(self, answers: Iterable[str]) -> Self:
        """With those of these answers that are new, after the old ones."""
        return replace(self, answers=tuple(dict.fromkeys([*self.answers, *answers])))

    def without_refer(self) -> Self:
        """For a plain NMN, where a Find stands in each Refer's place and takes its words."""
        phrases = dict(self.phrases)
        phrases["Find"] = phrases.pop("Refer", {}) | phrases.get("Find", {})
        return replace(self, phrases=phrases, lexicon=self.lexicon and self.lexicon.without_refer())
