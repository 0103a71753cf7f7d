"""English to programs, by the learned generator. Every English question gets one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corefnmn.families.photo import follow_ups, nouns, programs
from corefnmn.families.photo.generator import END, MODULES
from corefnmn.families.photo.reader import Reader
from corefnmn.families.photo.text_networks import UNSETTLED
from corefnmn.nn.modes import evaluating
from corefnmn.parsing.interface import QuestionParser, Utterance, WrittenTurn
from corefnmn.parsing.labelling import words as english
from corefnmn.text.lexicon import MAX_WORDS, split
from nmn_lang import Node, Program
from nmn_lang.compiler.lowering import lower
from nmn_lang.errors import NmnError, shortened

Words = tuple[str, ...]
_SPEAKER = re.compile(r"\s*\w+\s*:\s*(?=\S*[^\W\d])")  # as in "Q: is there a spoon?"
_MODULE = re.compile(r"\w\[")
_OPENS_QUESTION = english.AUXILIARIES | english.ASKING | {"any", "and"}
_SMALL_TALK = re.compile(  # any run of these, each followed by a space
    r"(?:(?:(?:hi|hello|hey)(?: there)?|good (?:morning|afternoon|evening|night|job)|well done"
    r"|bye|goodbye|see you|(?:thanks|thank you|thank u|thx)(?: a lot| (?:so|very) much)?|cheers"
    r"|ok|okay|alright|all right|got it|i see|yes|yeah|yep|no|nope|cool|great|nice|perfect"
    r"|awesome|wow|oh|ah|hmm|lol|haha|sorry|never mind|that's (?:all|it)) )+"
)
_NO_PICTURE_CAN_TELL = 0.6  # the prior's probability, over which there is a warning


class History(NamedTuple):
    """What the parser keeps of a dialog. It needs no answers, so a dialog is parsed once."""

    known: frozenset[str] | None = None  # the phrases that were looked for; None for an empty pool
    previous: Words = ()  # the last question, completed


class _Generated(NamedTuple):
    calls: programs.Tokens
    attention: NDArray[np.float32]  # [calls, words]
    probability: float


class PhotoParser(QuestionParser[History, Utterance]):
    """Only a program, another language, or small talk such as "thanks" is declined."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._generated = reader, dict[Words, _Generated]()
        self._english = frozenset(reader.words.english)

    def empty_history(self) -> History:
        return History()

    def parse(self, questions: Sequence[str], histories: Sequence[History]) -> list[Utterance]:
        with evaluating(self._reader):
            asked = list(map(self._words_to_read, questions, histories))
            if new := [words for words in asked if words and words not in self._generated]:
                self._reader.vectors(list(map(" ".join, new)))  # as a batch, for the prior
                self._generated.update(zip(new, self._generate(new), strict=True))
            return list(map(self._utterance, questions, asked, histories))

    def readings(self, question: str, history: History, width: int) -> list[Utterance]:
        """Only layouts that need no mending, since the generator gave no other a probability."""
        (parsed,) = self.parse([question], [history])
        if parsed.program is None:
            return []
        with evaluating(self._reader):
            beam = list(self._generate([parsed.words], width))
        found = (self._as_utterance(question, parsed.words, row, history) for row in beam)
        return [reading for reading in found if reading.probability]

    def parse_caption(self, caption: str) -> Utterance:
        words = split(caption)
        if self._is_foreign(words):
            hint = 'name some things, as in "a dog on a couch", or give a program, as in Find[dog]'
            message = f'cannot read the caption "{shortened(caption)}": it is not in English'
            raise NmnError(message, hint=hint)
        with evaluating(self._reader):
            things = list(filter(programs.can_find, self._reader.things_in(caption)))
        program = programs.caption(things)
        return Utterance(
            text=caption,
            program=program,
            is_caption=True,
            words=words,
            attention=_own_words(program, words),
            warnings=() if things else (f'the caption "{shortened(caption)}" names no thing',),
        )

    def remember(
        self, history: History, turn: Utterance | WrittenTurn, answer: str | None
    ) -> History:
        if isinstance(turn, WrittenTurn):
            steps, asked = tuple(turn.steps.values()), Words()
        else:
            steps, asked = lower(turn.statements).steps, () if turn.is_caption else turn.words
        found = {nouns.phrase(step.text or "") for step in steps if step.module == "Find"}
        has_pool = history.known is not None or any(s.signature.type == "attention" for s in steps)
        known = (history.known or frozenset()) | found if has_pool else None
        return History(known, asked)

    def _words_to_read(self, text: str, history: History) -> Words:
        """The first question of the text, with what a follow-up leaves out."""
        words, previous = split(_questions_in(text)[0]) or split(text), history.previous
        words = tuple(word for word in words if any(map(str.isalnum, word)))  # no emoji
        if previous and (new := follow_ups.fragment(words)):
            things = [*map(split, self._reader.things_in(" ".join(previous)))]
            return (follow_ups.completed(new, previous, things) or words)[:MAX_WORDS]
        return words[:MAX_WORDS]

    def _generate(self, sentences: list[Words], width: int = 1) -> Iterator[_Generated]:
        """Each sentence's `width` likeliest layouts."""
        beam = self._reader.nets.generator.generate(self._reader.encode_words(sentences), width)
        repeated = (words for words in sentences for _ in range(width))
        for words, *row in zip(repeated, *(part.cpu() for part in beam), strict=True):
            tokens, attention, spans, probability = row
            calls = [
                (
                    MODULES[token],
                    " ".join(w for w, is_in in zip(words, span, strict=False) if is_in),
                )
                for token, span in zip(tokens.tolist(), spans.tolist(), strict=True)
                if token != END
            ]
            weights = (attention * spans)[: len(calls), : len(words)].numpy()
            yield _Generated(calls, weights, float(probability))

    def _utterance(self, text: str, words: Words, history: History) -> Utterance:
        quoted = f'"{shortened(text.strip())}"'
        if cause := self._reason_to_decline(text, words):
            return Utterance(
                text=text,
                program=None,
                words=words,
                attention=np.zeros((0, len(words)), np.float32),
                warnings=(f"cannot answer {quoted}: {cause}",),
            )
        utterance = self._as_utterance(text, words, self._generated[words], history)
        assert utterance.program is not None
        doubts = self._doubts(text, words, utterance.program)
        return replace(utterance, warnings=tuple(f"{quoted}: {doubt}" for doubt in doubts))

    def _reason_to_decline(self, text: str, words: Words) -> str | None:
        if _MODULE.search(text):
            return "it looks like a program, which is for nmn run or dialog.run"
        if _SMALL_TALK.fullmatch(" ".join(words) + " "):
            return "it asks nothing about the picture"
        if not words or self._is_foreign(words):
            return "it does not seem to be in English"
        return None

    def _as_utterance(
        self, text: str, words: Words, generated: _Generated, history: History
    ) -> Utterance:
        program = programs.build(generated.calls, words, history.known, self._reader.words.idle)
        is_as_generated = programs.follows(program, generated.calls)
        return Utterance(
            text=text,
            program=program,
            words=words,
            attention=_shares(generated.attention)
            if is_as_generated
            else _own_words(program, words),
            probability=generated.probability if is_as_generated else None,
        )

    def _doubts(self, text: str, words: Words, program: Node) -> list[str]:
        doubts = []
        if len(questions := _questions_in(text)) > 1:
            doubts.append(f"of these {len(questions)} questions only the first was answered")
        if other := [word for word in words if not _is_latin(word)]:
            doubts.append(f"'{shortened(other[0])}' is no English word, and was not understood")
        prior = self._reader.priors([" ".join(words)])[0] if program.module == "Describe" else {}
        if prior.get(UNSETTLED, 0) > _NO_PICTURE_CAN_TELL:
            doubts.append("a picture can hardly settle this, so the answer is a guess")
        return doubts

    def _is_foreign(self, words: Words) -> bool:
        """Whether most words are unknown. One unknown word alone may be a rare noun."""
        unknown = [word for word in words if not self._is_english(word)]
        return 2 * len(unknown) > len(words) and (len(words) > 1 or not _is_latin(words[0]))

    def _is_english(self, word: str) -> bool:
        """The text encoder has the common short words of other languages too."""
        if word.isdecimal() or not self._english.isdisjoint({word, english.singular(word)}):
            return True
        return len(word) > 5 and self._reader.encoder.has_word(word)


def _is_latin(word: str) -> bool:
    return all(letter < "\u0250" or not letter.isalpha() for letter in word)


def _questions_in(text: str) -> list[str]:
    """A text's questions, without a speaker's name. "Is it day? or night?" is one."""
    speaker = _SPEAKER.match(text)
    first, *parts = text[speaker.end() if speaker else 0 :].split("?")
    questions = [first]
    for part in parts:
        if _OPENS_QUESTION.isdisjoint(split(part)[:1]) or len(split(questions[-1])) < 2:
            questions[-1] += f" {part}"
        else:
            questions.append(part)
    return questions


def _own_words(program: Node, words: Words) -> NDArray[np.float32]:
    """An attention in which each module looks evenly at the words of its own text."""
    texts = (split(node.text or "") for node in Program([program]).nodes())
    return _shares(np.array([[word in own for word in words] for own in texts], np.float32))


def _shares(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    shares: NDArray[np.float32] = weights / weights.sum(1, keepdims=True).clip(min=1e-6)
    return shares
