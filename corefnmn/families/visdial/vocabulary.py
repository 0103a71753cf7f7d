"""VisDial's vocabulary, in which a text may be any words. This needs no torch."""

import re
from collections.abc import Sequence
from functools import cached_property

from pydantic.dataclasses import dataclass

from corefnmn.io.validation import STRICT
from corefnmn.text.lexicon import checked_words, joined, split, text_module
from corefnmn.text.stored_vocabulary import StoredVocabulary
from corefnmn.text.vocabulary import missing_text, refuse_operators
from nmn_lang.errors import Span

_SPACE_TO_DROP = re.compile(r" (?=[-.,;:?!)])|(?<=[-(]) ")


@dataclass(frozen=True, config=STRICT)
class OpenVocabulary(StoredVocabulary):
    """A vocabulary that takes any words as a text, whose vector is the mean of its words'.

    `phrases` only names the modules that read a text.
    """

    tuned_on: tuple[int, ...] = ()  # the images of the dialogs whose dense labels it has learned

    def __post_init__(self) -> None:
        if not self.is_open:
            raise ValueError("a discriminative or generative decoder needs an open vocabulary")
        if self.lexicon is None or not self.answers:
            raise ValueError("an open vocabulary needs a lexicon and answers")

    def spoken(self, ids: Sequence[int]) -> str:
        """The answer that has these word ids, with the apostrophes that the lexicon leaves out."""
        assert self.lexicon is not None
        words = (self.lexicon.words[i] for i in ids)
        return _SPACE_TO_DROP.sub("", " ".join(self._as_typed.get(word, word) for word in words))

    @cached_property
    def _as_typed(self) -> dict[str, str]:
        """Each word as the commonest answer that has it spells it: "can't" for "cant"."""
        words = (word for answer in reversed(self.answers) for word in split(answer))
        return {joined(word): word.replace(" ", "") for word in words}

    def reads(self, module: str) -> bool:
        return text_module(module) in self.phrases

    def rule(self, module: str) -> str:
        return "any words" if self.reads(module) else ""

    def unknown(self, text: str) -> list[str]:
        return self.lexicon.unknown(text) if self.lexicon else []

    def read(self, module: str, text: str | None, span: Span | None = None) -> str | None:
        refuse_operators(module, text, span, is_phrase=lambda _: False)
        if not self.reads(module):
            return None
        if text is None:
            raise missing_text(module, "dog", span)
        return " ".join(checked_words(text, "text"))
