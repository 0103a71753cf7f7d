"""The generator's parser for a closed vocabulary: each text is one word of the question.

A question goes from the generator's tokens to a sketch with texts, which is checked against its
words (explanation.py), completed from the dialog (follow_ups.py) and written out (expansion.py).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from corefnmn.core.sketch import SHORTHANDS, TOKENS, Sketch, UnclearError
from corefnmn.parsing.expansion import expanded
from corefnmn.parsing.explanation import Explanation
from corefnmn.parsing.follow_ups import FollowUp, needs_the_dialog
from corefnmn.parsing.generator import ProgramGenerator
from corefnmn.parsing.generator_parser import Generated, GeneratorParser, History, misread
from corefnmn.parsing.interface import WrittenTurn
from corefnmn.parsing.mentions import EVERY_WORD, known_after, mentions_of, word_set
from corefnmn.parsing.prompts import Start
from corefnmn.parsing.turns import MAX_SIZE, Turn
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.compiler.checker import diagnose
from nmn_lang.compiler.lowering import Step, lower
from nmn_lang.signatures import BUILT_IN, lookup
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

_LEAST_PROBABILITY = 0.4  # a question whose program is less probable is declined
_CLEAR_SHARE = 0.75  # of a token's attention; a text with less is in doubt
_REMEMBERED = 12  # turns that a follow-up can draw on
_CACHED = 20_000  # questions, each in its dialog
_GUESSED = "what it leaves out is a guess"
_PLURALS = frozenset(("are", "digits", "cells", "ones", *(f"{n}s" for n in range(10))))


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
        own = {signature.name: signature for signature in generator.signatures}
        self._signatures = TOKENS | own
        self.shorthands = {name for name in own if own[name] is SHORTHANDS.get(name)}
        self._in_dialog = lru_cache(maxsize=_CACHED)(self._completed)

    def parse(self, questions: Sequence[str], histories: Sequence[History]) -> list[Generated]:
        return list(map(self._after, super().parse(questions, histories), histories))

    def remember(
        self, history: History, turn: Generated | WrittenTurn, answer: str | None
    ) -> History:
        vocabulary = self._vocabulary
        if isinstance(turn, Generated):
            mentions, words = turn.mentions, turn.prompt.words
            sketch, sought_one = turn.meaning, turn.seeks_one
        else:  # the words of its Finds stand in for a question
            mentions = mentions_of(turn.steps, vocabulary)
            named = (word for i, word in enumerate(vocabulary.words) if mentions.named >> i & 1)
            words = self.lexicon.ids(" ".join(sorted(named)))
            sketch, sought_one = self._written(turn.steps), False
        known = EVERY_WORD  # an answer that is not known yet might be any word
        if answer is not None or turn.is_caption:
            known = known_after(history.known, mentions, answer, vocabulary)
        sentences = self.generator.extend_history(history.sentences, words, answer)
        if sketch is None:
            return History(True, sentences, known)
        latest, is_plain = _turn(sketch, answer, sought_one)
        return History(
            True, sentences, known, (*history.turns[1 - _REMEMBERED :], latest), is_plain
        )

    def program_for(self, sketch: Sketch) -> Node | None:
        """A sketch's program; None if it has none, or needs the earlier rounds to complete it."""
        if self.shorthands and needs_the_dialog(sketch, self.shorthands):
            return None
        try:
            return self._node(expanded(sketch, self.shorthands), 0, [])
        except UnclearError:
            return None

    def _as_reading(self, decoded: Generated, history: History) -> Generated:
        return self._after(self._with_texts(decoded, may_decline=False), history)

    def _after(self, parsed: Generated, history: History) -> Generated:
        """A question as it is read after this history."""
        new_words = parsed.refers_by & ~history.known
        may_shift = parsed.program is not None and not history.is_plain
        if parsed.follows_up or may_shift:
            return self._in_dialog(parsed, new_words, history.turns)
        return self._in_dialog(parsed, new_words, ()) if new_words else parsed

    def _with_texts(self, decoded: Generated, *, may_decline: bool = True) -> Generated:
        if self._is_soft:
            decoded = replace(decoded, program=decoded.layout, is_soft=True)
        if decoded.sketch is None or (self._is_soft and decoded.layout is None):
            return replace(decoded, fault="the generator's tokens are not a program")
        sketch = decoded.sketch.mapped(lambda call: self._with_text(call, decoded))
        calls = list(sketch.postorder())
        lacks_a_text = any(self._signatures[call.module].lacks(call.text) for call in calls)
        if lacks_a_text or (may_decline and (decoded.probability or 0) < _LEAST_PROBABILITY):
            return replace(decoded, fault="no program fits it")
        words = self.lexicon.shown_words(decoded.text)
        explanation = Explanation(words, sketch, self.lexicon, is_caption=decoded.is_caption)
        if may_decline and (unused := explanation.unused_word()):
            return replace(decoded, fault=f"the likeliest program makes no use of '{unused}'")

        has_pool, doubt = decoded.prompt.start is Start.LATER_ROUND, None
        if self.lexicon.needs:
            doubt = explanation.doubt(has_pool=has_pool) or self._unclear_text(calls, decoded)
        things = self._things & {call.text for call in calls if call.module == "Refer"}
        worded = replace(
            decoded, sketch=sketch, refers_by=word_set(things, self._vocabulary), doubt=doubt
        )
        if self.shorthands and not self._is_soft and needs_the_dialog(sketch, self.shorthands):
            if has_pool:
                return replace(worded, follows_up=True)
            first = FollowUp((), words)  # the masks have left nothing in it that reads the pool
            sketch = first.completed(sketch)
            worded = replace(worded, doubt=doubt or (_GUESSED if first.is_guess else None))
        return self._with_program(worded, sketch)

    def _with_text(self, call: Sketch, decoded: Generated) -> Sketch:
        """The text is the sense of the word with most attention, of those that have one."""
        senses = self._senses(call, decoded)
        if not senses:
            return call._replace(text=self._signatures[call.module].default_text)
        return call._replace(text=max(senses, key=lambda pair: pair[1])[0])

    def _senses(self, call: Sketch, decoded: Generated) -> list[tuple[str, float]]:
        """The text that each word would give a call, with the call's attention on that word."""
        weights = decoded.weights[call.token].tolist()
        pairs = zip(self.lexicon.spelled(decoded.text), weights, strict=False)
        senses = ((self.lexicon.sense(call.module, word), weight) for word, weight in pairs)
        return [(sense, weight) for sense, weight in senses if sense]

    def _unclear_text(self, calls: Sequence[Sketch], decoded: Generated) -> str | None:
        """A doubt, if some call's attention is split between words of different senses.

        In "red or blue" it does not matter which Find takes which word.
        """
        lists = [call.operands("Or") for call in calls]
        for call in calls:
            senses = self._senses(call, decoded)
            peers = (peer for listed in lists if call in listed for peer in listed)
            texts = {peer.text for peer in peers if peer.module == call.module}
            chosen = sum(weight for sense, weight in senses if sense in texts)
            if chosen < _CLEAR_SHARE * sum(weight for _, weight in senses):
                return f"it is not clear that '{call.text}' is meant"
        return None

    def _completed(self, parsed: Generated, new_words: int, turns: tuple[Turn, ...]) -> Generated:
        """A question in its dialog. A Refer by a word that is new to the dialog becomes a Find."""

        def found(call: Sketch) -> Sketch:
            is_new = call.module == "Refer" and new_words & word_set([call.text], self._vocabulary)
            return call._replace(module="Find") if is_new else call

        assert parsed.sketch is not None
        sketch = parsed.sketch.mapped(found)
        follow_up = FollowUp(turns, self.lexicon.shown_words(parsed.text))
        try:
            sketch = follow_up.completed(sketch) if turns or parsed.follows_up else sketch
        except UnclearError as error:
            return self._declined(parsed, str(error))
        completed = self._with_program(parsed, sketch)
        if completed.fault is not None:
            return self._declined(parsed, completed.fault)
        if _compares_with_itself(sketch):
            return self._declined(parsed, "it would compare something with itself")
        if follow_up.is_guess:
            doubt = misread(parsed.text, _GUESSED)
            completed = replace(completed, warnings=(*completed.warnings, doubt))
        return replace(completed, refers_by=parsed.refers_by & ~new_words)

    def _with_program(self, parsed: Generated, sketch: Sketch) -> Generated:
        """With the program for a sketch that leaves nothing out."""
        tokens: list[int] = []
        try:
            worded = self._node(expanded(sketch, self.shorthands), len(parsed.weights) - 1, tokens)
        except UnclearError as error:
            return replace(parsed, program=None, fault=str(error))
        if parsed.follows_up and _has_errors(worded):
            return replace(parsed, program=None, fault="it does not fit the round before it")
        steps = dict(enumerate(lower(Program([worded])).steps))
        is_singular = _PLURALS.isdisjoint(self.lexicon.shown_words(parsed.text))
        return replace(
            parsed,
            program=parsed.layout if self._is_soft else worded,
            worded=worded,
            attention=parsed.weights[tokens],
            meaning=sketch.without_tokens() if self.shorthands and not self._is_soft else None,
            seeks_one=sketch.module == "Exist" and is_singular,
            mentions=mentions_of(steps, self._vocabulary),
        )

    def _node(self, call: Sketch, parent_token: int, tokens: list[int]) -> Node:
        """A sketch as a tree. `tokens` gets the token behind each module, in RPN order."""
        token = parent_token if call.token is None else call.token
        inputs = tuple(self._node(part, token, tokens) for part in call.inputs)
        signature = self._signatures.get(call.module) or lookup(call.module)
        if signature is None or lookup(signature.spelling) != signature:
            raise UnclearError(f"it needs the built-in {call.module}, which a plug-in hides")
        tokens.append(token)
        return Node(signature.spelling, inputs, call.text)

    def _written(self, steps: Mapping[int, Step]) -> Sketch | None:
        """A written round as a sketch; None if no follow-up can use it again."""
        if not self.shorthands:
            return None
        sketches: dict[int, Sketch] = {}
        for index, step in steps.items():
            if step.signature.number is None and step.module not in BUILT_IN:
                return None
            text = step.text and (self._vocabulary.read(step.module, step.text) or step.text)
            sketches[index] = Sketch(step.module, text, tuple(sketches[i] for i in step.inputs))
            if sketches[index].size > MAX_SIZE:
                return None
        return sketches[max(steps)]


@lru_cache(maxsize=_CACHED)
def _turn(sketch: Sketch, answer: str | None, sought_one: bool) -> tuple[Turn, bool]:
    """A turn and whether it is plain. An evaluation meets the same few thousand again and again."""
    turn = Turn(sketch, answer, sought_one)
    return turn, turn.is_plain


def _compares_with_itself(sketch: Sketch) -> bool:
    comparisons = (c for c in sketch.postorder() if c.module in ("Equal", "Greater", "Less"))
    return any(len({side.without_tokens() for side in c.inputs}) == 1 for c in comparisons)


def _has_errors(program: Node) -> bool:
    return any(found.severity == "error" for found in diagnose([program], need_pool=False))
