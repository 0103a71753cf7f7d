"""When two spellings are one answer: `Red.` and `red`, `one` and `1`, `True` and `yes`."""

import re
from collections.abc import Iterable
from functools import lru_cache

from corefnmn.text.lexicon import normalized

_SMALL = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    "nineteen",
)
_TENS = "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"
NUMBER_WORDS = (*_SMALL, *(t if u == "zero" else f"{t}-{u}" for t in _TENS for u in _SMALL[:10]))
_KEYS = {word.replace("-", " "): str(number) for number, word in enumerate(NUMBER_WORDS)}
_KEYS |= {"hundred": "100", "one hundred": "100", "true": "yes", "false": "no"}
_SENTENCE_END = " .,;!?。"
_QUOTES = "\"'“”„«»"
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")


@lru_cache(maxsize=65_536)
def plain_answer(text: str) -> str:
    """In lower case and one Unicode form, without quotes around it or punctuation after it.

    Signs within it stay, as in `t-shirt` and `2.5`, and so does an answer that is only a sign.
    """
    whole = " ".join(normalized(text).split())
    plain = whole.rstrip(_SENTENCE_END)
    if plain and plain[0] in _QUOTES and plain[-1] in _QUOTES:
        plain = plain.lstrip(_QUOTES + " ").rstrip(_QUOTES + _SENTENCE_END)
    return plain or whole


@lru_cache(maxsize=65_536)
def answer_key(text: str) -> str:
    """What all spellings of an answer share: it is plain, and a number is a numeral."""
    plain = plain_answer(text)
    if whole := _WHOLE_FLOAT.fullmatch(plain):
        return whole[1]
    return _KEYS.get(plain.replace("-", " "), plain)


def same_answer(first: str, second: str) -> bool:
    return answer_key(first) == answer_key(second)


class AnswerSpellings:
    """Finds an answer among those of a model or a plug-in, however either side spells it."""

    def __init__(self, answers: Iterable[str]) -> None:
        self._answers = dict.fromkeys(answers)
        self._by_key: dict[str, str] = {}
        for answer in sorted(self._answers, key=_oddness):
            self._by_key.setdefault(answer_key(answer), answer)

    def preferred(self, answer: str) -> str:
        """The same one for all its spellings, a numeral before a word; itself, if it is unknown."""
        return self._by_key.get(answer_key(answer), answer)

    def nearest(self, answer: str) -> str:
        """Itself if it is one of them, and otherwise as `preferred`."""
        return answer if answer in self._answers else self.preferred(answer)


def _oddness(answer: str) -> tuple[bool, bool]:
    return answer != answer_key(answer), answer != plain_answer(answer)
