"""The program generator's input: a question with its history, and batches of those."""

from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from torch import Tensor

from corefnmn.core.sentences import Sentence, Sentences, pad_sentences
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.compiler.masks import Goal


class Start(IntEnum):
    """Where a statement stands in its dialog. It is the decoder's first token, and picks masks."""

    FIRST_ROUND = 0  # the pool is empty
    LATER_ROUND = 1
    CAPTION = 2

    @property
    def goal(self) -> Goal:
        return "attention" if self is Start.CAPTION else "context"


class Prompt(NamedTuple):
    """One question or caption, as word ids."""

    words: Sentence
    start: Start
    history: tuple[Sentence, ...] = ()  # each earlier question with its answer, for the memory


class Prompts(NamedTuple):
    """A batch of q prompts."""

    words: Sentences
    start: Tensor  # [q]
    rounds: Sentences  # the distinct rounds of all the histories
    history: Sentences  # [q, ..] rows of `rounds`


def collate_prompts(
    prompts: Sequence[Prompt], padding: Padding = UNPADDED, name: Hashable = ""
) -> Prompts:
    rows: dict[Sentence, int] = {(0,): 0}  # every history starts with a blank, so none is empty
    histories = [[0, *(rows.setdefault(h, len(rows)) for h in p.history)] for p in prompts]
    words = pad_sentences([prompt.words for prompt in prompts], 0, padding, (name, "words"))
    return Prompts(
        words,
        lengthened(np.array([prompt.start for prompt in prompts], np.int64), len(words.items)),
        pad_sentences(list(rows), 0, padding, (name, "rounds")),
        pad_sentences(histories, 0, padding, (name, "history")),
    )
