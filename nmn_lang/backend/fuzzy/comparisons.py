"""The modules that give a truth from other contexts: comparisons, and logic on truths.

Inputs and outputs are log-probabilities, and a truth's are [no, yes]. Both are computed directly,
not one as the rest of the other, so that a confident mistake still has a gradient.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from nmn_lang.backend.calls import Calls
from nmn_lang.backend.fuzzy.algebra import FuzzySetModule
from nmn_lang.backend.values import NEVER


def _exceeds(x: Tensor, y: Tensor, *, or_equals: bool = False) -> Tensor:  # [n, K] twice -> [n]
    """log P(x > y), or log P(x ≥ y), for independent x and y."""
    at_most = y.logcumsumexp(1)
    return (x + (at_most if or_equals else pad(at_most[:, :-1], (1, 0), value=NEVER))).logsumexp(1)


def _others(y: Tensor) -> Tensor:  # [n, K]
    """log(1 - y_i). For the likeliest value that would round to log 0, so the rest are summed."""
    best = y.argmax(1, keepdim=True)
    rest = y.scatter(1, best, NEVER)
    return (-rest.exp()).log1p().scatter(1, best, rest.logsumexp(1, keepdim=True).to(y.dtype))


def _truth(no: Tensor, yes: Tensor) -> Tensor:
    """What is impossible gets one value, however many impossible columns were summed for it."""
    return torch.stack([no, yes], dim=1).clamp(min=NEVER / 2)


class Greater(FuzzySetModule):
    """Are there more red things than blue ones? P(yes) = Σ_{i > j} x_i y_j."""

    def forward(self, calls: Calls, x: Tensor, y: Tensor) -> Tensor:  # [n, 2]
        return _truth(no=_exceeds(y, x, or_equals=True), yes=_exceeds(x, y))


class Less(Greater):
    """Are there fewer than three? x < y is y > x."""

    def forward(self, calls: Calls, x: Tensor, y: Tensor) -> Tensor:  # [n, 2]
        return super().forward(calls, y, x)


class Equal(FuzzySetModule):
    """Are they the same color? P(yes) = Σ x_i y_i, for two truths, numbers or attributes."""

    def forward(self, calls: Calls, x: Tensor, y: Tensor) -> Tensor:  # [n, 2]
        return _truth(no=(x + _others(y)).logsumexp(1), yes=(x + y).logsumexp(1))


class Not(FuzzySetModule):
    """Is there no dog? It swaps no and yes."""

    def forward(self, calls: Calls, x: Tensor) -> Tensor:  # [n, 2]
        return x.flip(1)


class And(FuzzySetModule):
    """Is there both a dog and a cat? P(yes) is the smaller of the two, or their product."""

    def forward(self, calls: Calls, x: Tensor, y: Tensor) -> Tensor:  # [n, 2]
        (x_no, x_yes), (y_no, y_yes) = x.unbind(1), y.unbind(1)
        if self.is_product:
            return torch.stack([x_no.logaddexp(x_yes + y_no), x_yes + y_yes], dim=1)
        return torch.stack([x_no.maximum(y_no), x_yes.minimum(y_yes)], dim=1)


class Or(And):
    """Is there a dog or a cat? x | y is ~(~x & ~y)."""

    def forward(self, calls: Calls, x: Tensor, y: Tensor) -> Tensor:  # [n, 2]
        return super().forward(calls, x.flip(1), y.flip(1)).flip(1)
