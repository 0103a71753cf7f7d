"""Reads an answer in words from a round's context, or from the value of a step inside a round."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corefnmn.inference.network import AnswerReader
from nmn_lang.compiler.lowering import Step

Array = NDArray[np.float32]


class Answer(NamedTuple):
    word: str
    confidence: float
    candidates: Sequence[str]
    probabilities: Array  # of the candidates
    number: int | None  # the word as an integer, if the step gives a number


def of_context(
    reader: AnswerReader, step: Step, probabilities: Array, written: Sequence[str] | None = None
) -> Answer:
    """From the decoder's probabilities [A] for a context, and any answers that it wrote for it."""
    candidates, best = (written, 0) if written else reader.choose_answer(step, probabilities)
    word, counts, number = candidates[best], reader.vocabulary.counts, None
    if step.signature.type == "number":  # `paper` may say anything, and VisDial writes numerals
        if word in counts:
            number = counts.index(word)
        elif word.isdecimal() and not counts:
            number = int(word)
    return Answer(word, float(probabilities[best]), candidates, probabilities, number)


def of_value(reader: AnswerReader, step: Step, probabilities: Array | None) -> Answer:
    """From the probabilities of a step's value. A number that is written out has none."""
    signature, vocabulary = step.signature, reader.vocabulary
    if probabilities is None:
        word = _number_word(signature.number or 0, vocabulary.counts)
        return Answer(word, 1.0, [word], np.ones(1, np.float32), signature.number)
    if signature.type == "attribute":
        return of_context(reader, step, probabilities.copy())
    if signature.type == "number" and signature.gives_value:  # it may pass the model's count words
        words = [_number_word(number, vocabulary.counts) for number in range(len(probabilities))]
        best = int(probabilities.argmax())
        return Answer(words[best], float(probabilities[best]), words, probabilities.copy(), best)
    own = ("no", "yes") if signature.type == "truth" else vocabulary.counts[: len(probabilities)]
    spread = np.zeros(len(vocabulary.answers), np.float32)
    spread[[vocabulary.answers.index(word) for word in own]] = probabilities[: len(own)]
    return of_context(reader, step, spread)


def _number_word(number: int, counts: Sequence[str]) -> str:
    return counts[number] if number < len(counts) else str(number)
