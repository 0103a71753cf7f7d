"""How the photo model reads the text between a module's brackets. This needs no torch."""

import re
from collections.abc import Sequence

from corefnmn.families.photo import attributes, nouns, relations
from corefnmn.text.answers import NUMBER_WORDS
from corefnmn.text.lexicon import checked_words, split, text_module
from corefnmn.text.vocabulary import (
    Vocabulary,
    abridged,
    is_most,
    listed,
    missing_text,
    operator_hint,
    plain_words,
    read_extreme,
    refuse_operators,
)
from nmn_lang.errors import NmnError, Span, shortened
from nmn_lang.signatures import EXTREMES
from nmn_lang.syntax.printers import spelled

MAX_REGIONS = 64
COUNTS = NUMBER_WORDS[: MAX_REGIONS + 1]
WIDTH = len(nouns.NOUNS) + 1  # of a context: the most answers that a round may have
_LOGIC = "not", "non", "without", "or"
_RULES = {
    "Find": "any noun phrase",
    "Filter": "any adjective, noun or clause",
    "Refer": "it, them, he, she, or any noun phrase",
    "Relocate": f"any relation, such as {', '.join(relations.RELATIONS)}, behind or holding",
    "Describe": f"any question, or an attribute such as {', '.join(attributes.ATTRIBUTES)}; "
    "choices, as in [sitting, standing]; or one value, as in [red], for a yes or no",
}


def is_number(word: str) -> bool:
    return word.isdecimal() or word in COUNTS


def _has_words(text: str) -> bool:
    return bool(plain_words(text))


def _is_listed(text: str) -> bool:
    return nouns.is_listed(nouns.phrase(text))


class PhotoVocabulary(Vocabulary):
    """Any words. Each Describe has its own answers."""

    counts = COUNTS
    lexicon = None

    def __init__(self, more_answers: Sequence[str] = (), *, taught: Sequence[str] = ()) -> None:
        """`more_answers` are a plug-in's, and `taught` those that fine-tuning gave Describe."""
        self.answers = tuple(dict.fromkeys(("yes", "no", *COUNTS, *more_answers)))
        self._taught = taught

    def answer_rule(self) -> str:
        rule = (
            f"yes or no; a count from {COUNTS[0]} to {COUNTS[-1]}; from Describe, any word or two"
        )
        return (
            f"{rule}, and these, which it was taught: {abridged(self._taught)}"
            if self._taught
            else rule
        )

    def reads(self, module: str) -> bool:
        return True

    def takes(self, module: str) -> list[str]:
        """The words to offer in tab completion. Most modules take far more."""
        if is_most(module):
            return list(EXTREMES)
        return [
            *{
                "Find": sorted({*nouns.NOUNS, *nouns.SORTS}),
                "Refer": ("it", "them", "he", "she"),
                "Relocate": relations.RELATIONS,
                "Describe": attributes.ATTRIBUTES,
            }.get(text_module(module), ())
        ]

    def rule(self, module: str) -> str:
        return _RULES.get(module) or _RULES.get(text_module(module)) or listed(self.takes(module))

    def read(self, module: str, text: str | None, span: Span | None = None) -> str | None:
        refuse_operators(module, text, span, _has_words)
        if is_most(module):
            return read_extreme(text, span)
        if module in ("Exist", "Count") or (text is None and not self.takes(module)):
            return None
        if text is None:
            example = "dog" if text_module(module) == "Find" else self.takes(module)[0]
            raise missing_text(module, example, span)
        try:
            checked_words(text, "text")
        except NmnError as error:
            raise NmnError(error.diagnostics[0].message, span) from None
        if module == "Relocate":
            return relations.relation(text) or " ".join(split(text))
        if text_module(module) != "Describe":
            self._refuse_misreadings(module, text, span)
            return nouns.phrase(text)
        asked = attributes.question(text)
        if asked and len(asked.candidates) > attributes.MAX_CHOICES and asked.is_choice:
            raise NmnError(f"{module} takes at most {attributes.MAX_CHOICES} choices", span)
        return " ".join(split(text))

    def barred_words(self, module: str) -> Sequence[str] | None:
        if is_most(module):
            return None
        if module == "Relocate" or text_module(module) == "Describe":
            return ()
        return (*_LOGIC, "no", "and", *(word for word in COUNTS if "-" not in word))

    def _refuse_misreadings(self, module: str, text: str, span: Span | None) -> None:
        """Refuse "not", "or" and numbers in a text: the detector would see only its nouns."""
        words, joined = plain_words(text), " ".join(plain_words(text.replace(",", " and ")))
        rest, (left, _, right) = " ".join(words[1:]), joined.partition(" and ")
        if is_number(words[0] if words else "") and nouns.is_plural(rest):
            hint = f"write Count({spelled('Find', rest)})"
            raise NmnError(f"{module} cannot count", span, hint)
        if _is_listed(left) and _is_listed(right):
            hint = f"write {spelled('Find', left)} | {spelled('Find', right)} for either"
            raise NmnError(
                f"{spelled(module, shortened(text))} names more than one thing", span, hint
            )
        refused = {*_LOGIC}
        if words[:1] == ["no"] and _is_listed(rest):
            refused.add("no")
        if word := next((word for word in words if word in refused), None):
            formula = re.sub(r"\b(not|non|no)\b", "~", re.sub(r"\bor\b", "|", " ".join(words)))
            hint = operator_hint(module, formula, _has_words)
            if word == "without":
                hint = "write it as in Find[man] & ~Relocate[with](Find[hat])"
            raise NmnError(f"'{word}' cannot stand inside the text of {module}", span, hint)
