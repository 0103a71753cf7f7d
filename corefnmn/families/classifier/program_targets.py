"""The generator led along known programs: its losses, and the texts that it gives modules."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad

from corefnmn.datasets.dialogs import Dialogs
from corefnmn.families.classifier.compiled_batch import Work
from corefnmn.families.classifier.network import Network, Spoken
from corefnmn.parsing.generator import Encoded, ProgramGenerator
from corefnmn.parsing.prompts import Prompt, Prompts, Sentence, Start, batched, sentences
from nmn_lang.backend.arrays import Index, numbered
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

LOSSES = ("program", "words", "readable")
_NONE = -100  # where there is no target; cross_entropy passes over it


class Lesson(NamedTuple):
    prompt: Prompt
    program: Node | None  # None if no program means the words


class Lessons(NamedTuple):
    prompts: Prompts
    tokens: Tensor  # [q, S] the programs, each with one END, then _NONE
    meant: Tensor  # [q, S] each token's text, as a word of the vocabulary, or _NONE
    weight: Tensor  # [q] in the losses


class Taught(NamedTuple):
    lessons: Lessons
    encoded: Encoded
    logits: Tensor  # [q, S, M + 1]
    log_attention: Tensor  # [q, S, L]


class Teacher:
    """`lessons` and `batched` work on the host, and the rest on the network's device."""

    def __init__(self, network: Network) -> None:
        assert network.generator is not None
        self._network, self._generator = network, network.generator
        self.ids = lru_cache(maxsize=16384)(network.generator.lexicon.ids)
        self.has_its_texts = lru_cache(maxsize=16384)(self._has_its_texts)
        self._targets = lru_cache(maxsize=16384)(self._spelled_out)

    def lessons(self, dialogs: Dialogs) -> tuple[list[Lesson], Index]:
        """The distinct lessons in these dialogs, and each statement's, or -1."""
        program, _, question, *_ = dialogs.columns
        asked, later = np.flatnonzero(question >= 0), dialogs.place > 0
        histories = self.histories(dialogs)
        keys = ((question * (program.max() + 1) + program) * 2 + later)[asked]
        first, number = numbered(asked if histories else keys)
        lessons = []
        for row in asked[first].tolist():
            root = dialogs.statement(int(program[row]))
            assert isinstance(root, Node)
            start = Start.LATER_ROUND if later[row] else Start.FIRST_ROUND
            words = self.ids(dialogs.questions[question[row]])
            lessons.append(Lesson(Prompt(words, start, histories.get(row, ())), root))
        lesson = np.full_like(question, -1)
        lesson[asked] = number
        return lessons, lesson

    def _has_its_texts(self, lesson: Lesson) -> bool:
        """Whether each text of the program is the sense of some word of the question."""
        lexicon, ids = self._generator.lexicon, self._network.vocabulary.word_ids
        words = [lexicon.words[i] for i in lesson.prompt.words]
        return all(
            any(ids.get(lexicon.sense(lexicon.modules[token], w) or "") == meant for w in words)
            for token, meant in zip(*self._targets(lesson.program), strict=True)
            if meant != _NONE
        )

    def histories(self, dialogs: Dialogs) -> dict[int, tuple[Sentence, ...]]:
        """What a memory has heard, by the statement that comes next. Empty without a memory."""
        histories: dict[int, tuple[Sentence, ...]] = {}
        _, answer, question, *_ = dialogs.columns
        if self._generator.memory is not None:
            for row in np.flatnonzero((question[:-1] >= 0) & (dialogs.place[1:] > 0)).tolist():
                heard = self.ids(dialogs.questions[question[row]]), dialogs.answers[answer[row]]
                histories[row + 1] = self._generator.remembered(histories.get(row, ()), *heard)
        return histories

    def batched(
        self,
        lessons: Sequence[Lesson],
        weights: ArrayLike = 1,
        padding: Padding = UNPADDED,
        name: Hashable = "",
    ) -> Lessons:
        targets = [self._targets(lesson.program) for lesson in lessons]
        tokens, meant = (
            sentences([target[i] for target in targets], _NONE, padding, name).items for i in (0, 1)
        )
        prompts = batched([lesson.prompt for lesson in lessons], padding, name)
        weight = np.full(len(lessons), weights, np.float32)
        return Lessons(prompts, tokens, meant, lengthened(weight, len(tokens)))

    def teach(self, lessons: Lessons) -> Taught:
        generator, tokens = self._generator, lessons.tokens
        encoded = generator.encode(lessons.prompts)
        outputs = generator(encoded, tokens.masked_fill(tokens < 0, generator.end))
        return Taught(lessons, encoded, *outputs)

    def losses(self, taught: Taught) -> Tensor:
        """Weighted sums, as in LOSSES. `words` is for attention away from what means a text."""
        generator, (_, tokens, meant, weight), encoded = self._generator, *taught[:2]
        program = cross_entropy(taught.logits.transpose(1, 2), tokens, reduction="none").sum(1)
        has_program = (tokens[:, 0] >= 0).to(encoded.readable.dtype)
        readable = binary_cross_entropy_with_logits(encoded.readable, has_program, reduction="none")

        where = tokens.clamp(min=0)[..., None], encoded.words[:, None]
        fits = generator.senses[where] == meant[..., None]  # [q, S, L]
        ranks = generator.ranks[where].masked_fill(~fits, torch.iinfo(torch.long).max)
        fits = fits & (ranks == ranks.amin(2, keepdim=True))  # "it" before "the digit"
        found = fits.any(2, keepdim=True)  # without such a word, all count, and the loss is 0
        words = -taught.log_attention.masked_fill(found & ~fits, -torch.inf).logsumexp(2).sum(1)
        return (torch.stack([program, words, readable]) * weight).sum(1)

    def speak(self, taught: Taught, work: Work) -> Spoken:
        network, generator, encoded = self._network, self._generator, taught.encoded
        lesson, token = work.seats.clamp(min=0).unbind(1)
        seat = lesson * taught.logits.shape[1] + token
        texts = generator.texts(
            encoded.words.index_select(0, lesson),
            taught.lessons.tokens.flatten().index_select(0, seat).clamp(min=0),
            taught.log_attention.flatten(0, 1).index_select(0, seat).exp(),
            network.embedding.weight,
        )
        words = generator.embedding(encoded.words)
        questions = network.library.encode_questions(words, encoded.lengths)
        if questions is not None:
            questions = pad(questions, (0, 0, 1, 0)).index_select(0, work.lesson + 1)
        return Spoken(texts, questions)

    def _spelled_out(self, program: Node | None) -> tuple[list[int], list[int]]:
        if program is None:
            return [], []
        generator, vocabulary = self._generator, self._network.vocabulary
        nodes = list(Program([program]).nodes())
        _require_writable(generator, program, nodes)
        words = [n.argument and vocabulary.read(n.module, n.argument) for n in nodes]
        return (
            [*(generator.lexicon.modules.index(node.module) for node in nodes), generator.end],
            [*(vocabulary.word_ids[word] if word else _NONE for word in words), _NONE],
        )


def _require_writable(generator: ProgramGenerator, program: Node, nodes: list[Node]) -> None:
    if len(nodes) > generator.limit:
        cause = f"model.max_modules is {generator.limit}"
    elif lacking := [n.module for n in nodes if n.module not in generator.lexicon.modules]:
        cause = f"it has no token for {lacking[0]}"
    else:
        return
    raise NmnError(f"the generator cannot write {shortened(infix(program))}: {cause}")
