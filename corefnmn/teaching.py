"""The generator led along known programs: its losses, and the texts that it gives modules."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad

from corefnmn.data.dialogs import Example
from corefnmn.generator import Generator, Prompt, Sentence, Start, padded
from corefnmn.network import Network, Spoken
from nmn_lang.errors import NmnError, shortened
from nmn_lang.printers import infix
from nmn_lang.program import Program
from nmn_lang.tree import Node

_NONE = -100  # where there is no target; cross_entropy passes over it


class Lesson(NamedTuple):
    prompt: Prompt
    program: Node | None  # None if no program means the words


class Taught(NamedTuple):
    words: Tensor  # [q, L]
    lengths: Tensor  # [q]
    readable: Tensor  # [q] logits
    tokens: Tensor  # [q, S] the programs, each with one END, then _NONE
    meant: Tensor  # [q, S] each token's text, as a word of the vocabulary, or _NONE
    logits: Tensor  # [q, S, M + 1]
    log_attention: Tensor  # [q, S, L]


class Teacher:
    def __init__(self, network: Network) -> None:
        assert network.generator is not None
        self._network, self._generator = network, network.generator
        self.ids = lru_cache(maxsize=16384)(network.generator.lexicon.ids)
        self._targets = lru_cache(maxsize=16384)(self._spelled_out)

    def lessons(self, dialogs: Sequence[Example]) -> tuple[list[Lesson], list[list[int]]]:
        """The distinct lessons in these dialogs, and for each dialog those of its rounds."""
        places: dict[Lesson, int] = {}
        rows: list[list[int]] = []
        for dialog in dialogs:
            rows.append([])
            history: tuple[Sentence, ...] = ()
            start = Start.FIRST_ROUND
            for question, program, answer in zip(
                dialog.questions, dialog.statements, dialog.answers, strict=False
            ):
                assert isinstance(program, Node)
                lesson = Lesson(Prompt(self.ids(question), start, history), program)
                rows[-1].append(places.setdefault(lesson, len(places)))
                history = self._generator.remembered(history, self.ids(question), answer)
                start = Start.LATER_ROUND
        return list(places), rows

    def teach(self, lessons: Sequence[Lesson]) -> Taught:
        generator, device = self._generator, self._network.device
        encoded = generator.encode([lesson.prompt for lesson in lessons])
        targets = [self._targets(lesson.program) for lesson in lessons]
        tokens, _ = padded([tokens for tokens, _ in targets], _NONE, device)
        meant, _ = padded([meant for _, meant in targets], _NONE, device)
        outputs = generator(encoded, tokens.where(tokens >= 0, generator.end))
        return Taught(encoded.words, encoded.lengths, encoded.readable, tokens, meant, *outputs)

    def losses(self, taught: Taught) -> dict[str, Tensor]:
        """Means over the lessons. `words` is for attention away from the words that mean a text."""
        generator, count = self._generator, len(taught.tokens)
        program = cross_entropy(taught.logits.transpose(1, 2), taught.tokens, reduction="sum")
        has_program = (taught.tokens[:, 0] >= 0).to(taught.readable.dtype)

        where = taught.tokens.clamp(min=0)[..., None], taught.words[:, None]
        fits = generator.senses[where] == taught.meant[..., None]  # [q, S, L]
        ranks = generator.ranks[where].masked_fill(~fits, torch.iinfo(torch.long).max)
        fits = fits & (ranks == ranks.amin(2, keepdim=True))  # "it" before "the digit"
        found = fits.any(2, keepdim=True)  # without such a word, all count, and the loss is 0
        words = -taught.log_attention.masked_fill(found & ~fits, -torch.inf).logsumexp(2).sum()
        return {
            "program": program / count,
            "words": words / count,
            "readable": binary_cross_entropy_with_logits(taught.readable, has_program),
        }

    def speak(
        self, taught: Taught, dialogs: Sequence[Example], rows: Sequence[Sequence[int]]
    ) -> Spoken:
        """`rows` are each dialog's lessons. A dialog with none keeps the words of its programs."""
        network, generator = self._network, self._generator
        tables, seats = [], []
        asked: list[int] = []  # each round's lesson, or -1
        for dialog, lessons in zip(dialogs, rows, strict=True):
            table, places = dialog.open_table if lessons else (dialog.table, [])
            tables.append(table)
            seats += [(lessons[round_], token) for round_, token in places]
            asked += lessons or [-1] * len(table.rounds)
        lesson, token = torch.from_numpy(np.array(seats, int).reshape(-1, 2).T).to(network.device)
        texts = generator.texts(
            taught.words[lesson],
            taught.tokens[lesson, token],
            taught.log_attention[lesson, token].exp(),
            network.embedding.weight,
        )
        questions = network.library.encode_questions(
            generator.embedding(taught.words), taught.lengths
        )
        if questions is not None:
            questions = pad(questions, (0, 0, 0, 1))[asked]
        return Spoken(tables, texts, questions)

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


def _require_writable(generator: Generator, program: Node, nodes: list[Node]) -> None:
    problem = f"the generator cannot write {shortened(infix(program))}"
    if len(nodes) > generator.limit:
        raise NmnError(f"{problem}: model.max_modules is {generator.limit}")
    for node in nodes:
        if node.module not in generator.lexicon.modules:
            raise NmnError(f"{problem}: it has no token for {node.module}")
