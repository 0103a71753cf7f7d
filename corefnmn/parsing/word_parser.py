"""The generator's parser for a closed vocabulary: each text is one word of the question."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from corefnmn.core.sketch import FOLLOW_UPS, SHORTHANDS, TOKENS, Sketch
from corefnmn.parsing import explanation
from corefnmn.parsing.expansion import expanded
from corefnmn.parsing.follow_ups import MAX_SIZE, FollowUp, Turn, UnclearError, needs_the_dialog
from corefnmn.parsing.generator import ProgramGenerator
from corefnmn.parsing.generator_parser import Generated, GeneratorParser, History, misread
from corefnmn.parsing.interface import WrittenTurn
from corefnmn.parsing.mentions import EVERY_WORD, known_after, mentions_of, word_set
from corefnmn.parsing.prompts import Start
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.compiler.checker import diagnose
from nmn_lang.compiler.lowering import Step, lower
from nmn_lang.signatures import lookup
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

_LEAST_PROBABILITY = 0.4  # a question whose program is less probable is declined
_REMEMBERED = 12  # turns that a follow-up can draw on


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
        self._signatures = TOKENS | {
            signature.name: signature for signature in generator.signatures
        }
        self._shorthands = {s.name for s in generator.signatures if s is SHORTHANDS.get(s.name)}
        self._in_dialog = lru_cache(maxsize=20_000)(self._completed)

    def parse(self, questions: Sequence[str], histories: Sequence[History]) -> list[Generated]:
        results = []
        for parsed, history in zip(super().parse(questions, histories), histories, strict=True):
            new = parsed.refers_by & ~history.known
            if parsed.follows_up:
                parsed = self._in_dialog(parsed, new, history.turns)
            elif new:
                parsed = self._in_dialog(parsed, new, ())
            results.append(parsed)
        return results

    def remember(
        self, history: History, turn: Generated | WrittenTurn, answer: str | None
    ) -> History:
        vocabulary = self._vocabulary
        if isinstance(turn, Generated):
            mentions, words, sketch = turn.mentions, turn.prompt.words, turn.meaning
        else:  # the words of its Finds stand in for a question
            mentions = mentions_of(turn.steps, vocabulary)
            named = (word for i, word in enumerate(vocabulary.words) if mentions.named >> i & 1)
            words = self.lexicon.ids(" ".join(sorted(named)))
            sketch = self._written(turn.steps) if self._shorthands else None
        known = EVERY_WORD  # an answer that is not known yet might be any word
        if answer is not None or turn.is_caption:
            known = known_after(history.known, mentions, answer, vocabulary)
        turns = () if sketch is None else (*history.turns[1 - _REMEMBERED :], Turn(sketch, answer))
        sentences = self.generator.extend_history(history.sentences, words, answer)
        return History(True, sentences, known, turns)

    def _with_texts(self, decoded: Generated) -> Generated:
        """Each text becomes the sense of the word with most attention, of those that have one."""
        if self._is_soft:
            decoded = replace(decoded, program=decoded.layout, is_soft=True)
        if decoded.sketch is None or (self._is_soft and decoded.layout is None):
            return replace(decoded, fault="the generator's tokens are not a program")
        lexicon, is_caption = self.lexicon, decoded.is_caption
        spelled, shown = lexicon.spelled(decoded.text) or ["_"], lexicon.shown(decoded.text)
        words = [spelled[place] for place in shown]

        def with_text(call: Sketch) -> Sketch:
            order = np.argsort(-decoded.attention[call.token, shown], kind="stable").tolist()
            senses = (lexicon.sense(call.module, words[i]) for i in order)
            default = self._signatures[call.module].default_text
            return call._replace(text=next(filter(None, senses), default))

        sketch = decoded.sketch.mapped(with_text)
        calls = list(sketch.postorder())
        is_unlikely = (decoded.probability or 0) < _LEAST_PROBABILITY
        if is_unlikely or any(self._signatures[c.module].lacks(c.text) for c in calls):
            return replace(decoded, fault="no program fits it")
        if unused := explanation.unused_word(words, sketch, lexicon, is_caption=is_caption):
            return replace(decoded, fault=f"the likeliest program makes no use of '{unused}'")
        has_pool = decoded.prompt.start is Start.LATER_ROUND
        things = self._things & {call.text for call in calls if call.module == "Refer"}
        worded = replace(
            decoded,
            sketch=sketch,
            refers_by=word_set(things, self._vocabulary),
            doubt=explanation.doubt(
                words, sketch, lexicon, is_caption=is_caption, has_pool=has_pool
            ),
        )
        borrowed = self._shorthands & FOLLOW_UPS & {call.module for call in calls}
        if borrowed or (self._shorthands and needs_the_dialog(sketch)):
            if has_pool:
                return replace(worded, follows_up=True)
            return self._completed(worded, 0, ())
        return self._with_program(worded, sketch)

    def _completed(self, parsed: Generated, new_words: int, turns: tuple[Turn, ...]) -> Generated:
        """A question in its dialog. A Refer by a word that is new to the dialog becomes a Find."""

        def found(call: Sketch) -> Sketch:
            is_new = call.module == "Refer" and new_words & word_set([call.text], self._vocabulary)
            return call._replace(module="Find") if is_new else call

        assert parsed.sketch is not None
        sketch, follow_up = parsed.sketch.mapped(found), FollowUp(turns)
        try:
            sketch = follow_up.completed(sketch) if self._shorthands else sketch
        except UnclearError as error:
            return self._declined(parsed, str(error))
        completed = self._with_program(parsed, sketch)
        if completed.fault is not None:
            return self._declined(parsed, completed.fault)
        if follow_up.is_guess:
            doubt = misread(parsed.text, "what it leaves out is guessed from the round before")
            completed = replace(completed, warnings=(*completed.warnings, doubt))
        return replace(completed, refers_by=parsed.refers_by & ~new_words)

    def _with_program(self, parsed: Generated, sketch: Sketch) -> Generated:
        tokens: list[int] = []  # the generator's token behind each module, in RPN order

        def node(call: Sketch, token: int) -> Node:
            token = token if call.token is None else call.token
            inputs = tuple(node(part, token) for part in call.inputs)
            signature = self._signatures.get(call.module) or lookup(call.module)
            if signature is None or lookup(signature.spelling) != signature:
                raise UnclearError(f"it needs the built-in {call.module}, which a plug-in hides")
            tokens.append(token)
            return Node(signature.spelling, inputs, call.text)

        try:
            worded = node(expanded(sketch, self._shorthands), len(parsed.weights) - 1)
        except UnclearError as error:
            return replace(parsed, program=None, fault=str(error))
        if parsed.follows_up and any(
            d.severity == "error" for d in diagnose([worded], need_pool=False)
        ):
            return replace(parsed, program=None, fault="it does not fit the round before it")
        steps = dict(enumerate(lower(Program([worded])).steps))
        return replace(
            parsed,
            program=parsed.layout if self._is_soft else worded,
            worded=worded,
            attention=parsed.weights[tokens],
            meaning=sketch.without_tokens() if self._shorthands else None,
            mentions=mentions_of(steps, self._vocabulary),
        )

    def _written(self, steps: Mapping[int, Step]) -> Sketch | None:
        """A written round as a sketch; None if it is too long to use again, or has a plug-in."""
        sketches: dict[int, Sketch] = {}
        for index, step in steps.items():
            if (
                step.signature.number is None
                and step.module not in TOKENS.keys() - SHORTHANDS.keys()
            ):
                return None
            text = step.text and (self._vocabulary.read(step.module, step.text) or step.text)
            sketches[index] = Sketch(step.module, text, tuple(sketches[i] for i in step.inputs))
            if sketches[index].size > MAX_SIZE:
                return None
        return sketches[max(steps)]
