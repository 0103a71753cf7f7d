"""The `paper` library with the `release` equations, where a map is a distribution over the cells.

Where the authors' released code differs from Table 1 of Kottur et al., this follows the code: a
ReLU on each projection, their product L2-normalised, And renormalised, Not of a / max(a), and Exist
from min, mean and max. `paper_table.py` follows the table.
Shapes are named as in `nmn_lang.backend.calls`; H is the hidden size, A the answers.
"""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from corefnmn.core.config import ModelConfig
from corefnmn.nn.library import ModuleLibrary
from corefnmn.nn.whitening import Whitening
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.arrays import numbered
from nmn_lang.backend.calls import Calls, Entries, Images
from nmn_lang.backend.reader import Reader

_TINY = 1e-12  # keeps quotients of empty maps finite
# Constant factors before linear layers. They change no module's form, only how fast it learns.
_MAX_GAIN = 16.0  # a map's values are about 1 / N, and counts differ by far less
_MIN_GAIN = 64.0
_UNIT_GAIN = 8.0  # a unit vector's entries are about 1 / sqrt(H)
_PLACE_GAIN = 4.0  # for a cell's position, which Relocate must learn from
_CONTENT_GAIN = 0.03  # for a cell's content, which to Relocate is only noise
_WIDE = 256  # hidden units, from which Refer's MLP costs more than finding its distinct inputs


def _projection(inputs: int, config: ModelConfig) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, config.hidden_size), nn.ReLU())


def _l1(a: Tensor) -> Tensor:
    """norm_L1 of maps [n, N].

    An empty map becomes flat. It gets no gradient, which each such step would scale by 1e11.
    """
    total = (a + _TINY).sum(1, keepdim=True)
    spread = (a + _TINY) / total
    return spread.where(total > 100 * _TINY * a.shape[1], spread.detach())


def _unit(squared_length: Tensor) -> Tensor:
    """The factor of norm_L2. The 1 lets a product near 0 stay there, so that a map can be flat."""
    return _UNIT_GAIN * (squared_length + 1).rsqrt()


def padded_with(value: float, a: Tensor, calls: Calls) -> Tensor:
    """Maps or scores [n, N], with `value` where an image has fewer regions than N."""
    valid = calls.images.valid
    return a if valid is None else a.where(valid.index_select(0, calls.image), value)


def _attend(calls: Calls, z: Tensor, conv2: nn.Linear) -> Tensor:
    """softmax(conv2(norm_L2(cells ⊙ z))) for [B, N, H] and [n, H]. The product is never made."""
    cells, squares = calls.projected
    scores = calls.dot(cells, z * conv2.weight) * _unit(calls.dot(squares, z.square()))
    return padded_with(-torch.inf, scores, calls).softmax(1)


class Find(nn.Module):
    """Which digits are red? y = conv2(conv1(x_vis) ⊙ W x_txt)."""

    projects_each_image = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.conv1 = _projection(config.feature_size, config)
        self.text = _projection(config.text_size, config)
        self.conv2 = nn.Linear(config.hidden_size, 1, bias=False)  # a bias would cancel
        # Counts alone do not say whether a word's cells should be high or low. This favours high.
        nn.init.constant_(self.conv2.weight, 0.05)

    def project(self, images: Images) -> tuple[Tensor, Tensor]:  # [B, N, H]
        cells = self.conv1(images.features)
        return cells, cells.square()

    def forward(self, calls: Calls) -> Tensor:  # [n, N]
        return _attend(calls, calls.read(self.text), self.conv2)


class _Placed(nn.Module):
    """A projection of a cell's features and its position, which the encoder does not see."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.content = nn.Linear(config.feature_size, config.hidden_size)
        self.place = nn.Parameter(torch.randn(config.positions, config.hidden_size) / _PLACE_GAIN)
        nn.init.zeros_(self.content.weight)

    def forward(self, features: Tensor, places: Tensor, reader: Reader | None = None) -> Tensor:
        """[.., n, D] and [n, N] to [.., n, H]. `reader` is for a layer that many waves pass."""
        content = (reader.linear if reader else linear)(features, self.content.weight)
        place = torch.addmm(self.content.bias, places, self.place, alpha=_PLACE_GAIN)
        return place.add(content, alpha=_CONTENT_GAIN).relu_()


class Relocate(nn.Module):
    """What is to the left of it? y = conv2(conv1(x_vis) ⊙ W1 sum(a ⊙ x_vis) ⊙ W2 x_txt)."""

    projects_each_image = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.conv1, self.seen = _Placed(config), _Placed(config)
        self.text = _projection(config.text_size, config)
        self.conv2 = nn.Linear(config.hidden_size, 1, bias=False)
        nn.init.normal_(self.conv2.weight, std=0.1)

    def project(self, images: Images) -> tuple[Tensor, Tensor]:  # [B, N, H]
        x = images.features
        cells = self.conv1(x, torch.eye(x.shape[1], dtype=x.dtype, device=x.device))
        return cells, cells.square()

    def hoist(self, calls: Calls) -> Tensor:  # [n, H]
        return calls.read(self.text)

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        attended = self.seen(calls.weighted_sum(calls.images.features, a), a, calls.reader)
        return _attend(calls, attended * calls.hoisted, self.conv2)


def _distinct_pairs(text: Tensor, key: Tensor, distance: Tensor) -> tuple[Tensor, Tensor]:
    """The first of each kind of pair of a Refer and an entry, and each pair's place among those.

    All padding, whose distance is 0, is of one kind.
    """
    kind = (text * (key.max() + 1) + key) * (distance.max() + 1) + distance
    first, place = numbered((kind * (distance > 0)).numpy())
    return torch.from_numpy(first), torch.from_numpy(place)


class Refer(nn.Module):
    """What is "it"? s_i = MLP([x_txt, x_p, Δt]) and a softmax (eq. 1-2); no map is read."""

    def __init__(self, config: ModelConfig, gain: float = 1.0) -> None:
        super().__init__()
        self.gain, size = gain, config.hidden_size
        # The first layer is split by its inputs, so that each text and key passes it once.
        self.text = nn.Linear(config.text_size, size)
        self.key = nn.Linear(config.text_size, size, bias=False)
        self.distance = nn.Linear(1, size, bias=False) if config.recency else None
        self.rest = nn.Sequential(nn.ReLU(), nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))

    def hoist(self, calls: Calls) -> Tensor:  # [n, E]
        pool = calls.pool
        assert pool is not None
        count, width = pool.distance.shape
        call = torch.arange(count * width, device=pool.distance.device) // width
        entry, distance = pool.entry.index_select(0, pool.dialog).flatten(), pool.distance.flatten()
        place = None
        if distance.is_cpu and self.key.out_features >= _WIDE:  # a GPU would wait for their number
            first, place = _distinct_pairs(calls.argument[call], entry, distance)
            call, entry, distance = call[first], entry[first], distance[first]
        hidden = calls.read(self.text).index_select(0, call)
        hidden = hidden + self.key(pool.all_keys).index_select(0, entry)
        if self.distance is not None:
            hidden = hidden + self.distance(distance[:, None].to(hidden.dtype))
        scores: Tensor = self.gain * self.rest(hidden)
        scores = (scores if place is None else scores.index_select(0, place)).view_as(pool.distance)
        return scores.masked_fill(~pool.valid, -torch.inf).softmax(1)

    def forward(self, calls: Calls) -> Tensor:  # [n, E]
        assert calls.hoisted is not None
        return calls.hoisted


class Not(nn.Module):
    """Which digits are not red? y = norm_L1(1 - a / max(a))."""

    def forward(self, calls: Calls, a: Tensor) -> Tensor:
        return _l1(padded_with(0, 1 - a / a.amax(1, keepdim=True).clamp(min=_TINY), calls))


class And(nn.Module):
    """Which digits are red 4's? y = norm_L1(min(a, b))."""

    def forward(self, calls: Calls, a: Tensor, b: Tensor) -> Tensor:
        return _l1(torch.minimum(a, b))


class Or(nn.Module):
    """Which digits are red or blue? y = norm_L1(max(a, b))."""

    def forward(self, calls: Calls, a: Tensor, b: Tensor) -> Tensor:
        return _l1(torch.maximum(a, b))


class Exist(nn.Module):
    """Are there any red digits? y = W [min(a), mean(a), max(a)]."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.out = nn.Linear(3, config.hidden_size)

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        least = padded_with(1, a, calls).amin(1)
        context: Tensor = self.out(
            torch.stack([_MIN_GAIN * least, a.mean(1), _MAX_GAIN * a.amax(1)], 1)
        )
        return context


class Count(nn.Module):
    """How many digits are red? y = W [vec(a), max(a), min(a)]."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.out = nn.Linear(config.positions + 2, config.hidden_size)

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        least = padded_with(1, a, calls).amin(1)
        extremes = torch.stack([_MAX_GAIN * a.amax(1), _MIN_GAIN * least], 1)
        context: Tensor = self.out(torch.cat([a, extremes], 1))
        return context


class Describe(nn.Module):
    """What is its color? y = W1 norm_L2(W2 sum(a ⊙ x_vis) ⊙ W3 x_txt)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.seen = _projection(config.feature_size, config)
        self.text = _projection(config.text_size, config)
        self.out = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        attended = self.seen(calls.weighted_sum(calls.images.features, a))
        product = attended * calls.read(self.text)
        context: Tensor = self.out(product * _unit(product.square().sum(1, keepdim=True)))
        return context


def _modules(config: ModelConfig) -> dict[str, nn.Module]:
    return {
        "Find": Find(config),
        "Refer": Refer(config),
        "Relocate": Relocate(config),
        "Not": Not(),
        "And": And(),
        "Or": Or(),
        "Exist": Exist(config),
        "Count": Count(config),
        "Describe": Describe(config),
    }


class Distributions(ModuleLibrary):
    """These modules without pool keys or a decoder, for a family that has its own."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(_modules(config))
        self.key_size, self.context_size = config.text_size, config.hidden_size

    def from_membership(self, sets: Tensor) -> Tensor:
        return _l1(sets)


class OneWordLibrary(ModuleLibrary):
    """Modules with the pool's keys and the N-way decoder that the paper uses on MNIST Dialog."""

    def __init__(
        self, nets: Mapping[str, nn.Module], config: ModelConfig, vocabulary: Vocabulary
    ) -> None:
        super().__init__(nets)
        self.key_size, self.context_size = config.text_size, config.hidden_size
        self.whitening = Whitening(config.feature_size)
        self.lstm = nn.LSTMCell(config.text_size, config.text_size)  # for a subject's key
        self.decoder = nn.Linear(config.hidden_size, len(vocabulary.answers))

    def prepare_images(self, images: Images) -> Images:
        return replace(images, features=self.whitening(images.features))

    def encode_questions(self, words: Tensor, lengths: Tensor) -> Tensor:
        """The LSTM's state after each sequence: [q, L, T] -> [q, 2T]."""
        state = words.new_zeros(len(words), 2 * self.key_size)
        for place, word in enumerate(words.unbind(1)):
            following = torch.cat(self.lstm(word, state.chunk(2, 1)), 1)
            state = torch.where((place < lengths)[:, None], following, state)
        return state

    def pool_keys(self, entries: Entries) -> Tensor:  # [e, T]
        """A Find's x_txt, or an LSTM over the question (or else the round's texts) and answer."""
        words = entries.texts.new_zeros(len(entries.answer), entries.places, self.key_size)
        texts = entries.texts.index_select(0, entries.argument)
        words = words.index_put((entries.entry, entries.place), texts)
        lengths = torch.zeros_like(entries.is_subject, dtype=torch.long)
        lengths = lengths.index_add(0, entries.entry, torch.ones_like(entries.entry))
        state = self.encode_questions(words, lengths)
        if entries.question is not None:
            state = torch.where(entries.question.any(1, keepdim=True), entries.question, state)
        with_answer, _ = self.lstm(
            entries.answers.index_select(0, entries.answer), state.chunk(2, 1)
        )
        return torch.where(entries.is_subject[:, None], with_answer, words.sum(1))

    def answer(self, contexts: Tensor) -> Tensor:  # [n, C] -> log-probabilities [n, A]
        scores: Tensor = self.decoder(contexts)
        return scores.log_softmax(1)


class PaperLibrary(OneWordLibrary):
    """The modules of this file, where an answer is one of a few words."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(_modules(config), config, vocabulary)

    def from_membership(self, sets: Tensor) -> Tensor:
        return _l1(sets)

    def membership(self, maps: Tensor) -> Tensor:
        """Maps as fuzzy sets of their high cells. A nearly flat map has found nothing."""
        low, high = maps.amin(1, keepdim=True), maps.amax(1, keepdim=True)
        return (maps - low) / (high - low).clamp(min=_TINY) * (high > 3 * low)

    def decayed_weights(self) -> list[nn.Parameter]:
        """Find's image projection, which gets a weight decay of its own.

        Count reads max(a), so a Find must be equally high on all its cells, whatever the
        handwriting.
        """
        return [self.get_parameter("nets.Find.conv1.0.weight")]
