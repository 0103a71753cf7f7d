"""Reads the answers of a JSON Lines data set, and checks each against its program."""

import math

from corefnmn.core import plugins
from corefnmn.text.answers import AnswerSpellings, answer_key, plain_answer
from corefnmn.text.digits import count_words
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.tree import Node, type_of

MAX_COUNT = 1024
NUMBERS = {word: number for number, word in enumerate(count_words(MAX_COUNT))}
_COUNT_WORDS = {str(number): word for word, number in NUMBERS.items()}
_TRUTHS = {"yes": "yes", "no": "no", "1": "yes", "0": "no"}  # by key


def as_text(stored: object) -> str:
    """A JSON string, number or truth as a plain answer. pandas writes the count 2 as 2.0."""
    if isinstance(stored, bool):
        return "yes" if stored else "no"
    if isinstance(stored, int) or (isinstance(stored, float) and math.isfinite(stored)):
        return answer_key(str(stored))
    if isinstance(stored, str) and plain_answer(stored):
        return plain_answer(stored)
    raise NmnError("the answer is a word, a number, true or false")


def checked_answer(stored: object, program: Node | None) -> str:
    """The answer as `program` gives it. Raises an error if it cannot give it."""
    answer = as_text(stored)
    if program is None:
        return answer if isinstance(stored, str) else _COUNT_WORDS.get(answer, answer)
    own = plugins.additions().get(program.signature.network)
    if type_of(program) == "number":
        found, allowed = _COUNT_WORDS.get(answer_key(answer)), f"from 0 to {MAX_COUNT}"
    elif type_of(program) == "truth":
        found, allowed = _TRUTHS.get(answer_key(answer)), "yes or no"
    elif own and own.answers:
        nearest = AnswerSpellings(own.answers).nearest(answer)
        found = nearest if nearest in own.answers else None
        allowed = shortened(" or ".join(own.answers))
    else:
        return answer
    if found is None:
        raise NmnError(f"{program.module} answers {allowed}, not '{shortened(answer)}'")
    return found
