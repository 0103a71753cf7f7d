"""What a question's wording asks for, and how an answer is worded. This needs no torch."""

import re
from collections.abc import Mapping

from corefnmn.families.photo import nouns, phrases
from corefnmn.families.photo.vocabulary import COUNTS
from corefnmn.parsing.labelling import words as english
from corefnmn.text.answers import answer_key
from corefnmn.text.lexicon import split

_OPENS_YES_OR_NO = english.AUXILIARIES | english.set_of("has have had any anything anyone")
_POLITE = re.compile(r"^(?:can|could|would|do) (?:you|u) (?:\w+ ){1,2}(?=wh(?!ether)|how\b)")
_KIND = re.compile(
    r"\b(?:what|which) (?:is the |are the )?(?:name of the )?"
    r"(?:(?:kinds?|types?|sorts?|pieces?|items?|articles?) of )*(\w+)( \w+)?"
)
_INDEFINITE = (
    r"an?|any|some|other|another|many|what|which|have|has|there|see|\w+ing|(?:kind|type) of"
)
_SPELLINGS = {"grey": "gray", "blonde": "blond"}
_NUMERALS = {str(number): word for number, word in enumerate(COUNTS)}


def asks_yes_or_no(question: str) -> bool:
    """Not so "can you tell what it is?", which is a request."""
    words = split(question)
    is_request = _POLITE.match(" ".join(words)) or "describe" in words
    return phrases.opener(question) in _OPENS_YES_OR_NO and not is_request


def without_request(question: str) -> str:
    """From "can you tell what it is?" to "what it is?", to which no "yes" is an answer."""
    return _POLITE.sub("", question)


def asking_word(question: str) -> str:
    """What, who, where and so on. Colors and counts are told apart, since they have few answers."""
    found = re.search(
        r"\b(color|how many|who|where|why|how)\b", question.replace("colour", "color")
    )
    return found[1] if found else "what"


def kind_asked(question: str) -> str | None:
    """The listed kind whose sorts answer it: "what kind of animal is that?" asks for an animal."""
    found = _KIND.search(question)
    names = (
        [nouns.phrase("".join(filter(None, found.groups()[:n]))) for n in (2, 1)] if found else []
    )
    return next((name for name in names if name in nouns.SORTS), None)


def takes_for_granted(question: str, noun: str) -> bool:
    """The question "how big is the dog?" supposes a dog, and "does he have a dog?" does not."""
    said = " ".join(split(question))
    if said.startswith(("is there", "are there")) or not english.SOMEBODY.isdisjoint(said.split()):
        return False
    return not re.search(rf"\b(?:{_INDEFINITE}) {re.escape(noun)}\b", said)


def counts_as_words(answer: str) -> str:
    return _NUMERALS.get(answer, answer)


def as_said(answer: str) -> str:
    """A data set's answer as the model would give it: plain, and a count as a word."""
    return counts_as_words(answer_key(answer))


def short_answers(said: Mapping[str, float]) -> tuple[dict[str, float], dict[str, float]]:
    """The VQA network's answers in our spelling, with counts as words.

    The parts of "black and white" become answers too. The second result has what each gets so.
    """
    answers, in_part = dict[str, float](), dict[str, float]()
    for text, chance in said.items():
        words = " ".join(_SPELLINGS.get(word, word) for word in text.split()) or "nothing"
        words = counts_as_words(words)
        answers[words] = answers.get(words, 0) + chance
        for part in words.split(" and ") if " and " in words else ():
            in_part[part] = in_part.get(part, 0) + chance
    return dict.fromkeys(in_part, 0.0) | answers, in_part
