"""What one training step minimises: the sum of the answer's loss and the generator's."""

import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from random import Random

import numpy as np
import torch
from torch import Tensor

from corefnmn.config import TrainingConfig
from corefnmn.data.dialogs import Example, Wording, without_refer
from corefnmn.data.splits import Split
from corefnmn.generator import Prompt, Start
from corefnmn.lexicon import MAX_WORDS
from corefnmn.network import Network
from corefnmn.teaching import Lesson, Teacher
from nmn_lang.backend.calls import Images
from nmn_lang.tree import Node


class Objective:
    def __init__(self, network: Network, examples: Split, recipe: TrainingConfig) -> None:
        self._network, self._examples, self._recipe = network, examples, recipe
        self._teacher = Teacher(network) if network.generator else None
        self._dialogs = cache(self._load_dialogs)  # a dialog keeps its compiled table
        self._features: dict[int, Tensor] = {}

    def __call__(
        self, indices: Sequence[int], rng: np.random.Generator
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The losses on these images, by name, and the accuracy of the answers."""
        network, teacher = self._network, self._teacher
        images = self._images(indices, rng)
        dialogs = [dialog for index in indices for dialog in self._dialogs(index)]
        image_of = [row for row, index in enumerate(indices) for _ in self._dialogs(index)]
        losses, spoken = {}, None
        if teacher is not None:
            lessons, rows = teacher.lessons(dialogs)
            taught = teacher.teach(lessons)
            losses = teacher.losses(taught)
            rows = [[] if self._is_written(d) else r for d, r in zip(dialogs, rows, strict=True)]
            spoken = teacher.speak(taught, dialogs, rows)
            extra = self._wordings(teacher, lessons, Random(int(rng.integers(2**63))))
            for some in _by_length(extra):
                more, part = teacher.losses(teacher.teach(some)), len(some) / len(extra)
                losses = {name: losses[name] + part * more[name] for name in losses}
            if not self._recipe.word_supervision:
                del losses["words"]

        scores = network(images, dialogs, image_of, spoken=spoken)  # [rounds, A]
        answers = network.answer_ids([answer for dialog in dialogs for answer in dialog.answers])
        scored = [n not in d.unscored for d in dialogs for n in range(len(d.answers))]
        share = torch.tensor(scored, device=network.device) / sum(scored)
        losses["answer"] = -(scores.gather(1, answers[:, None])[:, 0] * share).sum()
        return losses, ((scores.argmax(1) == answers) * share).sum()

    def _load_dialogs(self, index: int) -> list[Example]:
        config, dialogs = self._network.config, self._examples.dialogs(index)
        if self._recipe.practice and not config.baseline:
            dialogs += self._examples.practice(index)
        return dialogs if config.refer else [dialog.without_refer() for dialog in dialogs]

    def _is_written(self, dialog: Example) -> bool:
        """Whether a dialog is run as if written by hand. That is fixed, so it needs one table."""
        return zlib.crc32("".join(dialog.questions).encode()) < self._recipe.written * 2**32

    def _images(self, indices: Sequence[int], rng: np.random.Generator) -> Images:
        network, recipe = self._network, self._recipe
        if network.encoder.training or recipe.warp or recipe.degrade:
            return network.see(self._examples.augmented(indices, recipe, rng))
        # A fixed encoder gives an unchanged image the same features every time.
        if new := [index for index in indices if index not in self._features]:
            features = network.see(self._examples.pixels(new)).features
            self._features.update(zip(new, features, strict=True))
        return Images(torch.stack([self._features[i] for i in indices]), network.encoder.boxes)

    def _wordings(self, teacher: Teacher, others: list[Lesson], rng: Random) -> list[Lesson]:
        config = self._network.config
        histories = [lesson.prompt.history for lesson in others if lesson.prompt.history] or [()]

        def lesson(wording: Wording) -> Lesson:
            words, program = teacher.ids(wording.text), wording.program
            if program is not None and not config.refer:
                plain = without_refer(program)
                assert isinstance(plain, Node)
                program = plain
            if wording.has_pool:  # a memory is given some other dialog's history
                return Lesson(Prompt(words, Start.LATER_ROUND, rng.choice(histories)), program)
            start = Start.CAPTION if wording.is_caption else Start.FIRST_ROUND
            return Lesson(Prompt(words, start), program)

        lessons = map(lesson, self._examples.wordings(self._recipe.wordings, rng))
        return [x for x in lessons if x.program is None or x.program.size <= config.max_modules]


def _by_length(lessons: list[Lesson]) -> Iterator[list[Lesson]]:
    """The many short lessons apart from the few long ones, which would pad them all."""
    for least, most in ((1, 7), (8, 12), (13, MAX_WORDS)):
        if some := [x for x in lessons if least <= len(x.prompt.words) <= most]:
            yield some
