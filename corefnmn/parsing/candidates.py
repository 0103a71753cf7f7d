"""Candidate programs for a question that has none, for learning from its answer.

Layouts are sampled from the generator, and each text from its token's attention. Many wrong
programs give a right yes or no, so those that use each of the question's words once are preferred.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from corefnmn.core.sketch import Sketch
from corefnmn.nn.modes import evaluating
from corefnmn.parsing.layouts import sketch_of
from corefnmn.parsing.prompts import Prompt, Start
from corefnmn.parsing.word_parser import WordParser
from nmn_lang.syntax.tree import Node

# These are added to a program's log-probability, for each of its texts.
_NEEDED_WORD = 4.0  # the first use of a word that names something
_PRONOUN = 1.0  # that of a word which may refer back
_REPEATED_WORD = -2.0
_EXPLORED = 0.05  # added to each word's share of the attention, so that none is ruled out
_TEXT_BEAM = 4  # ways to give one layout its texts
_CACHED = 2**16

Texts = tuple[str | None, ...]  # one for each token


class Candidate(NamedTuple):
    """A program that a question may mean."""

    program: Node
    score: float  # its log-probability, with the bonuses for its words
    is_as_written: bool  # false if the generator wrote a shorthand in it


class CandidateSampler:
    """Draws up to `count` programs for each question, from the generator's present weights."""

    def __init__(self, parser: WordParser, count: int) -> None:
        self._parser, self._generator, self._count = parser, parser.generator, count
        self._is_typed = any(signature.takes_context for signature in self._generator.signatures)
        self._senses = lru_cache(maxsize=_CACHED)(self._find_senses)
        self._program = lru_cache(maxsize=_CACHED)(self._build_program)

    def __call__(self, prompts: Sequence[Prompt], seeds: Sequence[int]) -> list[list[Candidate]]:
        """Each prompt's candidates, the best first. They depend on its seed alone."""
        generator, count = self._generator, self._count
        with evaluating(generator):
            beam = generator.beam(generator.encode_prompts(prompts), count, seeds=seeds)
        layouts = zip(*(part.tolist() for part in beam), strict=True)
        return [self._best(prompt, [next(layouts) for _ in range(count)]) for prompt in prompts]

    def _best(
        self, prompt: Prompt, layouts: list[tuple[list[int], list[list[float]], float]]
    ) -> list[Candidate]:
        scored = []
        for padded, attention, probability in layouts:
            tokens = tuple(token for token in padded if token != self._generator.end)
            if probability > 0:
                ways = self._with_texts(tokens, prompt.words, attention)
                scored += [(math.log(probability) + score, tokens, texts) for score, texts in ways]
        scored.sort(key=lambda row: -row[0])
        best: dict[Node, Candidate] = {}
        for score, tokens, texts in scored:
            program, is_as_written = self._program(tokens, texts, prompt.start)
            if program is None or len(best) == self._count:
                break  # all that is less likely than a follow-up would only be right by chance
            best.setdefault(program, Candidate(program, score, is_as_written))
        return list(best.values())

    def _with_texts(
        self, tokens: Sequence[int], words: tuple[int, ...], attention: list[list[float]]
    ) -> Iterator[tuple[float, Texts]]:
        """The best ways to give each token a word, by a small beam. None if a token finds none."""
        beam: list[tuple[float, Texts, tuple[int, ...]]] = [(0, (), ())]  # with the words' places
        for token, weights in zip(tokens, attention, strict=False):
            signature, senses = self._generator.signatures[token], self._senses(token, words)
            if not senses:
                if signature.lacks(signature.default_text):
                    return
                beam = [(s, (*texts, signature.default_text), used) for s, texts, used in beam]
                continue
            total = sum(weights[place] for place, _, _ in senses) + 1e-12
            extended = []
            for place, text, bonus in senses:
                share = (weights[place] / total + _EXPLORED) / (1 + _EXPLORED * len(senses))
                for score, texts, used in beam:
                    gain = math.log(share) + (_REPEATED_WORD if place in used else bonus)
                    extended.append((score + gain, (*texts, text), (*used, place)))
            beam = sorted(extended, key=lambda way: -way[0])[:_TEXT_BEAM]
        yield from ((score, texts) for score, texts, _ in beam)

    def _find_senses(self, token: int, words: tuple[int, ...]) -> list[tuple[int, str, float]]:
        """Each word that can give the token a text: its place, that text, and its bonus."""
        lexicon, signature = self._generator.lexicon, self._generator.signatures[token]
        senses = []
        for place, word in enumerate(lexicon.words[row] for row in words):
            if text := lexicon.sense(signature.name, word):
                bonus = 0 if word in lexicon.idle else _NEEDED_WORD
                senses.append((place, text, _PRONOUN if signature.reads_pool else bonus))
        return senses

    def _build_program(
        self, tokens: tuple[int, ...], texts: Texts, start: Start
    ) -> tuple[Node | None, bool]:
        def with_text(call: Sketch) -> Sketch:
            assert call.token is not None
            return call._replace(text=texts[call.token])

        modules = [self._generator.signatures[token] for token in tokens]
        sketch = sketch_of(modules, start, typed=self._is_typed)
        assert sketch is not None  # the masks see to it
        has_shorthand = any(module.name in self._parser.shorthands for module in modules)
        return self._parser.program_for(sketch.mapped(with_text)), not has_shorthand
