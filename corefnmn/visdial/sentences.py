"""Sentences of very different lengths, through an LSTM that spends little on padding."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from corefnmn.generator import last_states
from corefnmn.prompts import Sentences
from nmn_lang.backend.arrays import Index
from nmn_lang.backend.calls import rows_of

_EDGES = (0, 3, 6, 10, 16, 2**31)  # of the groups' lengths


class Sorted(NamedTuple):
    groups: tuple[Sentences, ...]
    row: Tensor  # each sentence's, among the groups laid end to end


def by_length(sentences: Sentences) -> Sorted:
    """On the host."""
    items, lengths = (tensor.numpy() for tensor in sentences)
    members = (
        np.flatnonzero((low < lengths) & (lengths <= high)) for low, high in pairwise(_EDGES)
    )
    groups: list[Index] = [rows for rows in members if len(rows)]
    cut = ((items[rows, : lengths[rows].max()], lengths[rows]) for rows in groups)
    return Sorted(
        tuple(Sentences(*map(torch.from_numpy, arrays)) for arrays in cut),
        torch.from_numpy(np.argsort(np.concatenate(groups))),
    )


def bags(sentences: Sentences, vectors: Tensor) -> Tensor:
    """Each one's sum of `vectors` [n, L, T], over the root of its length: [n, T]."""
    words, lengths = sentences
    is_word = torch.arange(words.shape[1], device=words.device) < lengths[:, None]
    return (vectors * is_word[..., None]).sum(1) / lengths[:, None].to(vectors.dtype).sqrt()


def encoded(sentences: Sorted, embedding: nn.Module, lstm: nn.Module) -> tuple[Tensor, Tensor]:
    """Each one's last state [n, G], and its bag of words [n, T]."""
    states, sums = [], []
    for group in sentences.groups:
        vectors = embedding(group.items)
        states.append(last_states(lstm(vectors)[0], group.lengths))
        sums.append(bags(group, vectors))
    row = sentences.row
    return torch.cat(states).index_select(0, row), torch.cat(sums).index_select(0, row)


def recalled(words: Tensor, histories: Sentences) -> Tensor:
    """One bag for each history, whose items are rows of the bags `words`."""
    return bags(histories, rows_of(words, histories.items))
