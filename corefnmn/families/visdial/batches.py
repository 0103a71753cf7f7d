"""Collates VisDial's training batches. A batch depends only on the seed and the step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from corefnmn.core.config import TrainingConfig
from corefnmn.core.sentences import Sentences
from corefnmn.datasets.visdial.split import FeatureBatch, Lines, VisDial
from corefnmn.families.visdial import compiled_batch
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.families.visdial.sentences import LengthBuckets, by_length
from corefnmn.training.sampling import step_indices
from corefnmn.training.world import SINGLE_PROCESS, World
from nmn_lang.backend.arrays import Index
from nmn_lang.backend.padding import UNPADDED, Padding


class Gold(NamedTuple):
    """The program generator's targets, for a batch's captions or for its questions."""

    tokens: Tensor  # [q, S], each with one END, then -100
    words: Tensor  # [q, S, L] uniform over each text's words; 0 where it has none
    written: Tensor  # [q] bool: whether it runs on those, and not on the generator's attention
    share: Tensor  # [] one line's weight in the loss: 1 / the lines of all ranks


class Answers(NamedTuple):
    """The answer decoder's targets for each round of a batch."""

    # The distinct answers; or, for a generative decoder and no options, each round's true one.
    candidates: LengthBuckets | Sentences
    options: Tensor | None  # [rounds, K] rows of those; None if every round has them all
    truth: Tensor  # [rounds] a place among its options; or [rounds, K], a distribution over them
    share: Tensor  # [rounds] weights in the loss; 0 without an answer


class DenseAnswers(NamedTuple):
    """The targets of those rounds of a batch that have dense labels."""

    rounds: Tensor  # their places among the batch's rounds
    answers: Answers


class Batch(NamedTuple):
    """Everything that `VisDialObjective` reads in one training step."""

    features: FeatureBatch
    text: compiled_batch.DialogText
    gold: tuple[Gold, ...]
    compiled: compiled_batch.CompiledBatch
    answers: Answers | None  # None if only the dense labels count
    dense: DenseAnswers | None
    aligned: Tensor  # [dialogs] each one's share in the alignment loss


@dataclass(frozen=True)
class Batches:
    """Makes the batch of any training step."""

    network: VisDialNetwork
    examples: VisDial
    recipe: TrainingConfig
    seed: int
    world: World = SINGLE_PROCESS

    def __call__(self, step: int, padding: Padding = UNPADDED) -> Batch:
        """This rank's shard of the step's batch. It is never padded."""
        examples, recipe = self.examples, self.recipe
        rng = np.random.default_rng([self.seed, 0, step])
        whole = self._dialogs(recipe.batch_size, step)
        part = self.world.shard(len(whole))
        lines, written = examples.lines(whole[part]), rng.random(len(whole)) < recipe.written
        all_rounds = examples.rounds_of(whole)

        # The order is random, so the next dialog's image is a random one, and is already at hand.
        others = np.roll(whole, -1)
        if len(whole) == 1:
            others = self._dialogs(1, step + 1)
        ids = examples.image_ids[np.stack([whole, others])]
        features, images = examples.image_features(ids[:, part])
        counts = len(whole), len(all_rounds)
        gold = tuple(
            self._gold(lines, rows, written[part], count)
            for rows, count in zip(compiled_batch.groups(lines), counts, strict=True)
        )
        widths = [group.tokens.shape[1] for group in gold]
        return Batch(
            features=features,
            text=compiled_batch.collate_text(lines),
            gold=gold,
            compiled=compiled_batch.compile_batch(lines, examples.layouts(lines), widths, images),
            answers=self._answers(lines, all_rounds, rng) if recipe.dense < 1 else None,
            dense=self._dense_answers(lines, all_rounds) if recipe.dense else None,
            aligned=torch.from_numpy(((ids[0] != ids[1])[part] / len(whole)).astype(np.float32)),
        )

    def _dialogs(self, count: int, step: int) -> Index:
        """A step's dialogs. To learn from dense labels, it takes only those that have some."""
        pool = self.examples.with_dense if self.recipe.dense else np.arange(len(self.examples))
        return pool[step_indices(len(pool), count, self.seed, step)]

    def _dense_answers(self, lines: Lines, all_rounds: Index) -> DenseAnswers:
        examples, rounds = self.examples, compiled_batch.groups(lines)[1]
        places = np.flatnonzero([line in examples.dense for line in lines.number[rounds]])
        relevance = np.stack([examples.dense[line] for line in lines.number[rounds[places]]])
        targets = (relevance / relevance.sum(1, keepdims=True)).astype(np.float32)
        listed, _ = examples.options(lines, rounds[places])
        distinct, rows = np.unique(listed, return_inverse=True)
        sentences = examples.sentences(distinct)
        is_generative = self.network.config.decoder == "generative"
        count = sum(line in examples.dense for line in all_rounds)
        answers = Answers(
            candidates=sentences if is_generative else by_length(sentences),
            options=torch.from_numpy(rows.reshape(listed.shape)),
            truth=torch.from_numpy(targets),
            share=torch.full((len(places),), 1 / count),
        )
        return DenseAnswers(torch.from_numpy(places), answers)

    def _gold(self, lines: Lines, rows: Index, written: NDArray[np.bool_], count: int) -> Gold:
        tokens, words = self.examples.programs(lines, rows)
        is_written = torch.from_numpy(written[lines.dialog[rows]])
        return Gold(tokens, words, is_written, torch.tensor(1 / count))

    def _answers(self, lines: Lines, all_rounds: Index, rng: np.random.Generator) -> Answers:
        examples, rounds = self.examples, compiled_batch.groups(lines)[1]
        answer, all_rounds = lines.answer[rounds], all_rounds[examples.answer[all_rounds] >= 0]
        share = torch.from_numpy(((answer >= 0) / max(1, len(all_rounds))).astype(np.float32))
        answer, options = answer.clip(min=0), None
        if self.network.config.decoder == "generative":
            return Answers(examples.sentences(answer), None, torch.from_numpy(answer), share)
        if examples.has_options:
            listed, truth = examples.options(lines, rounds)
            distinct, rows = np.unique(listed, return_inverse=True)
            options, truth = torch.from_numpy(rows.reshape(listed.shape)), truth.clip(min=0)
        else:  # every round competes with the batch's answers, and with plausible others
            drawn = examples.plausible_answers(all_rounds, self.recipe.negatives, rng)
            distinct = np.unique(np.concatenate([examples.answer[all_rounds], drawn]))
            distinct = distinct if len(distinct) else answer[:1]  # none is answered, so none counts
            truth = np.searchsorted(distinct, answer).clip(max=len(distinct) - 1)
        candidates = by_length(examples.sentences(distinct))
        return Answers(candidates, options, torch.from_numpy(truth), share)
