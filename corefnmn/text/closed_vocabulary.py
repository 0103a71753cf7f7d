"""A vocabulary in which each text means one word of a fixed list."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Self

from pydantic.dataclasses import dataclass

from corefnmn.io.validation import STRICT
from corefnmn.text.lexicon import text_module
from corefnmn.text.stored_vocabulary import StoredVocabulary
from corefnmn.text.vocabulary import (
    is_most,
    listed,
    missing_text,
    operator_hint,
    plain_words,
    read_extreme,
    refuse_operators,
)
from nmn_lang.errors import NmnError, Span, nearest, shortened
from nmn_lang.signatures import EXTREMES, Signature
from nmn_lang.syntax.printers import spelled

_LISTED = 400  # characters of a list of words in a hint
CONNECTIVES = {"not": "~", "no": "~", "non": "~", "without": "~", "and": "&", "or": "|"}


@dataclass(frozen=True, config=STRICT)
class ClosedVocabulary(StoredVocabulary):
    """A text is read by dropping its fillers, respelling the rest, and looking up the phrase.

    Every answer is also one of the `words`, since the pool's keys read the answers.
    """

    def __post_init__(self) -> None:
        if self.is_open:
            raise ValueError("an open vocabulary needs a discriminative or generative decoder")
        meant = {word for phrases in self.phrases.values() for word in phrases.values()}
        if missing := {*meant, *self.answers} - set(self.words):
            raise ValueError(f"words lacks {sorted(missing)}")
        if missing := {"yes", "no", *self.counts} - set(self.answers):
            raise ValueError(f"answers lacks {sorted(missing)}")
        if not self.counts:
            raise ValueError("counts is empty")
        for module, senses in (self.lexicon.senses if self.lexicon else {}).items():
            taken = self.takes(module)  # none for Most, or for one of the generator's shorthands
            if taken and (missing := set(senses.values()) - set(taken)):
                raise ValueError(f"the lexicon gives {module} {sorted(missing)}, which it lacks")

    def with_answers(self, answers: Iterable[str]) -> Self:
        answers = tuple(dict.fromkeys([*self.answers, *answers]))
        return replace(self, answers=answers, words=tuple(dict.fromkeys([*self.words, *answers])))

    def takes(self, module: str) -> list[str]:
        return list(EXTREMES) if is_most(module) else StoredVocabulary.takes(self, module)

    def reads(self, module: str) -> bool:
        return bool(self.takes(module))

    def rule(self, module: str) -> str:
        return listed(self.takes(module))

    def read(self, module: str, text: str | None, span: Span | None = None) -> str | None:
        refuse_operators(module, text, span, self._is_find_phrase)
        if is_most(module):
            return read_extreme(text, span)
        phrases = self.phrases.get(text_module(module))
        if phrases is None:
            return None
        if text is None:
            raise missing_text(module, [*self.takes(module), "dog"][0], span)
        word = phrases.get(self.phrase(text), None if self._tokens(text) else phrases.get(""))
        if word is None:
            raise self._refusal(module, text, self._tokens(text), span)
        return word

    def word_id(self, signature: Signature, text: str | None) -> int:
        """A text's row of the embedding. One without a word gets the row after the last."""
        row = self._rows_read.get((signature, text))
        if row is None:
            word = text and self.read(signature.name, text)
            row = self._rows_read[signature, text] = self.word_ids.get(word or "", len(self.words))
        return row

    @cached_property
    def _rows_read(self) -> dict[tuple[Signature, str | None], int]:
        """Every batch of a data set has much the same texts."""
        return {}

    def phrase(self, text: str) -> str:
        """A text as it is looked up. A text of fillers alone keeps them."""
        return " ".join(self._tokens(text) or plain_words(text))

    def _is_find_phrase(self, text: str) -> bool:
        return " ".join(self._tokens(text)) in self.phrases.get("Find", ())

    def _tokens(self, text: str) -> list[str]:
        tokens = (self.spellings.get(word, word) for word in plain_words(text))
        return [token for token in tokens if token not in self.fillers]

    def _refusal(self, module: str, text: str, tokens: list[str], span: Span | None) -> NmnError:
        mine = self.takes(module)
        takes = f"{module} takes {shortened(listed(mine), _LISTED)}"
        written = spelled(module, shortened(text))
        known = {t for phrases in self.phrases.values() for p in phrases for t in p.split()}
        meant = [token for token in tokens if token in mine]
        unknown = next((token for token in tokens if token not in known), None)
        if unknown in CONNECTIVES and meant:
            formula = " ".join(CONNECTIVES.get(token, token) for token in tokens)
            message = f"'{unknown}' cannot stand inside the text of {module}"
            return NmnError(message, span, operator_hint(module, formula, self._is_find_phrase))
        if unknown is not None:
            suggested = [word for word in [self.suggestions.get(unknown)] if word in mine]
            close = suggested or nearest(unknown, mine, 3)
            start = f"did you mean {' or '.join(map(str, close))}? " if close else ""
            return NmnError(
                f"this model does not know the word '{shortened(unknown)}'",
                span,
                f"{start}{takes}. Photographs and any English need --model photo",
            )
        if len(meant) > 1:
            parts = [spelled(module, word) for word in meant[:5]]
            hint = f"give it one of them, as in {parts[0]}"
            if module == "Find":
                hint = f"write {' & '.join(parts)} for both, or {' | '.join(parts)} for either"
            return NmnError(f"{written} names more than one thing", span, hint)
        owners = [
            m for m, phrases in self.phrases.items() if tokens and " ".join(tokens) in phrases
        ]
        hint = takes + (f"; '{shortened(text)}' is for {owners[0]}" if owners else "")
        return NmnError(f"this model cannot read {written}", span, hint)
