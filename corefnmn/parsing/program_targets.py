"""Collates gold programs into the program generator's training targets, on the host."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from corefnmn.core.sentences import Sentence, pad_sentences
from corefnmn.core.sketch import TOKENS, Sketch
from corefnmn.datasets.dialogs import Dialogs
from corefnmn.parsing.generator import ProgramGenerator
from corefnmn.parsing.prompts import Prompt, Prompts, Start, collate_prompts
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.backend.arrays import Index, numbered
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

IGNORED = -100  # where there is no target; cross_entropy passes over it


class ProgramTarget(NamedTuple):
    """A question with the program that the generator should write for it."""

    prompt: Prompt
    program: Node | Sketch | None  # None if no program means the words


class ProgramTargets(NamedTuple):
    """A batch of q targets, of up to S tokens."""

    prompts: Prompts
    tokens: Tensor  # [q, S] the programs, each with one END, then IGNORED
    texts: Tensor  # [q, S] each token's text, in the generator's `text_ids`, or IGNORED
    weight: Tensor  # [q] in the losses


class ProgramCollator:
    """Finds the distinct targets of a batch of dialogs, and pads them into tensors."""

    def __init__(self, generator: ProgramGenerator, vocabulary: ClosedVocabulary) -> None:
        self._generator, self._vocabulary = generator, vocabulary
        self._writable = {s.name for s in generator.signatures if s == TOKENS.get(s.name)}
        self.word_ids = lru_cache(maxsize=16384)(generator.lexicon.ids)
        self.has_its_texts = lru_cache(maxsize=16384)(self._has_its_texts)
        self._encode = lru_cache(maxsize=16384)(self._tokens_and_texts)

    def targets(self, dialogs: Dialogs) -> tuple[list[ProgramTarget], Index]:
        """The distinct targets in these dialogs, and each statement's place among them, or -1."""
        program, _, question, *_ = dialogs.columns
        asked, later = np.flatnonzero((question >= 0) & (program >= 0)), dialogs.place > 0
        histories = self.histories(dialogs)
        keys = ((question * (program.max() + 1) + program) * 2 + later)[asked]
        first, number = numbered(asked if histories else keys)
        targets = []
        for row in asked[first].tolist():
            root = dialogs.statement(int(program[row]))
            assert isinstance(root, Node)
            start = Start.LATER_ROUND if later[row] else Start.FIRST_ROUND
            words = self.word_ids(dialogs.questions[question[row]])
            targets.append(ProgramTarget(Prompt(words, start, histories.get(row, ())), root))
        places = np.full_like(question, -1)
        places[asked] = number
        return targets, places

    def histories(self, dialogs: Dialogs) -> dict[int, tuple[Sentence, ...]]:
        """The earlier rounds of each statement that has any. Empty if there is no memory."""
        histories: dict[int, tuple[Sentence, ...]] = {}
        _, answer, question, *_ = dialogs.columns
        if self._generator.memory is not None:
            for row in np.flatnonzero((question[:-1] >= 0) & (dialogs.place[1:] > 0)).tolist():
                words = self.word_ids(dialogs.questions[question[row]])
                histories[row + 1] = self._generator.extend_history(
                    histories.get(row, ()), words, dialogs.answers[answer[row]]
                )
        return histories

    def collate(
        self,
        targets: Sequence[ProgramTarget],
        weights: ArrayLike = 1,
        padding: Padding = UNPADDED,
        name: Hashable = "",
    ) -> ProgramTargets:
        encoded = [self._encode(target.program) for target in targets]
        tokens, texts = (
            pad_sentences([pair[i] for pair in encoded], IGNORED, padding, name).items
            for i in (0, 1)
        )
        prompts = collate_prompts([target.prompt for target in targets], padding, name)
        weight = np.full(len(targets), weights, np.float32)
        return ProgramTargets(prompts, tokens, texts, lengthened(weight, len(tokens)))

    def has_tokens_for(self, sketch: Sketch) -> bool:
        return all(part.module in self._writable for part in sketch.postorder())

    def _has_its_texts(self, target: ProgramTarget) -> bool:
        """Whether each text of the program is the sense of some word of the question."""
        lexicon, ids = self._generator.lexicon, self._generator.text_ids
        words = [lexicon.words[i] for i in target.prompt.words]
        return all(
            any(ids.get(lexicon.sense(lexicon.modules[token], w) or "") == text for w in words)
            for token, text in zip(*self._encode(target.program), strict=True)
            if text != IGNORED
        )

    def _tokens_and_texts(self, program: Node | Sketch | None) -> tuple[list[int], list[int]]:
        if program is None:
            return [], []
        generator, vocabulary = self._generator, self._vocabulary
        if isinstance(program, Sketch):
            calls = [(token.module, token.text) for token in program.postorder()]
        else:
            nodes = list(Program([program]).nodes())
            _require_writable(generator, program, nodes)
            calls = [
                (n.module, n.argument and vocabulary.read(n.module, n.argument)) for n in nodes
            ]
        return (
            [*(generator.lexicon.modules.index(module) for module, _ in calls), generator.end],
            [*(generator.text_ids.get(text or "", IGNORED) for _, text in calls), IGNORED],
        )


def _require_writable(generator: ProgramGenerator, program: Node, nodes: list[Node]) -> None:
    if len(nodes) > generator.limit:
        cause = f"model.max_modules is {generator.limit}"
    elif missing := [n.module for n in nodes if n.module not in generator.lexicon.modules]:
        cause = f"it has no token for {missing[0]}"
    else:
        return
    raise NmnError(f"the generator cannot write {shortened(infix(program))}: {cause}")
