"""Sentences of very different lengths, through an LSTM that spends little on padding."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from corefnmn.generator import last_states
from corefnmn.prompts import Sentences
from nmn_lang.backend.arrays import Index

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


def encoded(sentences: Sorted, embedding: nn.Module, lstm: nn.Module) -> Tensor:
    """Each one's last state: [n, G]."""
    states = [last_states(lstm(embedding(words))[0], n) for words, n in sentences.groups]
    return torch.cat(states).index_select(0, sentences.row)
