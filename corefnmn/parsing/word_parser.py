"""The generator's parser for a closed vocabulary: each text is one word of the question."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from corefnmn.parsing.generator import ProgramGenerator
from corefnmn.parsing.generator_parser import Generated, GeneratorParser, History
from corefnmn.parsing.interface import WrittenTurn
from corefnmn.parsing.mentions import EVERY_WORD, known_after, mentions_of, word_set
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.compiler.lowering import lower
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node, rewritten

_LEAST_PROBABILITY = 0.4  # a question whose program is less probable is declined


class WordParser(GeneratorParser):
    """Declines a question whose program is unlikely, or leaves out a word that matters.

    With `soft`, the program to run is the bare layout, as in the paper, and none is declined.
    """

    def __init__(
        self,
        generator: ProgramGenerator,
        vocabulary: ClosedVocabulary,
        *,
        soft: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(generator, **options)
        self._vocabulary, self._is_soft = vocabulary, soft
        self._things = frozenset(vocabulary.takes("Find"))
        self._with_finds = lru_cache(maxsize=20_000)(self._refers_as_finds)

    def parse(self, questions: Sequence[str], histories: Sequence[History]) -> list[Generated]:
        """A Refer by a word stays one only if the dialog has spoken of that word."""
        return [
            self._with_finds(parsed, new) if (new := parsed.refers_by & ~history.known) else parsed
            for parsed, history in zip(super().parse(questions, histories), histories, strict=True)
        ]

    def remember(
        self, history: History, turn: Generated | WrittenTurn, answer: str | None
    ) -> History:
        vocabulary = self._vocabulary
        if isinstance(turn, Generated):
            mentions, words = turn.mentions, turn.prompt.words
        else:  # the words of its Finds stand in for a question
            mentions = mentions_of(turn.steps, vocabulary)
            named = (word for i, word in enumerate(vocabulary.words) if mentions.named >> i & 1)
            words = self.lexicon.ids(" ".join(sorted(named)))
        known = EVERY_WORD  # an answer that is not known yet might be any word
        if answer is not None or turn.is_caption:
            known = known_after(history.known, mentions, answer, vocabulary)
        return History(True, self.generator.extend_history(history.sentences, words, answer), known)

    def _with_texts(self, decoded: Generated) -> Generated:
        """Each text becomes the sense of the word with most attention, of those that have one."""
        if self._is_soft:
            decoded = replace(decoded, program=decoded.layout, is_soft=True)
        if decoded.layout is None:
            return replace(decoded, fault="the generator's tokens are not a program")
        lexicon = self.lexicon
        words = [lexicon.words[i] for i in decoded.prompt.words]

        def with_text(place: int, node: Node) -> tuple[str, str | None]:
            order = np.argsort(-decoded.attention[place], kind="stable").tolist()
            senses = (lexicon.sense(node.module, words[i]) for i in order)
            return node.module, next(filter(None, senses), node.signature.default_text)

        program = rewritten(decoded.layout, with_text)
        nodes = list(Program([program]).nodes())
        is_unlikely = (decoded.probability or 0) < _LEAST_PROBABILITY
        if is_unlikely or any(node.signature.lacks(node.text) for node in nodes):
            return replace(decoded, fault="no program fits it")
        if (unused := self._unused_word(words, nodes, decoded.is_caption)) is not None:
            return replace(decoded, fault=f"the likeliest program makes no use of '{unused}'")
        things = self._things & {node.text for node in nodes if node.module == "Refer"}
        return self._with_program(decoded, program, word_set(things, self._vocabulary))

    def _refers_as_finds(self, parsed: Generated, words: int) -> Generated:
        def found(_: int, node: Node) -> tuple[str, str | None]:
            is_new = words & word_set([node.text], self._vocabulary)
            return "Find" if node.module == "Refer" and is_new else node.module, node.text

        assert parsed.worded is not None
        return self._with_program(
            parsed, rewritten(parsed.worded, found), parsed.refers_by & ~words
        )

    def _with_program(self, parsed: Generated, worded: Node, refers_by: int) -> Generated:
        steps = dict(enumerate(lower(Program([worded])).steps))
        return replace(
            parsed,
            program=parsed.layout if self._is_soft else worded,
            worded=worded,
            refers_by=refers_by,
            mentions=mentions_of(steps, self._vocabulary),
        )

    def _unused_word(self, words: list[str], nodes: list[Node], is_caption: bool) -> str | None:
        """A word that must change the program, and has left no mark on it."""
        lexicon = self.lexicon
        modules = {node.module for node in nodes}
        for word in words:
            if word in lexicon.cues and modules.isdisjoint(lexicon.cues[word]):
                return word
            is_amount = is_caption and word.isdigit()  # "3 red digits"
            if word in lexicon.idle or is_amount:
                continue
            sense = lexicon.sense("Find", word) or lexicon.sense("Relocate", word)
            if sense and not any(n.text and n.text == lexicon.sense(n.module, word) for n in nodes):
                return word
        return None
