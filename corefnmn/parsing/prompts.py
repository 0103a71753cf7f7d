"""What the generator is given to read, and many of those as tensors on the host."""

from collections.abc import Hashable, Sequence
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.compiler.masks import Goal

Sentence = tuple[int, ...]


class Start(IntEnum):
    """What is to be written. The decoder is told, and each has masks of its own."""

    FIRST_ROUND = 0  # the pool is empty
    LATER_ROUND = 1
    CAPTION = 2

    @property
    def goal(self) -> Goal:
        return "attention" if self is Start.CAPTION else "context"


class Prompt(NamedTuple):
    words: Sentence
    start: Start
    history: tuple[Sentence, ...] = ()  # each earlier question with its answer, for the memory


class Sentences(NamedTuple):
    items: Tensor  # [n, longest]
    lengths: Tensor  # [n], at least 1

    @property
    def mask(self) -> Tensor:
        """[n, longest], false on the padding."""
        return torch.arange(self.items.shape[1], device=self.items.device) < self.lengths[:, None]


class Prompts(NamedTuple):
    words: Sentences
    start: Tensor  # [q]
    rounds: Sentences  # the distinct rounds of all the histories
    history: Sentences  # [q, ..] rows of `rounds`


def batched(prompts: Sequence[Prompt], padding: Padding = UNPADDED, name: Hashable = "") -> Prompts:
    rows: dict[Sentence, int] = {(0,): 0}  # every history starts with a blank, so none is empty
    histories = [[0, *(rows.setdefault(h, len(rows)) for h in p.history)] for p in prompts]
    words = sentences([prompt.words for prompt in prompts], 0, padding, (name, "words"))
    return Prompts(
        words,
        lengthened(np.array([prompt.start for prompt in prompts], np.int64), len(words.items)),
        sentences(list(rows), 0, padding, (name, "rounds")),
        sentences(histories, 0, padding, (name, "history")),
    )


def sentences(
    rows: Sequence[Sequence[int]], fill: int, padding: Padding, name: Hashable
) -> Sentences:
    lengths = np.zeros(padding.size((name, "rows"), len(rows)), np.int64)
    lengths[: len(rows)] = list(map(len, rows))
    table = np.full((len(lengths), padding.size((name, "width"), lengths.max(initial=1))), fill)
    table[np.arange(table.shape[1]) < lengths[:, None]] = list(chain.from_iterable(rows))
    return Sentences(torch.from_numpy(table), torch.from_numpy(lengths.clip(min=1)))
