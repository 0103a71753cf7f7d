"""Runs dialogs on their true history, and ranks each round's answer options."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from corefnmn.datasets.visdial.split import Lines, VisDial
from corefnmn.evaluation import ranking
from corefnmn.families.visdial import compiled_batch
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.nn.modes import evaluating, require_numbers
from corefnmn.parsing.generator import Encoded
from corefnmn.parsing.layouts import layout_of
from corefnmn.parsing.span_parser import hardened
from nmn_lang.backend.arrays import Index
from nmn_lang.backend.packing import moved
from nmn_lang.syntax.tree import Node

_VALUES = 2**25  # of the features in one batch
_MOST_DIALOGS = 128


class ScoredBatch(NamedTuple):
    """The ranks and layouts of one batch of dialogs. Only rounds with options are ranked."""

    dialogs: Index
    lines: Lines
    layouts: list[Node]  # [lines] that were run
    alignment: NDArray[np.bool_]  # whether the alignment classifier was right, for each pair
    contexts: Tensor  # of every round, ranked or not
    rounds: Index  # [n] places among the lines
    options: Index  # [n, K] sentences
    scores: NDArray[np.float32]  # [n, K]
    ranks: Index  # [n, K]
    truth: Index  # [n] a place among the options, or -1


def scored(
    network: VisDialNetwork, split: VisDial, dialogs: Index, programs: str
) -> Iterator[ScoredBatch]:
    """Rank the options of these dialogs, a batch at a time.

    `programs` is predicted, soft or gold. Each distinct answer is encoded once.
    """
    config, embedding = network.config, network.generator.embedding
    size = max(1, min(_MOST_DIALOGS, _VALUES // (config.positions * config.feature_size)))
    batches = [dialogs[start : start + size] for start in range(0, len(dialogs), size)]
    answers = np.zeros(0, np.int64)
    for batch in batches:
        answers = np.union1d(answers, _options(split, split.lines(batch))[1])
    with evaluating(network):
        known = (
            network.decoder.encode_candidates(split.sentences(answers), embedding)
            if len(answers)
            else None
        )
    for batch in batches:
        lines = split.lines(batch)
        rounds, options, truth = _options(split, lines)
        ids = split.image_ids[np.stack([batch, (batch + 1) % len(split)])]
        with evaluating(network):
            layouts, outcome = forward(network, split, lines, ids, programs)
            scores = np.zeros(options.shape, np.float32)
            if len(rounds):
                wanted = (
                    np.searchsorted(compiled_batch.groups(lines)[1], rounds),
                    answers.searchsorted(options),
                )
                rows, columns = moved(tuple(map(torch.from_numpy, wanted)), network.device)
                found = network.decoder.scores(outcome.contexts[rows], known, columns, embedding)
                require_numbers(found)
                scores = found.float().cpu().numpy()
        own, other = outcome.alignment.cpu().numpy()[:, ids[0] != ids[1]]
        is_correct = np.concatenate([own > 0, other <= 0])
        yield ScoredBatch(
            dialogs=batch,
            lines=lines,
            layouts=layouts,
            alignment=is_correct,
            contexts=outcome.contexts,
            rounds=rounds,
            options=options,
            scores=scores,
            ranks=ranking.ranks(scores, lines.number[rounds]),
            truth=truth,
        )


def true_ranks_of(batch: ScoredBatch) -> Index:
    """The true answer's rank, in each round of the batch that has one."""
    known = np.flatnonzero(batch.truth >= 0)
    return batch.ranks[known, batch.truth[known]]


def ndcgs_of(batch: ScoredBatch, split: VisDial) -> list[float]:
    """The NDCG of each round of the batch that has dense labels."""
    pairs = zip(batch.lines.number[batch.rounds].tolist(), batch.ranks, strict=True)
    return [ranking.ndcg(ranks, split.dense[line]) for line, ranks in pairs if line in split.dense]


def _options(split: VisDial, lines: Lines) -> tuple[Index, Index, Index]:
    """The rounds to rank, their options, and the true ones."""
    rounds = np.flatnonzero((split.row[lines.number] if split.lists_any else lines.answer) >= 0)
    if not len(rounds):
        return rounds, rounds.reshape(0, 1), rounds
    return rounds, *(split.options if split.lists_any else split.sampled_options)(lines, rounds)


def forward(
    network: VisDialNetwork, split: VisDial, lines: Lines, image_ids: Index, programs: str
) -> tuple[list[Node], compiled_batch.Outcome]:
    """Run one batch, and return the layouts that ran and the network's outputs.

    `image_ids` [2, dialogs] are each dialog's own image, and another for the alignment classifier.
    """
    features, places = split.image_features(image_ids)
    features, text = moved((features, compiled_batch.collate_text(lines)), network.device)
    encoded = compiled_batch.encode_text(network, text)
    if programs == "gold":
        layouts = split.layouts(lines)
        attention = [
            split.word_weights(lines, rows).to(encoded.keys)
            for rows in compiled_batch.groups(lines)
        ]
    else:
        layouts, attention = _predicted(network, lines, encoded.encodings)
        attention = attention if programs == "soft" else list(map(hardened, attention))
    widths = [weights.shape[1] for weights in attention]
    planned = moved(compiled_batch.compile_batch(lines, layouts, widths, places), network.device)
    return layouts, compiled_batch.run(
        network, planned, network.encoder.stored(*features), encoded, attention
    )


def _predicted(
    network: VisDialNetwork, lines: Lines, encodings: list[Encoded]
) -> tuple[list[Node], list[Tensor]]:
    """Generate each line's layout, and the word attention of the captions and the questions."""
    generator, layouts, attention = network.generator, dict[int, Node | None](), []
    for rows, encoded in zip(compiled_batch.groups(lines), encodings, strict=True):
        decoded = generator.generate(encoded)  # under the masks, so it is well-typed
        attention.append(decoded.attention)
        distinct, which = np.unique(decoded.tokens.cpu().numpy(), axis=0, return_inverse=True)
        trees = [
            layout_of([generator.signatures[t] for t in tokens if t != generator.end])
            for tokens in distinct.tolist()
        ]
        layouts |= dict(zip(rows.tolist(), map(trees.__getitem__, which.ravel()), strict=True))
    return [tree for _, tree in sorted(layouts.items()) if tree is not None], attention
