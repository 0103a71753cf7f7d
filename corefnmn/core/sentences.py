"""Sentences as word ids, and batches of them padded to one length."""

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmn_lang.backend.padding import UNPADDED, Padding

Sentence = tuple[int, ...]


class Sentences(NamedTuple):
    """A padded batch of sequences."""

    items: Tensor  # [n, longest]
    lengths: Tensor  # [n], at least 1

    @property
    def mask(self) -> Tensor:
        """[n, longest], false on the padding."""
        return torch.arange(self.items.shape[1], device=self.items.device) < self.lengths[:, None]


def pad_sentences(
    rows: Sequence[Sequence[int]], fill: int = 0, padding: Padding = UNPADDED, name: Hashable = ""
) -> Sentences:
    """Collate on the host. `name` is what `padding` knows this batch's sizes by."""
    lengths = np.zeros(padding.size((name, "rows"), len(rows)), np.int64)
    lengths[: len(rows)] = list(map(len, rows))
    table = np.full((len(lengths), padding.size((name, "width"), lengths.max(initial=1))), fill)
    table[np.arange(table.shape[1]) < lengths[:, None]] = list(chain.from_iterable(rows))
    return Sentences(torch.from_numpy(table), torch.from_numpy(lengths.clip(min=1)))


def last_states(states: Tensor, lengths: Tensor) -> Tensor:  # [q, L, G] -> [q, G]
    """An LSTM's state at the last word of each padded sentence."""
    return states.take_along_dim((lengths - 1)[:, None, None], 1)[:, 0]
