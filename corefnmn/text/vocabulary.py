"""The interface by which a model reads the text between a module's brackets, and its helpers."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

from corefnmn.text.lexicon import Lexicon, normalized
from nmn_lang.errors import NmnError, Span, shortened
from nmn_lang.signatures import BUILT_IN, EXTREMES, lookup
from nmn_lang.syntax.printers import spelled

_MOST_LISTED = 100
_QUOTES = re.compile("[\"'“”«»„]")
_PUNCTUATION = re.compile(r"[.,;:?!…()]|(?<=\w)[-\u2010\u2013\u2014](?=\w)")
_NEAR_EXTREMES = {  # how a word starts that plainly means one
    **{word: word for word in EXTREMES},
    **{"big": "large", "up": "top", "above": "top", "high": "top"},
    **{"down": "bottom", "below": "bottom", "low": "bottom"},
}
_OPERATORS = re.compile(r"[~&|<>]|(?<!\S)(?:!=?|-)(?=\w)")


class Vocabulary(Protocol):
    """The texts that a model's modules can read, and the answers that it gives. Needs no torch."""

    answers: tuple[str, ...]
    counts: tuple[str, ...]  # the answers that mean 0, 1, 2, ...; empty if counts are numerals
    lexicon: Lexicon | None  # the words of questions, if a program generator reads them

    def reads(self, module: str) -> bool:
        """Whether the module has any words."""

    def takes(self, module: str) -> list[str]:
        """The module's words, as far as they can be listed."""

    def rule(self, module: str) -> str:
        """What a module's text may be, said for people; empty if the text is ignored."""

    def read(self, module: str, text: str | None, span: Span | None = None) -> str | None:
        """A text's meaning, or None if the module ignores it. Raises `NmnError` at `span`."""

    def unknown(self, text: str) -> list[str]:
        """The words of a text that `read` accepts, but that the model has no vector for."""
        return []

    def answer_rule(self) -> str:
        """What the model's answers may be, said for people."""
        return abridged(self.answers)

    def barred_words(self, module: str) -> Sequence[str] | None:
        """If a module is sure to read any phrase without certain words, those words; else None.

        With None, a language model is held to the texts of `takes`, if there are any.
        """
        return None


def offered_words(vocabulary: Vocabulary, module: str) -> list[str]:
    """The texts that completion offers for a module: its own, or all words if it takes any."""
    words, lexicon = vocabulary.takes(module), vocabulary.lexicon
    if not words and vocabulary.reads(module) and lexicon:
        return sorted(lexicon.words[1:])
    return words


def listed(words: Sequence[str]) -> str:
    return (", " if any(" " in word for word in words) else " ").join(words)


def abridged(words: Sequence[str]) -> str:
    """As `listed`, with a count in place of the end of a long list."""
    more = len(words) - _MOST_LISTED
    return listed(words[:_MOST_LISTED]) + (f", and {more:,} more" if more > 0 else "")


def plain_words(text: str) -> list[str]:
    """Without case, quotes and sentence punctuation."""
    text = _QUOTES.sub("", normalized(text))
    return _PUNCTUATION.sub(" ", text).split()


def refuse_operators(
    module: str,
    text: str | None,
    span: Span | None,
    is_phrase: Callable[[str], bool] | None = None,
) -> None:
    """Refuse `Find[~red]` and the like. Given `is_phrase`, the hint rewrites it."""
    if text and (operator := _OPERATORS.search(text)):
        message = f"'{operator[0]}' cannot stand inside the text of {module}"
        raise NmnError(message, span, operator_hint(module, text, is_phrase) if is_phrase else None)


def operator_hint(module: str, formula: str, is_phrase: Callable[[str], bool]) -> str:
    """The hint for `Find[~red]` and `Find[red | blue]`: the operators taken outside.

    `is_phrase` says whether the model can read a piece of the formula as a Find's text.
    """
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
        elif piece == "~" or is_phrase(piece):
            meant += " & " if meant.endswith("]") else ""
            meant += piece if piece == "~" else spelled(module, piece)
        else:
            return plain
    return f"did you mean {meant}?" if meant.endswith("]") and meant[0] != " " else plain


def is_most(module: str) -> bool:
    """Whether this is the built-in Most, whose words are the same in every model."""
    return module == "Most" and lookup(module) == BUILT_IN[module]


def read_extreme(text: str | None, span: Span | None) -> str:
    """The word of a Most. Raises `NmnError` at `span`."""
    if text is None:
        raise missing_text("Most", EXTREMES[0], span)
    word = text.casefold()
    if word in EXTREMES:
        return word
    hint = f"Most takes {listed(EXTREMES)}"
    if meant := nearest_extreme(word):
        hint = f"did you mean {meant}? {hint}"
    raise NmnError(f"Most does not know the word '{shortened(text)}'", span, hint)


def nearest_extreme(word: str) -> str | None:
    """The text of Most that a word plainly means, as "biggest" means "large"."""
    return next((text for start, text in _NEAR_EXTREMES.items() if word.startswith(start)), None)


def missing_text(module: str, example: str, span: Span | None) -> NmnError:
    message = f"{module} lacks its text: a layout can be checked, but not run"
    return NmnError(message, span, f"put a word in brackets, as in {spelled(module, example)}")
