"""The paper's modules that need no weights: set algebra on maps, Exist, Count and Refer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from nmn_lang.backend.calls import Calls, Entries
from nmn_lang.backend.store import Algebra

TINY = 1e-8  # keeps logarithms and quotients of empty maps finite


class FuzzySetModule(nn.Module):
    """A module of `fuzzy_sets`. It has no weights, and reads no text vector itself.

    `is_product` chooses the logic: products of probabilities, in place of minima and maxima.
    """

    def __init__(self, is_product: bool = False) -> None:
        super().__init__()
        self.is_product = is_product


class Not(FuzzySetModule):
    """Which things are not red? y = 1 - a."""

    def forward(self, calls: Calls, a: Tensor) -> Tensor:
        return 1 - a


class And(FuzzySetModule):
    """Which things are red cubes? y = min(a, b), or a b."""

    def forward(self, calls: Calls, a: Tensor, b: Tensor) -> Tensor:
        return a * b if self.is_product else torch.minimum(a, b)


class Or(FuzzySetModule):
    """Which things are red or blue? y = max(a, b), or 1 - (1 - a)(1 - b)."""

    def forward(self, calls: Calls, a: Tensor, b: Tensor) -> Tensor:
        return 1 - (1 - a) * (1 - b) if self.is_product else torch.maximum(a, b)


def _shares(gradient: Tensor, lead: Tensor) -> tuple[Tensor, Tensor]:
    """A gradient goes to the first input where it leads, or else to the second. Ties halve it."""
    first = gradient.addcmul(gradient, lead.sign()) / 2
    return first, gradient - first


_ALGEBRA: dict[type, Algebra] = {
    Not: Algebra(lambda a: 1 - a, lambda gradient, a: (-gradient,)),
    And: Algebra(torch.minimum, lambda gradient, a, b: _shares(gradient, b - a)),
    Or: Algebra(torch.maximum, lambda gradient, a, b: _shares(gradient, a - b)),
}


def as_algebra(net: nn.Module) -> Algebra | None:
    """What a store can run by itself in the place of this module, if it is Not, min or max."""
    algebra = _ALGEBRA.get(type(net))
    return None if algebra is None or net.is_product else algebra


class Exist(FuzzySetModule):
    """Is anything red? P(yes) = max(a), or 1 - Π (1 - a_i)."""

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # log-probabilities [n, 2]: no, yes
        if self.is_product:  # in logarithms, which keep their gradient on a large grid
            none = safe_log(1 - a).sum(1)
            return torch.stack([none, safe_log(-none.expm1())], dim=1)
        most = a.amax(1)
        return safe_log(torch.stack([1 - most, most], dim=1))


class Count(FuzzySetModule):
    """How many things are red? The distribution of sum(a), if position i counts with chance a_i.

    It is computed in logarithms. An untrained Find lights half of a large grid, and the true count
    is then too unlikely for a float, which would leave it without a gradient.
    """

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # log-probabilities [n, N + 1]
        total = a.new_zeros(1, len(a))  # [counts, n]: surely 0 so far
        for inside, outside in zip(safe_log(a).T, safe_log(1 - a).T, strict=True):
            same, one_more = total + outside, total + inside
            total = torch.cat([same[:1], same[1:].logaddexp(one_more[:-1]), one_more[-1:]])
        return total.T


class Refer(FuzzySetModule):
    """What is "it"? The latest Find with the same text, or else the latest round's subject."""

    def pool_keys(self, entries: Entries) -> Tensor:  # [e, 1]: a Find's text, as a number, or 0
        numbers = _text_numbers(entries.all_strings, entries.argument)
        keys = torch.zeros_like(entries.answer).index_add(0, entries.entry, numbers)
        return (keys * ~entries.is_subject)[:, None]

    def forward(self, calls: Calls) -> Tensor:  # [n, E]
        pool = calls.pool
        assert pool is not None
        wanted = _text_numbers(calls.all_strings, calls.argument)
        matches = pool.spread(pool.all_keys)[..., 0] == wanted[:, None]
        width = matches.shape[1]
        recency = torch.arange(1, width + 1, device=matches.device)
        best = ((recency + width * matches) * pool.valid).argmax(1)
        return one_hot(best, width).to(calls.texts.dtype)


def safe_log(probabilities: Tensor) -> Tensor:
    """A logarithm that is finite at 0, in float16 too, where `TINY` itself is 0."""
    return (probabilities.clamp(min=0) + max(TINY, torch.finfo(probabilities.dtype).tiny)).log()


def _text_numbers(strings: Sequence[str | None], rows: Tensor) -> Tensor:
    """A number from 1 for each of these rows' texts, the same for texts equal but for case."""
    known: dict[str, int] = {}
    numbers = [known.setdefault((text or "").casefold(), len(known) + 1) for text in strings]
    return rows.new_tensor(numbers).index_select(0, rows)
