"""The `paper` library with the `table` equations: Table 1 of Kottur et al. as it is printed.

The table does not say how Find's scores become a map. Here each cell has a sigmoid, so a map can be
empty, and its sum is its size. One equation departs from the table: Not has no norm_L1, which would
shrink Exclude's cells to 1 / 15 for every round that refers to them.
Shapes are named as in `nmn_lang.backend.calls`; H is the hidden size.
"""

import math

import torch
from torch import Tensor, nn

from corefnmn.core.config import ModelConfig
from corefnmn.nn.paper import OneWordLibrary, Refer, padded_with
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.calls import Calls, Entries, Images
from nmn_lang.backend.fuzzy import fuzzy_sets

# Constant factors beside linear layers. They change no module's form, only how fast it learns.
_CONTENT_GAIN = 0.03  # for a cell's content, which to Relocate is only noise
_PLACE_GAIN = 4.0  # for its position, which Relocate must learn from
_COUNT_GAIN = 0.25  # Count must keep one weight for all cells, or large counts blur
_KEY_GAIN = 4.0  # an LSTM's state is smaller than the word vectors that are the other keys
_SCORE_GAIN = 4.0  # in Refer, a misfit must outweigh many rounds of distance


class Find(nn.Module):
    """Which digits are red? y = sigmoid(conv2(conv1(x_vis) ⊙ W x_txt))."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.conv1 = nn.Linear(config.feature_size, config.hidden_size)
        self.text = nn.Linear(config.text_size, config.hidden_size)
        self.conv2 = nn.Linear(config.hidden_size, 1)
        nn.init.constant_(self.conv2.weight, 0.1)
        # About three cells are lit at first, on a grid of any size.
        nn.init.constant_(self.conv2.bias, -math.log(config.positions / 3.5))

    def project(self, images: Images) -> tuple[Tensor]:  # [B, N, H]
        return (self.conv1(images.features),)

    def forward(self, calls: Calls) -> Tensor:  # [n, N]
        scores = calls.dot(calls.projected[0], calls.read(self.text) * self.conv2.weight)
        return (scores + self.conv2.bias).sigmoid()


class _Placed(nn.Module):
    """A projection of a cell's features and its position, which the encoder does not see."""

    def __init__(self, config: ModelConfig, angles: Tensor) -> None:  # [N, H]
        super().__init__()
        self.content = nn.Linear(config.feature_size, config.hidden_size, bias=False)
        phases = math.tau * torch.rand(config.hidden_size)
        self.place = nn.Parameter((angles + phases).cos() / _PLACE_GAIN)
        nn.init.zeros_(self.content.weight)

    def forward(self, features: Tensor, places: Tensor) -> Tensor:  # [.., D], [.., N] -> [.., H]
        content: Tensor = self.content(_CONTENT_GAIN * features)
        return content + _PLACE_GAIN * places @ self.place


class Relocate(nn.Module):
    """What is left of it? y = softmax(conv2(conv1(x_vis) ⊙ W1 sum(a ⊙ x_vis) ⊙ W2 x_txt))."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        # Positions start as waves, of the same frequencies on both sides. Their products depend on
        # the offset between two cells, so what is learned at one cell helps at the others.
        cell, columns = torch.arange(config.positions), config.grid[1]
        frequencies = torch.empty(2, config.hidden_size).uniform_(-2.5, 2.5)  # radians a cell
        angles = torch.stack([cell // columns, cell % columns], 1).float() @ frequencies
        self.conv1, self.seen = _Placed(config, angles), _Placed(config, angles)
        self.text = nn.Linear(config.text_size, config.hidden_size)
        self.conv2 = nn.Linear(config.hidden_size, 1, bias=False)  # a bias would cancel
        nn.init.constant_(self.conv2.weight, 0.05)

    def project(self, images: Images) -> tuple[Tensor]:  # [B, N, H]
        x = images.features
        return (self.conv1(x, torch.eye(x.shape[1], dtype=x.dtype, device=x.device)),)

    def hoist(self, calls: Calls) -> Tensor:  # [n, H]
        return calls.read(self.text) * self.conv2.weight

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        attended = self.seen(calls.weighted_sum(calls.images.features, a), a)
        scores = calls.dot(calls.projected[0], attended * calls.hoisted)
        return padded_with(-torch.inf, scores, calls).softmax(1)


class Exist(nn.Module):
    """Are there any red digits? y = W vec(a)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.out = nn.Linear(config.positions, config.hidden_size)

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        context: Tensor = self.out(a)
        return context


class Count(nn.Module):
    """How many digits are red? y = W [vec(a), max(a), min(a)]."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.out = nn.Linear(config.positions + 2, config.hidden_size)

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        extremes = torch.stack([a.amax(1), padded_with(1, a, calls).amin(1)], 1)
        context: Tensor = self.out(_COUNT_GAIN * torch.cat([a, extremes], 1))
        return context


class Describe(nn.Module):
    """What is its color? y = W1 (W2 sum(a ⊙ x_vis) ⊙ W3 x_txt)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.seen = nn.Linear(config.feature_size, config.hidden_size)
        self.text = nn.Linear(config.text_size, config.hidden_size)
        self.out = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        attended = self.seen(calls.weighted_sum(calls.images.features, a))
        context: Tensor = self.out(attended * calls.read(self.text))
        return context


class TableLibrary(OneWordLibrary):
    """The modules of this file, where an answer is one of a few words."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        algebra, refer = fuzzy_sets("minmax"), Refer(config, _SCORE_GAIN)
        exist, count, describe = Exist(config), Count(config), Describe(config)
        nets = {
            "Find": Find(config),
            "Refer": refer,
            "Relocate": Relocate(config),
            **{name: algebra[name] for name in ("Not", "And", "Or")},
            "Exist": exist,
            "Count": count,
            "Describe": describe,
        }
        super().__init__(nets, config, vocabulary)
        with torch.no_grad():
            _start_from_recency(refer)
            describe.out.weight[:4] = describe.out.bias[:4] = self.decoder.weight[:, :4] = 0
            _start_from_sums(count.out, exist.out, self.decoder, vocabulary)

    def pool_keys(self, entries: Entries) -> Tensor:  # [e, T]
        keys = super().pool_keys(entries)
        return torch.where(entries.is_subject[:, None], _KEY_GAIN * keys, keys)


def _start_from_recency(refer: Refer) -> None:
    """Sets Refer's first weights on Δt, so that it starts with a slight taste for recent rounds."""
    if refer.distance is not None:
        slope = refer.get_parameter("rest.3.weight") @ refer.get_parameter("rest.1.weight")
        refer.distance.weight.copy_(-0.05 * slope.T.sign())


def _start_from_sums(
    count: nn.Linear, exist: nn.Linear, decoder: nn.Linear, vocabulary: Vocabulary
) -> None:
    """Sets the first weights of Count and Exist, on the first four features of the context.

    Count starts by scoring k as -(k - sum(a))² / 2, less a term that all k share, which is linear
    in a. Exist starts by saying yes if sum(a) > 1 / 2. From random weights, neither tells Find
    which way to go, and a new CNN's maps fade to 0 before it has learned anything.
    """
    for layer in (count, exist):
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)
    # The layers share each product's size, and counts are taken from a typical one, so that no
    # weight is so large, or meets so large an input, that a step of Adam upsets the scores.
    scale, typical = 4.0, 3
    count.weight[0, :-2] = scale / _COUNT_GAIN
    count.bias[:3] = scale * torch.tensor([-typical, 1, 1])
    k = torch.arange(len(vocabulary.counts)) - typical
    rows = [vocabulary.answers.index(word) for word in vocabulary.counts]
    lead = torch.full_like(k, 8)  # over the answers that are no numbers
    decoder.weight[rows, :3] = torch.stack([k, -k.square() / 2, lead], 1) / scale
    exist.weight[3], exist.bias[3] = 2, -1
    decoder.weight[vocabulary.answers.index("yes"), 3] = 0.5
    decoder.weight[vocabulary.answers.index("no"), 3] = -0.5
