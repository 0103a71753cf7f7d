"""Marks a model's short answer against the sentence that a person gave in a VisDial dialog.

Only three kinds of round can be marked: a plain yes or no, a count up to ten, and a color.
"""

import re
from collections.abc import Mapping

YES_OR_NO, COUNT, COLOR = "yes or no", "count", "color"

_OPENS_WITH_AUXILIARY = re.compile(r"(any|are|can|could|did|do|does|has|have|is|was|were|would)\b")
_OFFERS_A_CHOICE = re.compile(r"\bor\b")
_NUMBERS = "zero one two three four five six seven eight nine ten"
_COLORS = "black blond blue brown gold gray green orange pink purple red silver tan white yellow"

# Each table gives the short answer that a word stands for.
_POLARITY_OF = dict.fromkeys(("yes", "yeah", "yep", "yup"), "yes") | {"no": "no", "nope": "no"}
_NUMBER_OF = {"none": "zero"} | {
    spelling: word for n, word in enumerate(_NUMBERS.split()) for spelling in (word, str(n))
}
_COLOR_OF = {color: color for color in _COLORS.split()}
_COLOR_OF |= {"beige": "tan", "blonde": "blond", "grey": "gray"}


def short_answer(question: str, truth: str | None) -> tuple[str, frozenset[str]] | None:
    """The round's kind and the short answers that are right, or None if it cannot be marked.

    `truth` is the person's answer. "yep, 2" gives {"yes"} or {"two"}, depending on the question,
    and "black and grey" gives {"black", "gray"}.
    """
    asked, words = " ".join(_words(question)), _words(truth)
    if _OPENS_WITH_AUXILIARY.match(asked) and not _OFFERS_A_CHOICE.search(asked):
        kind, right = YES_OR_NO, frozenset(_meanings(words[:1], _POLARITY_OF))
    elif asked.startswith("how many"):
        kind, right = COUNT, frozenset(_meanings(words, _NUMBER_OF))
    elif asked.startswith(("what color", "what colour")):
        kind, right = COLOR, frozenset(_meanings(words, _COLOR_OF))
    else:
        return None
    is_vague = kind == COUNT and len(right) > 1  # "2 or 3"
    return (kind, right) if right and not is_vague else None


def mark(question: str, truth: str | None, answer: str | None) -> tuple[str, bool] | None:
    """The round's kind and whether `answer` is right, or None if it cannot be marked.

    A yes or no must be the answer's first word, a count its only number, and a color the first
    that it names. No answer is a wrong answer.
    """
    if (expected := short_answer(question, truth)) is None:
        return None
    (kind, right), words = expected, _words(answer)
    if kind == YES_OR_NO:
        given = _meanings(words[:1], _POLARITY_OF)
    elif kind == COUNT:
        given = _meanings(words, _NUMBER_OF)
    else:
        given = _meanings(words, _COLOR_OF)[:1]
    return kind, bool(given) and right.issuperset(given)


def _words(text: str | None) -> list[str]:
    return re.findall(r"[a-z0-9']+", text.lower()) if text else []


def _meanings(words: list[str], table: Mapping[str, str]) -> list[str]:
    return [table[word] for word in words if word in table]
