"""Sentences of very different lengths, through an LSTM that spends little on padding."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from corefnmn.core.sentences import Sentences, last_states
from nmn_lang.backend.arrays import Index
from nmn_lang.backend.calls import rows_of

_EDGES = (0, 3, 6, 10, 16, 2**31)  # of the groups' lengths
_STATES_KEPT = 2**23


class LengthBuckets(NamedTuple):
    """Sentences in groups of like length."""

    groups: tuple[Sentences, ...]
    row: Tensor  # each sentence's, among the groups laid end to end


def by_length(sentences: Sentences) -> LengthBuckets:
    """Bucket sentences, which must be on the host, by their length."""
    items, lengths = (tensor.numpy() for tensor in sentences)
    members = (
        np.flatnonzero((low < lengths) & (lengths <= high)) for low, high in pairwise(_EDGES)
    )
    groups: list[Index] = [rows for rows in members if len(rows)]
    cut = ((items[rows, : lengths[rows].max()], lengths[rows]) for rows in groups)
    return LengthBuckets(
        tuple(Sentences(*map(torch.from_numpy, arrays)) for arrays in cut),
        torch.from_numpy(np.argsort(np.concatenate(groups))),
    )


def bags(sentences: Sentences, vectors: Tensor) -> Tensor:
    """Bags of words [n, T]: each sentence's sum of `vectors` [n, L, T], over √length."""
    roots = sentences.lengths[:, None].to(vectors.dtype).sqrt()
    return (vectors * sentences.mask[..., None]).sum(1) / roots


def encode_sentences(
    sentences: LengthBuckets, embedding: nn.Module, lstm: nn.LSTM
) -> tuple[Tensor, Tensor]:
    """Each sentence's last LSTM state [n, G], and its bag of words [n, T]."""
    states, sums = [], []
    for group in sentences.groups:
        vectors = embedding(group.items)
        states.append(_last(lstm, vectors, group.lengths))
        sums.append(bags(group, vectors))
    row = sentences.row
    return torch.cat(states).index_select(0, row), torch.cat(sums).index_select(0, row)


def _last(lstm: nn.LSTM, vectors: Tensor, lengths: Tensor) -> Tensor:
    """The LSTM's last states. On a CPU, a large batch is split and gradient-checkpointed.

    At the paper's sizes, a batch's options would leave 6 GB of gates for the backward pass.
    """

    def run(inputs: Tensor, input_lengths: Tensor) -> Tensor:
        return last_states(lstm(inputs)[0], input_lengths)

    rows = max(1, _STATES_KEPT // (vectors.shape[1] * lstm.hidden_size * lstm.num_layers))
    if len(vectors) <= rows or not (vectors.is_cpu and torch.is_grad_enabled()):
        return run(vectors, lengths)
    parts = zip(torch.split(vectors, rows), torch.split(lengths, rows), strict=True)
    return torch.cat([checkpoint(run, *part, use_reentrant=False) for part in parts])


def history_bags(words: Tensor, histories: Sentences) -> Tensor:
    """One bag for each history, whose items are rows of the bags `words`."""
    return bags(histories, rows_of(words, histories.items))
