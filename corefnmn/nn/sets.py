"""The `sets` library: a map is a fuzzy set of cells, so modules compose in any shape.

Exclude has no network; the compiler lowers it to Find, Not and And. A context is a score for each
answer. Shapes are named as in `nmn_lang.backend.calls`; H is the hidden size, A the answers.
"""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, logsigmoid, pad

from corefnmn.core.config import ModelConfig
from corefnmn.nn.answer_format import AnswerFormat
from corefnmn.nn.boxes import centres_and_sides, geometry
from corefnmn.nn.library import ModuleLibrary
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.calls import Calls, Entries
from nmn_lang.backend.fuzzy import TINY, fuzzy_sets, safe_log
from nmn_lang.backend.values import NEVER

_OWN = ("Refer", "Exist", "Count")  # where this library differs from fuzzy_sets
_GAIN = 10  # a plain vector times this learns about as fast as a layer's output
_EMPTY = 1e-3  # added to the size of Describe's map, which may be 0
_PAIR_GAIN = 0.25  # in `RegionRelocate`, so that the simpler term learns first
_MOST_PRESUPPOSED = 8.0  # in log-odds
_TINY_MATRIX = 25  # rows, up to which bmm is slower than a product and a sum


def _sparsity_offset(config: ModelConfig) -> float:
    """Taken off a first bias, so that a large grid starts with no more cells lit than 4x4 does."""
    return math.log(max(1, config.positions / 16))


class Find(nn.Module):
    """Which digits are red? y = sigmoid(conv2(conv1(x_vis) ⊙ W x_txt))."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.image = nn.Linear(config.feature_size, config.hidden_size)
        self.text = nn.Linear(config.text_size, config.hidden_size)  # conv2 is folded into W
        # Most cells are not what is looked for.
        self.bias = nn.Parameter(torch.tensor(-1.5 - _sparsity_offset(config)))

    def forward(self, calls: Calls) -> Tensor:  # [n, N]
        scores = calls.match(calls.images.features, self.text, projection=self.image)
        return torch.sigmoid(scores + self.bias)


class Relocate(nn.Module):
    """What is to the left of it? The text picks a kernel over offsets, which moves every cell."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.offset = nn.Sequential(nn.Linear(2, size), nn.ReLU(), nn.Linear(size, size), nn.ReLU())
        self.text = nn.Linear(config.text_size, size)
        self.bias = nn.Parameter(torch.tensor(-3.0 - _sparsity_offset(config)))

    def hoist(self, calls: Calls) -> Tensor:  # [n, N from, N to]
        centre, size = centres_and_sides(calls.images.boxes)  # [B, N, 2]
        size = size.clamp(min=TINY)
        offset = (centre[:, None] - centre[:, :, None]) / size[:, :, None]  # in cells
        pairs = self.offset(offset.flatten(1, 2))  # [B, N * N, H]
        if len(pairs) == 1:  # on a grid, a kernel depends on the text alone
            kernels = calls.read(lambda text: (self.text(text) @ pairs[0].T + self.bias).sigmoid())
        else:
            kernels = (calls.match(pairs, self.text) + self.bias).sigmoid()
        return kernels.view(-1, *offset.shape[1:3])

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        assert calls.hoisted is not None
        if a.shape[1] <= _TINY_MATRIX:
            return (a[..., None] * calls.hoisted).sum(1).clamp(max=1)
        return torch.bmm(a[:, None], calls.hoisted).squeeze(1).clamp(max=1)


class RegionRelocate(Relocate):
    """What is behind it? The text scores each pair of regions, from their boxes alone.

    One term compares a learned measure of each box, such as its depth, and so orders all regions.
    The other reads the pair together, for relations such as "near".
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        size = config.hidden_size
        self.offset[0] = nn.Linear(6, size)
        self.measure = nn.Linear(4, size, bias=False)
        self.bend = nn.Sequential(nn.Linear(4, size), nn.GELU(), nn.Linear(size, size, bias=False))

    def hoist(self, calls: Calls) -> Tensor:  # [n, N from, N to]
        places, text = geometry(calls.images.boxes), calls.read(self.text)  # [B, N, 4], [n, H]
        count = places.shape[1]
        measures = calls.dot(self.measure(places) + self.bend(places), text)
        steps = places[:, None] - places[:, :, None]
        pairs = self.offset(torch.cat([steps, steps[..., :2].abs()], 3).flatten(1, 2))
        scores = calls.dot(pairs, text).view(-1, count, count) * _PAIR_GAIN
        scores = scores + measures[:, None] - measures[:, :, None] + self.bias
        return scores.sigmoid() * (1 - torch.eye(count, device=scores.device))


class Refer(nn.Module):
    """What is "it"? Weighs the pool's entries (eq. 1-2); the backend then mixes them (eq. 3).

    s_i = λ (T · fit_i - Δt_i). The fit is a log-probability from the text and the key, plus one
    from how full the entry's map is. It levels off, so among entries that fit only Δt counts.
    T, the largest Δt, lets a fit outweigh any distance in a dialog of any length.

    Text and key are positive features, and their product is the odds that they match. A key is a
    sum over its words, so the odds add up: one word that matches is enough, among any others.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size, self.recency = config.hidden_size, config.recency
        self.word = nn.Linear(config.text_size, size, bias=False)  # for the text and for the keys
        # These are all multiplied by _GAIN. The offsets start low: a high fit has no gradient.
        self.role = nn.Parameter(torch.full((3, size), -0.8))  # other text, a Find's, an answer
        self.kind = nn.Parameter(torch.full((2, size), -0.8))  # a Find, a subject
        self.preference = nn.Parameter(torch.zeros(2))  # for each kind, whatever the text
        self.fullness = nn.Parameter(torch.tensor([0.0, 0.2]))  # weight and bias
        self.sharpness = nn.Parameter(torch.tensor(0.1))  # λ

    def pool_keys(self, entries: Entries) -> Tensor:  # [e, H + 1]: the features, the preference
        # Each distinct word is read once in each role, and each answer once for each kind.
        role = _GAIN * self.role
        words = pad(_positive(self.word(entries.texts)[:, None] + role[:2]), (0, 1))
        rest = _positive(self.word(entries.answers)[:, None] + role[2])
        kind = torch.cat([_positive(_GAIN * self.kind), _GAIN * self.preference[:, None]], dim=1)
        rest = (pad(rest, (0, 1)) + kind).flatten(0, 1)
        keys = rest.index_select(0, 2 * entries.answer + entries.is_subject)
        words = words.flatten(0, 1).index_select(0, 2 * entries.argument + entries.in_find)
        return keys.index_add_(0, entries.entry, words)

    def hoist(self, calls: Calls) -> Tensor:  # [n, E, 4]
        """All that reads no map: the score so far, and three factors of the fullness's term."""
        pool = calls.pool
        assert pool is not None
        features, preference = pool.all_keys.split_with_sizes([self.word.out_features, 1], dim=1)
        odds = calls.match_pool(features, lambda text: _positive(self.word(text)))
        fit = logsigmoid(odds.log()) + pool.spread(preference[:, 0])
        scale, penalty = _GAIN * self.sharpness, torch.zeros_like(fit)
        if self.recency:
            scale, penalty = scale * pool.distance.amax(1, keepdim=True), scale * pool.distance
        score = (scale * fit - penalty).masked_fill(~pool.valid, -torch.inf)
        weight, bias = _GAIN * self.fullness  # of 2 max(a) - 1
        parts = score, scale, 2 * weight, bias - weight
        return torch.stack([part.expand_as(score) for part in parts], dim=2)

    def forward(self, calls: Calls) -> Tensor:  # [n, E]
        pool = calls.pool
        assert pool is not None
        assert pool.maps is not None
        assert calls.hoisted is not None
        score, scale, weight, bias = calls.hoisted.unbind(2)
        fullness = logsigmoid(bias.addcmul(weight, pool.maps.max(-1).values))
        return score.addcmul(scale, fullness).softmax(1)


def _positive(x: Tensor) -> Tensor:
    return x.clamp(-40, 40).exp()  # a product of two still fits a float


class AnswerScores(nn.Module):
    """Spreads a module's log-probabilities of some words [n, words] over all answers [n, A]."""

    places: Tensor

    def __init__(self, net: nn.Module, words: Sequence[str], answers: Sequence[str]) -> None:
        super().__init__()
        self.net, self.answers = net, len(answers)
        places = torch.tensor([answers.index(word) for word in words])
        self.register_buffer("places", places, persistent=False)

    def forward(self, *inputs: object) -> Tensor:
        scores: Tensor = self.net(*inputs)
        return scores.new_full((len(scores), self.answers), NEVER).index_copy(
            1, self.places, scores
        )


class Presupposing(nn.Module):
    """Learns by how much a question makes it likelier that its thing is there at all.

    Find's map is the chance of a thing in any image, and few images have a zebra; but about half of
    the questions about one say yes. It is bounded, so that a clear "no" or "zero" stands.
    """

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net, self.odds = net, nn.Parameter(torch.zeros(()))

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # log-probabilities, of nothing first
        scores: Tensor = self.net(calls, a)
        nothing = scores[:, :1] - _MOST_PRESUPPOSED * torch.tanh(
            _GAIN * self.odds / _MOST_PRESUPPOSED
        )
        return torch.cat([nothing, scores[:, 1:]], 1).log_softmax(1)


class Count(nn.Module):
    """How many digits are red? `fuzzy.Count` without the logarithms, as Find starts sparse."""

    def __init__(self, counts: int) -> None:
        super().__init__()
        self.counts = counts

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # log-probabilities [n, counts]
        total = pad(a.new_ones(1, len(a)), (0, 0, 0, self.counts - 1))  # [counts, n]: 0 so far
        for cell in a.T.contiguous():
            total = torch.lerp(total, pad(total, (0, 0, 1, -1)), cell)
        return safe_log(total.T)


class Describe(nn.Module):
    """What is its color? y = W1 (W2 sum(a ⊙ x_vis) / sum(a) ⊙ W3 x_txt)."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.image = nn.Linear(config.feature_size, config.hidden_size)
        self.text = nn.Linear(config.text_size, config.hidden_size)
        self.answer = nn.Linear(config.hidden_size, len(vocabulary.answers))

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, A]
        weights = a / (a.sum(1, keepdim=True) + _EMPTY)
        features = calls.images.features
        if features.shape[:2].numel() < 2 * len(a):  # positions are few, so project them first
            seen = calls.weighted_sum(features @ self.image.weight.T, weights) + self.image.bias
        else:
            seen = self.image(calls.weighted_sum(features, weights))
        scores: Tensor = self.answer(seen * calls.read(self.text))
        return scores

    def of_each_position(self, calls: Calls) -> Tensor:  # [n, N, A]
        """What `forward` gives for each map of one position, which is what Same needs."""
        seen = linear(calls.images.features, self.image.weight / (1 + _EMPTY), self.image.bias)
        scores: Tensor = self.answer(
            seen.index_select(0, calls.image) * calls.read(self.text)[:, None]
        )
        return scores


class SetsLibrary(ModuleLibrary):
    """`fuzzy_sets`, with learned modules for whatever reads the image or a text."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        algebra, answers, counts = fuzzy_sets(config.logic), vocabulary.answers, vocabulary.counts
        exist, count = algebra["Exist"], cast(nn.Module, Count(len(counts)))
        if config.encoder == "pretrained":
            exist, count = Presupposing(exist), Presupposing(count)
        super().__init__(
            {
                "Find": Find(config),
                "Refer": Refer(config),
                "Relocate": RegionRelocate(config) if config.regions else Relocate(config),
                **{name: net for name, net in algebra.items() if name not in _OWN},
                "Exist": AnswerScores(exist, ("no", "yes"), answers),
                "Count": AnswerScores(count, counts, answers),
                "Describe": Describe(config, vocabulary),
            }
        )
        self.key_size, self.context_size = config.hidden_size + 1, len(vocabulary.answers)
        self.context_format = AnswerFormat(vocabulary, self.context_size)

    def pool_keys(self, entries: Entries) -> Tensor:  # [e, K]
        return cast(Refer, self.nets["Refer"]).pool_keys(entries)

    def context_layer(self, answers: tuple[str, ...], vocabulary: Vocabulary) -> nn.Module:
        return AnswerScores(nn.LogSoftmax(1), answers, vocabulary.answers)

    def answer(self, contexts: Tensor) -> Tensor:  # [n, C] -> log-probabilities [n, A]
        return contexts.log_softmax(1)
