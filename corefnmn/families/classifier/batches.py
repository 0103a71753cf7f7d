"""Each training step's batch, as tensors on the host.

A batch depends on the seed and the step alone. So a resumed run is the same, any process can make
any batch, and several processes' parts add up to the batch of one.
"""

from dataclasses import replace
from functools import lru_cache
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corefnmn.core.config import TrainingConfig
from corefnmn.datasets import augment
from corefnmn.datasets.dialogs import Dialogs, without_refer
from corefnmn.datasets.split import Split
from corefnmn.families.classifier.baselines import Asked
from corefnmn.families.classifier.compiled_batch import Work
from corefnmn.families.classifier.network import Network
from corefnmn.families.classifier.program_targets import Lesson, Lessons, Teacher
from corefnmn.parsing.prompts import Prompt, Sentence, Start
from corefnmn.training.world import SINGLE_PROCESS, World
from nmn_lang.backend.arrays import Index
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.syntax.tree import Node


class Batch(NamedTuple):
    indices: Tensor  # [B]
    fetched: Tensor  # what the split renders the images from
    noise: augment.Noise
    work: Work | Asked
    share: Tensor  # [rounds] of the answers' loss over all processes
    lessons: tuple[Lessons, ...]  # the first are those that the work's texts come from
    questions: Tensor  # [] how many rounds are the data set's, and not for practice


class Batches:
    def __init__(
        self,
        network: Network,
        examples: Split,
        recipe: TrainingConfig,
        seed: int,
        world: World = SINGLE_PROCESS,
    ) -> None:
        self._network, self._examples, self._recipe = network, examples, recipe
        self._seed, self._world = seed, world
        self._teacher = Teacher(network) if network.generator else None

    def __call__(self, step: int, padding: Padding = UNPADDED) -> Batch:
        """This process's part of a step's batch."""
        network, recipe, config = self._network, self._recipe, self._network.config
        rng = np.random.default_rng([self._seed, 0, step])
        indices = step_indices(len(self._examples), recipe.batch_size, self._seed, step)
        part = self._world.shard(len(indices))
        noise = augment.draw(recipe, len(indices), rng, part)

        whole = self._examples.dialogs(indices, recipe.practice and not config.baseline)
        whole = whole if config.refer else whole.without_refer()
        image = whole.image[whole.dialog]
        mine = (part.start <= image) & (image < part.stop)
        dialogs = whole.only(mine)
        dialogs = replace(dialogs, image=dialogs.image - part.start)
        lessons: tuple[Lessons, ...] = ()
        lesson = None
        if self._teacher is not None:
            written = (rng.random(len(whole.image)) < recipe.written)[whole.dialog][mine]
            lessons, lesson = self._lessons(self._teacher, whole, dialogs, rng, padding)
            lesson[written] = -1
        work = network.prepare(dialogs, lesson=lesson, padding=padding)
        assert work.answers is not None
        share = dialogs.columns.scored[dialogs.rounds] / whole.columns.scored.sum()
        return Batch(
            torch.tensor(indices[part]),
            self._examples.fetch(indices[part]),
            noise,
            work,
            lengthened(share.astype(np.float32), len(work.answers)),
            lessons,
            torch.tensor(float((dialogs.columns.type >= 0).sum())),
        )

    def _lessons(
        self,
        teacher: Teacher,
        whole: Dialogs,
        dialogs: Dialogs,
        rng: np.random.Generator,
        padding: Padding,
    ) -> tuple[tuple[Lessons, ...], Index]:
        """The dialogs' lessons with the short wordings; and the long, which would pad them all."""
        lessons, lesson = teacher.lessons(dialogs)
        weights = np.bincount(lesson[lesson >= 0]) / max(1, (whole.columns.question >= 0).sum())
        if self._recipe.word_supervision:  # attention cannot give a text that the question lacks
            lesson[~np.array([*map(teacher.has_its_texts, lessons), True])[lesson]] = -1
        if not lessons:  # the generator still needs one; it has no weight
            lessons, weights = [Lesson(Prompt((0,), Start.FIRST_ROUND), None)], np.zeros(1)
        words = max(len(x.prompt.words) for x in lessons)
        modules = max((x.program.size for x in lessons if x.program is not None), default=0)
        long: list[Lesson] = []
        for x in self._wordings(teacher, whole, int(rng.integers(2**62))):
            fits = len(x.prompt.words) <= words and (x.program is None or x.program.size <= modules)
            (lessons if fits else long).append(x)
        each = 1 / max(1, self._recipe.wordings)
        weights = np.pad(weights, (0, len(lessons) - len(weights)), constant_values=each)
        groups = [teacher.batched(lessons, weights, padding, "lessons")]
        if padding.size("long lessons", len(long)):
            groups.append(teacher.batched(long, each, padding, "long"))
        return tuple(groups), lesson

    def _wordings(self, teacher: Teacher, whole: Dialogs, seed: int) -> list[Lesson]:
        config = self._network.config
        histories: list[tuple[Sentence, ...]] = [*teacher.histories(whole).values()] or [()]

        def lesson(rng: Random) -> Lesson | None:
            if (wording := self._examples.wording(rng)) is None:
                return None
            words, program = teacher.ids(wording.text), wording.program
            if program is not None and not config.refer:
                plain = without_refer(program)
                assert isinstance(plain, Node)
                program = plain
            if wording.has_pool:  # a memory is given some other dialog's history
                return Lesson(Prompt(words, Start.LATER_ROUND, rng.choice(histories)), program)
            start = Start.CAPTION if wording.is_caption else Start.FIRST_ROUND
            return Lesson(Prompt(words, start), program)

        seeds = range(seed, seed + self._recipe.wordings)[self._world.shard(self._recipe.wordings)]
        lessons = filter(None, map(lesson, map(Random, seeds)))
        return [x for x in lessons if x.program is None or x.program.size <= config.max_modules]


def step_indices(count: int, batch_size: int, seed: int, step: int) -> list[int]:
    """A step's images, from one shuffled pass over the data after another."""
    places = range(step * batch_size, (step + 1) * batch_size)
    return [_shuffled(count, seed, place // count)[place % count] for place in places]


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    order: list[int] = np.random.default_rng([seed, 1, epoch]).permutation(count).tolist()
    return order
