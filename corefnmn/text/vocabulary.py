"""The words that a model knows, and how it reads the text between a module's brackets."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from pydantic.dataclasses import dataclass

from corefnmn.io.validation import STRICT
from corefnmn.text.lexicon import Lexicon, checked_words, normalized, reader_of
from nmn_lang.errors import NmnError, Span, nearest, shortened
from nmn_lang.syntax.printers import spelled

_QUOTES = re.compile("[\"'“”«»„]")
_PUNCTUATION = re.compile(r"[.,;:?!…()]|(?<=\w)[-\u2010\u2013\u2014](?=\w)")
_OPERATORS = re.compile(r"[~&|<>]|(?<!\S)(?:!=?|-)(?=\w)")
_LISTED = 400  # characters of a list of words in a hint
_CONNECTIVES = {"not": "~", "no": "~", "non": "~", "without": "~", "and": "&", "or": "|"}


def listed(words: Sequence[str]) -> str:
    return (", " if any(" " in word for word in words) else " ").join(words)


def plain_words(text: str) -> list[str]:
    """Without case, quotes and sentence punctuation."""
    text = _QUOTES.sub("", normalized(text))
    return _PUNCTUATION.sub(" ", text).split()


def refuse_operators(
    module: str, text: str | None, span: Span | None, hint: Callable[[str, str], str] | None = None
) -> None:
    if text and (operator := _OPERATORS.search(text)):
        message = f"'{operator[0]}' cannot stand inside the text of {module}"
        raise NmnError(message, span, hint(module, text) if hint else None)


@dataclass(frozen=True, config=STRICT)
class Vocabulary:
    """A text is read by dropping its fillers, respelling the rest, and looking up the phrase."""

    words: tuple[str, ...]  # the rows of the embedding; every answer is one
    answers: tuple[str, ...]
    counts: tuple[str, ...]  # the answers that mean 0, 1, 2, ...
    phrases: dict[str, dict[str, str]]  # module -> phrase -> word; other modules ignore text
    fillers: tuple[str, ...]
    spellings: dict[str, str]
    suggestions: dict[str, str]  # for words that are refused, but whose sense is plain
    lexicon: Lexicon | None = None  # for questions
    is_open: bool = False  # whether a text is any of the lexicon's words; `words` is then empty

    def __post_init__(self) -> None:
        if self.is_open:
            if self.lexicon is None or not self.answers:
                raise ValueError("an open vocabulary needs a lexicon and answers")
            return
        meant = {word for phrases in self.phrases.values() for word in phrases.values()}
        if missing := {*meant, *self.answers} - set(self.words):
            raise ValueError(f"words lacks {sorted(missing)}")
        if missing := {"yes", "no", *self.counts} - set(self.answers):
            raise ValueError(f"answers lacks {sorted(missing)}")
        if not self.counts:
            raise ValueError("counts is empty")
        for module, senses in (self.lexicon.senses if self.lexicon else {}).items():
            if missing := set(senses.values()) - set(self.takes(module)):
                raise ValueError(f"the lexicon gives {module} {sorted(missing)}, which it lacks")

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words)}

    @cached_property
    def answer_ids(self) -> dict[str, int]:
        return {answer: i for i, answer in enumerate(self.answers)}

    def without_refer(self) -> "Vocabulary":
        """For a plain NMN, where a Find stands in each Refer's place and takes its words."""
        phrases = dict(self.phrases)
        phrases["Find"] = phrases.pop("Refer", {}) | phrases.get("Find", {})
        return replace(self, phrases=phrases, lexicon=self.lexicon and self.lexicon.without_refer())

    def reads(self, module: str) -> bool:
        """Whether the module has any words."""
        return reader_of(module) in self.phrases if self.is_open else bool(self.takes(module))

    def unknown(self, text: str) -> list[str]:
        """A text's words that an open vocabulary lacks. They all have one vector."""
        return self.lexicon.unknown(text) if self.lexicon and self.is_open else []

    def takes(self, module: str) -> list[str]:
        """The words that a module's text may mean; none if the module ignores its text."""
        return list(dict.fromkeys(self.phrases.get(reader_of(module), {}).values()))

    def rule(self, module: str) -> str:
        """What a module's text may be, for people; empty if it is ignored."""
        return "any words" if self.is_open and self.reads(module) else listed(self.takes(module))

    def read(self, module: str, text: str | None, span: Span | None = None) -> str | None:
        """The one word that a text means (if open, its words), or None if it is ignored."""
        refuse_operators(module, text, span, self._with_operators)
        phrases = self.phrases.get(reader_of(module))
        if phrases is None:
            return None
        if text is None:
            example = spelled(module, [*self.takes(module), "dog"][0])
            message = f"{module} lacks its text: a layout can be checked, but not run"
            raise NmnError(message, span, f"put a word in brackets, as in {example}")
        if self.is_open:
            return " ".join(checked_words(text, "text"))
        word = phrases.get(self.phrase(text), None if self._tokens(text) else phrases.get(""))
        if word is None:
            raise self._refusal(module, text, self._tokens(text), span)
        return word

    def phrase(self, text: str) -> str:
        """A text as it is looked up. One of fillers alone keeps them."""
        return " ".join(self._tokens(text) or plain_words(text))

    def _is_phrase(self, module: str, text: str) -> bool:
        return " ".join(self._tokens(text)) in self.phrases.get(module, ())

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
        if unknown in _CONNECTIVES and meant:
            formula = " ".join(_CONNECTIVES.get(token, token) for token in tokens)
            message = f"'{unknown}' cannot stand inside the text of {module}"
            return NmnError(message, span, self._with_operators(module, formula))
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

    def _with_operators(self, module: str, formula: str) -> str:
        """The hint for `Find[~red]` and `Find[red | blue]`: the operators taken outside."""
        if "[" in formula:
            return "is a ] missing?"
        plain = "text is plain words; join modules with ~, & and |, as in ~(Find[4] | Find[5])"
        if module != "Find" or re.search("[<>()]", formula) or len(formula) > 200:
            return plain
        formula = _OPERATORS.sub(lambda m: m[0] if m[0] in "&|" else "~", formula)
        meant = ""
        for piece in filter(None, map(str.strip, re.split(r"([~&|])", formula))):
            if piece in "&|":
                meant += "" if meant.endswith(f"{piece} ") else f" {piece} "
            elif piece == "~" or self._is_phrase(module, piece):
                meant += " & " if meant.endswith("]") else ""
                meant += piece if piece == "~" else spelled(module, piece)
            else:
                return plain
        return f"did you mean {meant}?" if meant.endswith("]") and meant[0] != " " else plain
