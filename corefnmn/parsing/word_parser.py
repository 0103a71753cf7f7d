"""Questions to programs: the generator's tokens, its attention hardened into bracketed words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from corefnmn.families.classifier.network import Network
from corefnmn.parsing.mentions import EVERY_WORD, History, Mentions, mentions, word_set
from corefnmn.parsing.prompts import Prompt, Start
from nmn_lang.compiler.lowering import lower
from nmn_lang.errors import NmnError
from nmn_lang.signatures import Signature
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Expression, Node, pop_inputs, rewritten

_LEAST_PROBABILITY = 0.4  # under this, a question counts as not read
_SURE = 0.85  # and under this, as doubtful
_BATCH = 1024  # prompts
_KEPT = 20_000  # readings
_NO_MENTIONS = Mentions(0, 0)


@dataclass(frozen=True, eq=False)
class Reading:
    prompt: Prompt
    layout: Node | None  # None if the tokens are ill-typed, as they can be without the masks
    program: Node | None  # None if the question was not read
    probability: float | None  # None if rules made it
    attention: NDArray[np.float32] = field(repr=False)  # [tokens, words]
    fault: str | None = None  # why it was not read
    refers_by: int = 0  # the set of the words, not pronouns, that its Refers take
    mentions: Mentions = _NO_MENTIONS

    @property
    def is_doubtful(self) -> bool:
        return self.probability is not None and self.probability < _SURE


class Reader:
    """Reads many questions at once, and each distinct one once. The weights must not change."""

    def __init__(self, network: Network, *, masked: bool = True) -> None:
        if network.generator is None:
            raise no_generator(network.name)
        self._network, self._generator, self._masked = network, network.generator, masked
        self.lexicon, self.reads_digits = network.generator.lexicon, network.config.digit_grids
        self._things = frozenset(network.vocabulary.takes("Find"))
        self._readings: dict[Prompt, Reading] = {}
        self._ids = lru_cache(maxsize=_KEPT)(self.lexicon.ids)
        self._finding = lru_cache(maxsize=_KEPT)(self._with_finds)

    def read(
        self, texts: Sequence[str], histories: Sequence[History], *, caption: bool = False
    ) -> list[Reading]:
        """Each text, as what comes after its history."""
        first = Start.CAPTION if caption else Start.FIRST_ROUND
        prompts = [
            Prompt(self._ids(text), Start.LATER_ROUND if h.has_pool else first, h.sentences)
            for text, h in zip(texts, histories, strict=True)
        ]
        if len(self._readings) > _KEPT:
            self._readings.clear()
        new = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._readings]
        for start in range(0, len(new), _BATCH):
            self._decode(new[start : start + _BATCH])
        pairs = zip(prompts, histories, strict=True)
        return [self.grounded(self._readings[prompt], history.known) for prompt, history in pairs]

    def grounded(self, reading: Reading, known: int) -> Reading:
        """ "The 4" is a Refer only if the dialog has spoken of a 4. Else it is looked for."""
        unknown = reading.refers_by & ~known
        return self._finding(reading, unknown) if unknown else reading

    def after(self, history: History, reading: Reading, answer: str | None) -> History:
        """The history after one more round. An answer that is not known yet might be any word."""
        after = history.after(self._network, reading.prompt.words, reading.mentions, answer)
        return replace(after, known=EVERY_WORD) if answer is None else after

    def _decode(self, prompts: list[Prompt]) -> None:
        with self._network.inference_mode():
            decoded = self._generator.decode(prompts, masked=self._masked)
        attention = decoded.attention.float().cpu().numpy()
        rows = zip(decoded.tokens.tolist(), attention, decoded.probability.tolist(), strict=True)
        for prompt, (tokens, weights, probability) in zip(prompts, rows, strict=True):
            end = self._generator.end
            modules = [self._generator.signatures[token] for token in tokens if token != end]
            weights = weights[: len(modules), : len(prompt.words)].copy()
            layout = layout_of(modules, prompt.start) if tokens[-1] == end else None
            reading = Reading(prompt, layout, None, probability, weights)
            self._readings[prompt] = self._hardened(reading)

    def _hardened(self, reading: Reading) -> Reading:
        """Each text becomes the sense of the word with most attention, of those that have one."""
        if reading.layout is None:
            return replace(reading, fault="the generator's tokens are not a program")
        lexicon = self.lexicon
        words = [lexicon.words[i] for i in reading.prompt.words]

        def with_text(place: int, node: Node) -> tuple[str, str | None]:
            order = np.argsort(-reading.attention[place], kind="stable").tolist()
            senses = (lexicon.sense(node.module, words[i]) for i in order)
            return node.module, next(filter(None, senses), node.signature.default_text)

        program = rewritten(reading.layout, with_text)
        nodes = list(Program([program]).nodes())
        if (reading.probability or 0) < _LEAST_PROBABILITY or any(
            n.signature.lacks(n.text) for n in nodes
        ):
            return replace(reading, fault="no program fits it")
        if (unused := self._unused(words, nodes, reading.prompt.start)) is not None:
            return replace(reading, fault=f"the likeliest program makes no use of '{unused}'")
        things = self._things & {node.text for node in nodes if node.module == "Refer"}
        return self._with_program(reading, program, word_set(things, self._network.vocabulary))

    def _with_finds(self, reading: Reading, words: int) -> Reading:
        def found(_: int, node: Node) -> tuple[str, str | None]:
            is_new = words & word_set([node.text], self._network.vocabulary)
            return "Find" if node.module == "Refer" and is_new else node.module, node.text

        assert reading.program is not None
        program = rewritten(reading.program, found)
        return self._with_program(reading, program, reading.refers_by & ~words)

    def _with_program(self, reading: Reading, program: Node, refers_by: int) -> Reading:
        steps = dict(enumerate(lower(Program([program])).steps))
        found = mentions(steps, self._network.vocabulary)
        return replace(reading, program=program, refers_by=refers_by, mentions=found)

    def _unused(self, words: list[str], nodes: list[Node], start: Start) -> str | None:
        """A word that must change the program, and has left no mark on it."""
        lexicon = self.lexicon
        modules = {node.module for node in nodes}
        for word in words:
            if word in lexicon.cues and modules.isdisjoint(lexicon.cues[word]):
                return word
            if word in lexicon.idle or (
                start is Start.CAPTION and word.isdigit()
            ):  # "3 red digits"
                continue
            sense = lexicon.sense("Find", word) or lexicon.sense("Relocate", word)
            if sense and not any(n.text and n.text == lexicon.sense(n.module, word) for n in nodes):
                return word
        return None


def reader_for(network: Network) -> Reader:
    if not network.vocabulary.is_open:
        return Reader(network)
    from corefnmn.parsing.span_parser import SpanReader

    return SpanReader(network)


def no_generator(name: str) -> NmnError:
    hint = (
        "write programs for nmn run, or give it one: nmn train --init MODEL --train-only generator"
    )
    return NmnError(f"the model {name} has no program generator, so it reads no English", hint=hint)


def layout_of(modules: list[Signature], start: Start) -> Node | None:
    """The tree of RPN tokens, if they are one well-typed statement that can stand at `start`."""
    stack: list[Expression] = []
    for place, module in enumerate(modules, 1):
        wanted = start.goal if place == len(modules) else "attention"
        if module.arity > len(stack) or module.output != wanted:
            return None
        if module.reads_pool and start is not Start.LATER_ROUND:
            return None
        stack.append(Node(module.name, pop_inputs(stack, module.arity)))
    return stack[0] if len(stack) == 1 and isinstance(stack[0], Node) else None
