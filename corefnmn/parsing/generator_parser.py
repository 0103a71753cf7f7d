"""What the program generator's two question parsers share: decoding, caching and warnings."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corefnmn.core.sentences import Sentence
from corefnmn.core.sketch import FOLLOW_UPS, Sketch
from corefnmn.nn.modes import evaluating
from corefnmn.parsing.follow_ups import has_an_inner_pronoun
from corefnmn.parsing.generator import Decoded, ProgramGenerator
from corefnmn.parsing.interface import QuestionParser, Utterance
from corefnmn.parsing.layouts import layout_of, sketch_of
from corefnmn.parsing.mentions import NO_MENTIONS, Mentions
from corefnmn.parsing.prompts import Prompt, Start
from corefnmn.parsing.turns import Turn
from nmn_lang.errors import NmnError, nearest, shortened
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

_SURE = 0.85  # a program that is less probable gets a warning
_BATCH = 1024  # prompts that are decoded at once
_CACHED = 20_000  # questions
_NAMED = 5  # unknown words of one question


class History(NamedTuple):
    """What the generator's parsers keep of a dialog. It never depends on a map."""

    has_pool: bool = False
    sentences: tuple[Sentence, ...] = ()  # each earlier turn, if the generator has a memory
    known: int = 0  # the set of words that a Refer can go by; see mentions.py
    turns: tuple[Turn, ...] = ()  # the latest programs, for follow-ups; see turns.py
    is_plain: bool = True  # whether the latest of them is


@dataclass(frozen=True, eq=False, kw_only=True)
class Generated(Utterance):
    """An utterance with all that the generator made of it."""

    prompt: Prompt
    weights: NDArray[np.float32] = field(repr=False)  # [the generator's tokens, words] α
    sketch: Sketch | None  # None if the tokens are ill-typed, as they can be without the masks
    layout: Node | None  # the sketch without its texts; None if it has a shorthand
    worded: Node | None = None  # the layout with its texts; None if it is declined
    fault: str | None = None  # why it is
    doubt: str | None = None  # why its program may be wrong
    follows_up: bool = False  # whether its program depends on the programs before it
    meaning: Sketch | None = None  # the sketch with all that it left out, for later follow-ups
    seeks_one: bool = False  # whether it is like "is there a 4?", and not "are there 4's?"
    refers_by: int = 0  # the set of the words, not pronouns, that its Refers take
    mentions: Mentions = NO_MENTIONS
    is_soft: bool = False  # whether its `program` is the layout, to be run on the attention

    @property
    def run_inputs(self) -> Hashable:
        return (self.layout, self.prompt) if self.is_soft else self.program


class GeneratorParser(QuestionParser[History, Generated]):
    """Decodes each distinct question once, so the weights must not change while it is in use.

    A subclass turns each token's attention into its text. `abilities` ends the warning for a
    question that is declined, and `caption_hint` is the hint for such a caption.
    """

    def __init__(
        self,
        generator: ProgramGenerator,
        *,
        masked: bool = True,
        abilities: str | None = None,
        caption_hint: str = "give a program, as in Find[red]",
    ) -> None:
        self.generator, self.lexicon, self._masked = generator, generator.lexicon, masked
        self._abilities, self._caption_hint = abilities, caption_hint
        self._is_typed = any(signature.takes_context for signature in generator.signatures)
        self._cache: dict[tuple[str, bool, tuple[Sentence, ...]], Generated] = {}

    @abstractmethod
    def _with_texts(self, decoded: Generated) -> Generated:
        """With its program, or else with the fault for which it is declined."""

    def _as_reading(self, decoded: Generated, history: History) -> Generated:
        """With its program, if it can have one, however unlikely."""
        return self._with_texts(decoded)

    def empty_history(self) -> History:
        return History()

    def parse(self, questions: Sequence[str], histories: Sequence[History]) -> list[Generated]:
        if len(self._cache) > _CACHED:
            self._cache = {}
        cache = self._cache
        keys = [(q, h.has_pool, h.sentences) for q, h in zip(questions, histories, strict=True)]
        if new := [key for key in dict.fromkeys(keys) if key not in cache]:
            prompts = [self._prompt(*key) for key in new]
            decoded = list(self._decode([text for text, _, _ in new], prompts))
            cache.update(zip(new, self._with_warnings(decoded), strict=True))
        return [cache[key] for key in keys]

    def readings(self, question: str, history: History, width: int) -> list[Generated]:
        prompt = self._prompt(question, history.has_pool, history.sentences)
        with evaluating(self.generator):
            beam = self.generator.beam(self.generator.encode_prompts([prompt]), width)
        rows = self._rows([question] * width, [prompt] * width, beam)
        found = (self._as_reading(row, history) for row in rows if row.probability)
        return [reading for reading in found if reading.program is not None]

    def parse_caption(self, caption: str) -> Generated:
        (parsed,) = self._decode([caption], [Prompt(self.lexicon.ids(caption), Start.CAPTION)])
        unknown = self._unknown_words(caption)
        if parsed.program is None:
            message = f'cannot read the caption "{shortened(caption)}": {parsed.fault}'
            raise NmnError("; ".join([message, *unknown]), hint=self._caption_hint)
        return replace(parsed, warnings=(*unknown, *_doubts(parsed)))

    def _decode(self, texts: list[str], prompts: list[Prompt]) -> Iterator[Generated]:
        for first in range(0, len(prompts), _BATCH):
            batch = slice(first, first + _BATCH)
            with evaluating(self.generator):
                decoded = self.generator.decode(prompts[batch], masked=self._masked)
            yield from map(self._with_texts, self._rows(texts[batch], prompts[batch], decoded))

    def _prompt(self, text: str, has_pool: bool, sentences: tuple[Sentence, ...]) -> Prompt:
        start = Start.LATER_ROUND if has_pool else Start.FIRST_ROUND
        return Prompt(self.lexicon.ids(text), start, sentences)

    def _rows(
        self, texts: list[str], prompts: list[Prompt], decoded: Decoded
    ) -> Iterator[Generated]:
        tokens, probability = decoded.tokens.tolist(), decoded.probability.tolist()
        attention = decoded.attention.float().cpu().numpy()
        return map(self._generated, texts, prompts, tokens, attention, probability)

    def _generated(
        self,
        text: str,
        prompt: Prompt,
        tokens: list[int],
        attention: NDArray[np.float32],
        probability: float,
    ) -> Generated:
        """One prompt's output, still without texts."""
        generator = self.generator
        modules = [generator.signatures[token] for token in tokens if token != generator.end]
        has_ended = tokens[-1] == generator.end
        sketch = sketch_of(modules, prompt.start, typed=self._is_typed) if has_ended else None
        words, shown = self.lexicon.split(text), self.lexicon.shown(text)
        weights = np.zeros((len(modules), max(1, len(words))), np.float32)  # 0 on skipped words
        weights[:, shown] = attention[: len(modules), : len(shown)]
        return Generated(
            text=text,
            program=None,
            is_caption=prompt.start is Start.CAPTION,
            words=words,
            attention=weights,
            weights=weights,
            sketch=sketch,
            probability=probability,
            prompt=prompt,
            layout=layout_of(modules) if sketch else None,
        )

    def _with_warnings(self, questions: list[Generated]) -> Iterator[Generated]:
        # A first question that is declined is tried as a later one, to tell whether it refers back.
        first = [q for q in questions if q.program is None and q.prompt.start is Start.FIRST_ROUND]
        later = self.parse([q.text for q in first], [History(has_pool=True)] * len(first))
        as_later = dict(zip(first, later, strict=True))
        for question in questions:
            again = as_later.get(question)
            if again is not None and _binds_its_own_pronoun(again):
                yield replace(again, follows_up=False)
                continue
            warnings = [] if "[" in question.text else self._unknown_words(question.text)
            if question.program is None and not question.follows_up:
                refers = again is not None and _refers(again) and not _doubts(again)
                cause = self._cause(question, refers_too_early=refers)
                warnings.append(f"cannot read {_quoted(question.text)}: {cause}")
            else:
                warnings += _doubts(question)
            yield replace(question, warnings=tuple(warnings)) if warnings else question

    def _declined(self, question: Generated, fault: str) -> Generated:
        """A question that could be read, but not in its dialog."""
        refusal = f"cannot read {_quoted(question.text)}: {fault}"
        warnings = (*self._unknown_words(question.text), refusal)
        return replace(question, program=None, worded=None, fault=fault, warnings=warnings)

    def _cause(self, question: Generated, refers_too_early: bool) -> str:
        if "[" in question.text:
            return "it looks like a program, which is for nmn run or dialog.run"
        if refers_too_early:
            return "it refers back, but no round has come before it"
        return "; ".join(filter(None, [question.fault, self._abilities]))

    def _unknown_words(self, text: str) -> list[str]:
        """A warning for each word that is not known, or that is read as another."""
        lexicon, warnings = self.lexicon, []
        for word in dict.fromkeys(lexicon.split(text)):
            if meant := lexicon.mended(word):
                warnings.append(f"'{word}' is read as '{meant}'")
        for word in dict.fromkeys(lexicon.unknown(text)):
            # A slip of the finger seldom changes the first letter: "even" is not "seven".
            known = (*lexicon.words[1:], *lexicon.spellings)
            alike = [w for w in known if w[0] == word[0] and abs(len(w) - len(word)) < 2 < len(w)]
            close = nearest(word, alike, cutoff=0.8)
            guess = f" (did you mean {close[0]}?)" if close else ""
            warnings.append(f"this model does not know the word '{shortened(word)}'{guess}")
        return warnings[:_NAMED]


def misread(text: str, reason: str) -> str:
    """The warning for a question or a caption that is answered, but in doubt."""
    return f"{_quoted(text)} may be misread ({reason}): see its program"


def _doubts(parsed: Generated) -> list[str]:
    if (sure := parsed.probability or 0) < _SURE:
        return [misread(parsed.text, f"{sure:.0%} sure")]
    return [misread(parsed.text, parsed.doubt)] if parsed.doubt else []


def _quoted(text: str) -> str:
    return f'"{shortened(text.strip())}"'


def _binds_its_own_pronoun(parsed: Generated) -> bool:
    """Whether a question that was read as a later one can stand first after all."""
    if parsed.program is None or parsed.sketch is None:
        return False
    return has_an_inner_pronoun(parsed.sketch) and not _refers(parsed)


def _refers(parsed: Generated) -> bool:
    if parsed.program is None:
        calls = parsed.sketch.postorder() if parsed.sketch and parsed.follows_up else ()
        return any(call.module in FOLLOW_UPS - {"Implied"} for call in calls)
    return any(node.signature.reads_pool for node in Program([parsed.program]).nodes())
