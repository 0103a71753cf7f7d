"""Probabilities over words, as a tensor, so that a gradient can pass from an answer to a head."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad


class Distribution(NamedTuple):
    """One call's candidate answers, with their probabilities. These may sum to less than 1."""

    words: tuple[str, ...]
    chances: Tensor  # [words]

    @property
    def yes(self) -> Tensor:
        return self.chances[self.words.index("yes")]

    @property
    def likeliest(self) -> str:
        return self.words[int(self.chances.argmax())]

    def of(self, words: Sequence[str]) -> Tensor:
        """The probabilities of these words. One that is no candidate has 0."""
        places = {word: place for place, word in enumerate(self.words)}
        return pad(self.chances, (0, 1))[[places.get(word, -1) for word in words]]

    def over(self, words: Sequence[str]) -> "Distribution":
        """With these words as its candidates. It is not normalized again."""
        return Distribution(tuple(words), self.of(words))


def certain(word: str) -> Distribution:
    return Distribution((word,), torch.ones(1))
