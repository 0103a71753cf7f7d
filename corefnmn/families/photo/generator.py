"""The program generator (eq. 8-10 of the paper) over a frozen text encoder's word states.

It writes a layout in RPN. Each module's text is the run of the question's words that it attends to.

Shapes: q questions, L words, S tokens, M modules (token M is END, and also the start), G its size.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from corefnmn.parsing.prompts import Start
from corefnmn.parsing.search import search
from nmn_lang.signatures import BUILT_IN, Signature, lookup

_NUMBERS = tuple(filter(None, (lookup(str(number)) for number in range(11))))
MODULES: tuple[Signature, ...] = (*BUILT_IN.values(), *_NUMBERS)
END, MAX_MODULES = len(MODULES), 13
OUTSIDE, BEGINS, INSIDE = range(3)  # a word's place in a phrase that names a thing
_SIZE, _ATTENTION_SIZE = 256, 96


class Encoded(NamedTuple):
    states: Tensor  # [q, L, G]
    is_word: Tensor  # [q, L] false for padding
    summary: Tensor  # [q, G]


class Generated(NamedTuple):
    """The layouts that were generated, with each token's words."""

    tokens: Tensor  # [q, S], filled up with END
    attention: Tensor  # [q, S, L] each word's probability of being in the token's text
    spans: Tensor  # [q, S, L] bool: the words that are
    probability: Tensor  # [q] of these tokens


class _Attention(nn.Module):
    """Additive attention's scores [q, S, L], of each decoder state for each word."""

    def __init__(self) -> None:
        super().__init__()
        self.key, self.query = nn.Linear(_SIZE, _ATTENTION_SIZE), nn.Linear(_SIZE, _ATTENTION_SIZE)
        self.score = nn.Linear(_ATTENTION_SIZE, 1)

    def forward(self, encoded: Encoded, queries: Tensor) -> Tensor:
        pairs = self.key(encoded.states)[:, None] + self.query(queries)[:, :, None]
        scores: Tensor = 4 * self.score(pairs.tanh())[..., 0]  # so that it can be sharp early on
        return scores.masked_fill(~encoded.is_word[:, None], -1e4)


class SpanGenerator(nn.Module):
    """An LSTM encoder and decoder. The encoder also tags the phrases that name things."""

    def __init__(self, word_size: int) -> None:
        super().__init__()
        self.reduce = nn.Sequential(
            nn.LayerNorm(word_size), nn.Dropout(0.15), nn.Linear(word_size, _SIZE), nn.GELU()
        )
        self.encoder = nn.LSTM(_SIZE, _SIZE // 2, batch_first=True, bidirectional=True)
        self.tagger = nn.Linear(_SIZE, 3)
        self.previous, self.current = nn.Embedding(END + 1, _SIZE), nn.Embedding(END + 1, _SIZE)
        self.decoder = nn.LSTM(_SIZE, _SIZE, batch_first=True)
        self.reading, self.choosing = _Attention(), _Attention()
        self.token = nn.Sequential(
            nn.Linear(2 * _SIZE, _SIZE), nn.ReLU(), nn.Linear(_SIZE, END + 1)
        )

    def encode(self, words: Tensor, lengths: Tensor) -> Encoded:
        """From the text encoder's states [q, L, word_size]. `lengths` [q] is on the CPU."""
        reduced = self.reduce(words)
        packed = pack_padded_sequence(reduced, lengths, batch_first=True, enforce_sorted=False)
        outputs, (last, _) = self.encoder(packed)
        states = pad_packed_sequence(outputs, batch_first=True, total_length=words.shape[1])[0]
        is_word = torch.arange(words.shape[1]) < lengths[:, None]
        return Encoded(states + reduced / 2, is_word.to(words.device), torch.cat([*last], 1))

    def tags(self, encoded: Encoded) -> Tensor:  # [q, L, 3] logits
        logits: Tensor = self.tagger(encoded.states)
        return logits

    def forward(self, encoded: Encoded, tokens: Tensor, spans: Tensor) -> tuple[Tensor, Tensor]:
        """Along a given program: the logits of its tokens [q, S, M + 1] and words [q, S, L]."""
        previous = torch.cat([torch.full_like(tokens[:, :1], END), tokens[:, :-1]], 1)
        previous_spans = torch.cat([torch.zeros_like(spans[:, :1]), spans[:, :-1]], 1)
        logits, states, _ = self.steps(encoded, previous, previous_spans, None)
        return logits, self.choosing(encoded, states + self.current(tokens))

    def generate(self, encoded: Encoded, width: int = 1) -> Generated:
        """A row for each of a question's `width` likeliest layouts. Every one compiles."""
        start = torch.full_like(encoded.is_word[:, 0], Start.LATER_ROUND, dtype=torch.long)
        repeated = Encoded(*(part.repeat_interleave(width, 0) for part in encoded))
        tokens, log_probability, (attention, spans) = search(
            _Decoding(self, repeated), MODULES, start, limit=MAX_MODULES, width=width
        )
        return Generated(tokens, attention, spans, log_probability.exp())

    def steps(
        self, encoded: Encoded, tokens: Tensor, spans: Tensor, hidden: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        """The decoder reads each token with the words that it took, and predicts the next."""
        taken = spans.float() @ encoded.states / spans.sum(2, keepdim=True).clamp(min=1)
        inputs = self.previous(tokens) + taken + encoded.summary[:, None]
        states, after = self.decoder(inputs, hidden)
        read = self.reading(encoded, states).softmax(2) @ encoded.states  # eq. 8
        return self.token(torch.cat([read, states], 2)), states, after  # eq. 9


class _Decoding:
    """The generator as a `Decoder` for the search. It keeps each token's attention and span."""

    def __init__(self, generator: SpanGenerator, encoded: Encoded) -> None:
        self._generator, self._encoded = generator, encoded
        self._token = torch.full_like(encoded.is_word[:, :1], END, dtype=torch.long)
        self._span = torch.zeros_like(encoded.is_word)
        self._hidden: tuple[Tensor, Tensor] | None = None

    def next_logits(self) -> Tensor:
        logits, self._states, self._after = self._generator.steps(
            self._encoded, self._token, self._span[:, None], self._hidden
        )
        return logits[:, 0]

    def extend(self, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        self._token = tokens[:, None]
        self._hidden = self._after[0][:, parents], self._after[1][:, parents]
        queries = self._states[parents] + self._generator.current(self._token)
        scores = self._generator.choosing(self._encoded, queries)[:, 0]
        self._span = _best_span(scores)
        return scores.sigmoid(), self._span


def _best_span(logits: Tensor) -> Tensor:  # [q, L] -> [q, L] bool
    """The run of words whose logits have the largest sum. It is empty if all are negative."""
    sums = nn.functional.pad(logits.clamp(min=-100).cumsum(1), (1, 0))
    lowest, starts = sums.cummin(1)
    end = (sums - lowest).argmax(1, keepdim=True)
    places = torch.arange(logits.shape[1], device=logits.device)
    return (starts.gather(1, end) <= places) & (places < end)
