"""Each training step's batch, as tensors on the host.

A batch depends on the seed and the step alone. So a resumed run is the same, any process can make
any batch, and several processes' shards add up to the batch of one.
"""

from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corefnmn.core.config import ModelConfig, TrainingConfig
from corefnmn.core.sketch import Sketch, in_plain_modules
from corefnmn.datasets import augment
from corefnmn.datasets.dialogs import Dialogs, Wording, without_refer
from corefnmn.datasets.jsonl.split import JsonLines
from corefnmn.datasets.split import Split
from corefnmn.families.classifier.baselines import BaselineBatch, baseline_batch
from corefnmn.families.classifier.compiled_batch import CompiledBatch, compile_batch
from corefnmn.families.classifier.map_targets import MapCollator, MapTargets
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.parsing.program_targets import ProgramCollator, ProgramTarget, ProgramTargets
from corefnmn.parsing.prompts import Prompt, Start
from corefnmn.text.lexicon import UNKNOWN
from corefnmn.training.sampling import step_indices
from corefnmn.training.world import SINGLE_PROCESS, World
from nmn_lang.backend.arrays import Index
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.syntax.tree import Node


class Batch(NamedTuple):
    """One process's shard of a training step."""

    indices: Tensor  # [B] the images' places in the split
    fetched: Tensor  # what the split renders the images from
    noise: augment.Noise
    compiled: CompiledBatch | BaselineBatch
    weight: Tensor  # [rounds] in the answers' loss, which sums to 1 over all processes
    targets: tuple[ProgramTargets, ...]  # the open texts of `compiled` come from the first
    questions: Tensor  # [] how many rounds are the data set's, and not for practice
    frozen: FrozenFeatures | None  # the images' features, if the encoder is pretrained
    maps: MapTargets | None  # if the data's maps and objects are targets


class Batches:
    """From a step's number to its `Batch`."""

    def __init__(
        self,
        network: ClassifierNetwork,
        examples: Split,
        recipe: TrainingConfig,
        seed: int,
        world: World = SINGLE_PROCESS,
    ) -> None:
        self._network, self._examples, self._recipe = network, examples, recipe
        self._seed, self._world = seed, world
        generator = network.generator
        self._collator = ProgramCollator(generator, network.vocabulary) if generator else None
        self._map_collator = None
        if recipe.map_supervision and isinstance(examples, JsonLines):
            self._map_collator = MapCollator(network, examples)

    def __call__(
        self,
        step: int,
        padding: Padding = UNPADDED,
        label: Callable[[Dialogs], Dialogs] | None = None,
    ) -> Batch:
        """`label` gives a program to each round that lacks one."""
        network, recipe, config = self._network, self._recipe, self._network.config
        rng = np.random.default_rng([self._seed, 0, step])
        indices = step_indices(len(self._examples), recipe.batch_size, self._seed, step)
        shard = self._world.shard(len(indices))
        noise = augment.draw(recipe, len(indices), rng, shard)

        practice = recipe.practice and not config.baseline
        whole = self._examples.dialogs(indices, practice)
        if practice and recipe.dialogs_every > 1:
            whole = self._examples.thinned(whole, recipe.dialogs_every)
        whole = whole if config.refer else whole.without_refer()
        image = whole.image[whole.dialog]
        mine = (shard.start <= image) & (image < shard.stop)
        dialogs = whole.only(mine)
        dialogs = replace(dialogs, image=dialogs.image - shard.start)
        dialogs = label(dialogs) if label else dialogs
        targets: tuple[ProgramTargets, ...] = ()
        target = None
        if self._collator is not None:
            written = (rng.random(len(whole.image)) < recipe.written)[whole.dialog][mine]
            targets, target = self._targets(self._collator, whole, dialogs, rng, padding)
            target[written] = -1
        compiled: CompiledBatch | BaselineBatch
        if config.baseline:
            compiled = baseline_batch(dialogs, network.vocabulary, padding)
        else:
            compiled = compile_batch(
                dialogs,
                network.vocabulary,
                target=target,
                padding=padding,
                with_strings=bool(config.modules),
            )
        assert compiled.answers is not None
        weight = dialogs.columns.scored[dialogs.rounds] / whole.columns.scored.sum()
        views = None
        if recipe.views:
            drawn = np.random.default_rng([self._seed, 6, step])
            views = drawn.integers(recipe.views + 1, size=len(indices))[shard].tolist()
        frozen, maps = self._examples.features(indices[shard], views), None
        if self._map_collator is not None:
            maps = self._map_collator(indices[shard], frozen, [self._seed, 5, step], len(indices))
        needs_pixels = frozen is None or config.modules  # a plug-in may read them
        return Batch(
            indices=torch.tensor(indices[shard]),
            fetched=self._examples.fetch(indices[shard]) if needs_pixels else torch.empty(0),
            noise=noise,
            compiled=compiled,
            weight=lengthened(weight.astype(np.float32), len(compiled.answers)),
            targets=targets,
            questions=torch.tensor(float((dialogs.columns.type >= 0).sum())),
            frozen=frozen,
            maps=maps,
        )

    def _targets(
        self,
        collator: ProgramCollator,
        whole: Dialogs,
        dialogs: Dialogs,
        rng: np.random.Generator,
        padding: Padding,
    ) -> tuple[tuple[ProgramTargets, ...], Index]:
        """The generator's targets, and each statement's place in their first group.

        Further wordings that are longer than the dialogs' own get a second group, so that they do
        not lengthen the padding of the first.
        """
        targets, place = collator.targets(dialogs)
        weights = np.bincount(place[place >= 0]) / max(1, (whole.columns.question >= 0).sum())
        if self._recipe.word_supervision:  # attention cannot give a text that the question lacks
            place[~np.array([*map(collator.has_its_texts, targets), True])[place]] = -1
        if not targets:  # the generator still needs one; it has no weight
            targets, weights = [ProgramTarget(Prompt((0,), Start.FIRST_ROUND), None)], np.zeros(1)
        words = max(len(target.prompt.words) for target in targets)
        modules = max(map(_size, targets))
        long: list[ProgramTarget] = []
        first, count = int(rng.integers(2**62)), self._recipe.wordings
        seeds = range(first, first + count)[self._world.shard(count)]
        for target in wording_targets(self._examples, collator, whole, seeds, self._network.config):
            fits = len(target.prompt.words) <= words and _size(target) <= modules
            (targets if fits else long).append(target)
        each = 1 / max(1, self._recipe.wordings)
        weights = np.pad(weights, (0, len(targets) - len(weights)), constant_values=each)
        groups = [collator.collate(targets, weights, padding, "targets")]
        if padding.size("long targets", len(long)):
            groups.append(collator.collate(long, each, padding, "long"))
        return tuple(groups), place


def wording_targets(
    examples: Split, collator: ProgramCollator, whole: Dialogs, seeds: range, config: ModelConfig
) -> list[ProgramTarget]:
    """For each seed, a question without an image, in another wording than the data set's own."""
    histories = [*collator.histories(whole).values()] or [()]
    targets = []
    for rng in map(Random, seeds):
        if (wording := examples.wording(rng)) is None:
            continue
        words = collator.word_ids(wording.text)
        if wording.has_pool:  # a memory is given some other dialog's history
            prompt = Prompt(words, Start.LATER_ROUND, rng.choice(histories))
        else:
            prompt = Prompt(words, Start.CAPTION if wording.is_caption else Start.FIRST_ROUND)
        targets.append(ProgramTarget(prompt, _taught_program(wording, collator, config)))
    return [target for target in targets if _size(target) <= config.max_modules]


def _taught_program(
    wording: Wording, collator: ProgramCollator, config: ModelConfig
) -> Node | Sketch | None:
    """A generator that lacks the words or the tokens for a sketch is taught to decline it."""
    program = wording.program
    if program is not None and not config.refer:
        program = _without_refer(program)
    if not isinstance(program, Sketch):
        return program
    if collator.word_ids(wording.text).count(0) > wording.text.count(UNKNOWN):
        return None
    if collator.has_tokens_for(program):
        return program
    plain = in_plain_modules(program)
    return plain if collator.has_tokens_for(plain) else None


def _without_refer(program: Node | Sketch) -> Node | Sketch:
    if isinstance(program, Sketch):
        return program.mapped(lambda s: s._replace(module="Find") if s.module == "Refer" else s)
    plain = without_refer(program)
    assert isinstance(plain, Node)
    return plain


def _size(target: ProgramTarget) -> int:
    return 0 if target.program is None else target.program.size
