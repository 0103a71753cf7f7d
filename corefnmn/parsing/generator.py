"""The program generator (eq. 4-10): a question to RPN tokens, with a word attention for each.

Shapes: q prompts, L words, S tokens, M modules (token M is END), G the LSTMs' size, T text size.

Beyond the paper, the decoder is told whether the pool is empty and whether it reads a caption, and
a small head says whether any program means the question. Decoding is under the type masks, but
training is not, so `nmn eval --no-mask` shows what the decoder has learned by itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from corefnmn.core.config import ModelConfig
from corefnmn.core.sentences import Sentence, Sentences, last_states
from corefnmn.core.sketch import TOKENS
from corefnmn.parsing.prompts import Prompt, Prompts, Start, collate_prompts
from corefnmn.parsing.search import search
from corefnmn.text.stored_vocabulary import StoredVocabulary
from nmn_lang.backend.calls import rows_of
from nmn_lang.backend.packing import moved
from nmn_lang.errors import NmnError
from nmn_lang.signatures import Signature, lookup


class Encoded(NamedTuple):
    """The encoder's output for a batch of prompts."""

    words: Tensor  # [q, L]
    lengths: Tensor  # [q]
    start: Tensor  # [q]
    states: Tensor  # [q, L, G] ŵ
    keys: Tensor  # [q, L, G] ŵ's share of the attention's linear layer
    summary: Tensor  # [q, G] q̂
    readable: Tensor  # [q] the logit that some program means what the words do


class Decoded(NamedTuple):
    """The layouts that were generated, with each token's attention over the words."""

    tokens: Tensor  # [q, S], filled up with END
    attention: Tensor  # [q, S, L] α
    probability: Tensor  # [q] that the words can be read, and that these are their tokens


class BidirectionalLstm(nn.Module):
    """LSTM layers that read padded sentences from both ends, each way with half of `size`.

    PyTorch's own needs packed sequences, whose lengths a CUDA graph cannot read.
    """

    def __init__(self, inputs: int, size: int, layers: int) -> None:
        super().__init__()
        sizes = [inputs, *[size] * (layers - 1)]
        self.forwards = nn.ModuleList(nn.LSTM(n, size // 2, batch_first=True) for n in sizes)
        self.backwards = nn.ModuleList(nn.LSTM(n, size // 2, batch_first=True) for n in sizes)

    def forward(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Each word's state [q, L, G], and the last states of the two directions [q, G]."""
        count, width, _ = states.shape
        places = torch.arange(width, device=states.device)
        mirrored = (lengths[:, None] - 1 - places) % width  # the padding stays at the end
        rows = mirrored + width * torch.arange(count, device=states.device)[:, None]
        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            ahead = forwards(states)[0]
            behind = backwards(rows_of(states.flatten(0, 1), rows))[0]
            states = torch.cat([ahead, rows_of(behind.flatten(0, 1), rows)], 2)
        return states, torch.cat([last_states(ahead, lengths), last_states(behind, lengths)], 1)


class Memory(nn.Module):
    """Eq. 5-7: the question attends over the earlier rounds, and is fused with what it finds."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size = config.generator_size
        self.lstm = nn.LSTM(config.text_size, size, config.generator_layers, batch_first=True)
        self.fuse = nn.Sequential(nn.Linear(2 * size, size), nn.Tanh())

    def forward(
        self, question: Tensor, prompts: Prompts, embedding: nn.Module, encodings: Tensor | None
    ) -> Tensor:
        if encodings is None:
            words, lengths = prompts.rounds  # each distinct one is encoded once
            encodings = last_states(self.lstm(embedding(words))[0], lengths)  # eq. 5
        history = rows_of(encodings, prompts.history.items)  # [q, rounds, G]
        scores = (history @ question[..., None])[..., 0]
        scores = scores.masked_fill(~prompts.history.mask, -torch.inf)
        recalled = (scores.softmax(1)[:, None] @ history)[:, 0]  # eq. 6
        fused: Tensor = self.fuse(torch.cat([question, recalled], 1))  # eq. 7
        return fused


class ProgramGenerator(nn.Module):
    """An LSTM encoder and decoder from a question to its layout, with attention over its words."""

    senses: Tensor  # [M + 1, words] the text that a question word gives, in `text_ids`, or -1
    ranks: Tensor  # [M + 1, words] how plainly it does so; 0 is plainest
    rows: Tensor  # [words] the embedding's row that the encoder reads for each word

    def __init__(
        self, config: ModelConfig, vocabulary: StoredVocabulary, *, always_captioned: bool = False
    ) -> None:
        """`always_captioned` says that its data never has a round with an empty pool."""
        super().__init__()
        lexicon = vocabulary.lexicon
        if lexicon is None:
            raise NmnError("a model with a generator needs a lexicon in its vocabulary")
        self.lexicon, self.limit = lexicon, config.max_modules
        self.signatures = tuple(_signature(name, config) for name in lexicon.modules)
        self.end, self.beam_width = len(self.signatures), config.beam_width
        size, layers = config.generator_size, config.generator_layers
        self._always_captioned = always_captioned

        self.embedding = nn.Embedding(len(lexicon.words), config.text_size)
        self.question: nn.Module
        if config.bidirectional:
            self.question = BidirectionalLstm(config.text_size, size, layers)
        else:
            self.question = nn.LSTM(config.text_size, size, layers, batch_first=True)
        self.memory = Memory(config) if config.memory else None
        self.previous = nn.Embedding(self.end + 1 + len(Start), size)  # a token, or a Start
        self.decoder = nn.LSTM(size, size, layers, batch_first=True)
        width = config.attention_size or size
        self.key, self.query = nn.Linear(size, width), nn.Linear(size, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)
        # With a small v, attention can sharpen only by saturating the tanh, and then it sticks.
        nn.init.uniform_(self.score.weight, -10 / width**0.5, 10 / width**0.5)
        self.token = _mlp(2 * size, size, self.end + 1)
        self.readable = _mlp(2 * size, size, len(Start))

        # The vocabulary's words, and then the texts that no module embeds, such as Most's.
        senses = (sense for given in lexicon.senses.values() for sense in given.values())
        self.text_ids = {t: i for i, t in enumerate(dict.fromkeys([*vocabulary.words, *senses]))}
        rows = [lexicon.word_ids[lexicon.alike.get(word, word)] for word in lexicon.words]
        self.register_buffer("rows", torch.tensor(rows), persistent=False)
        table = np.full((2, self.end + 1, len(lexicon.words)), -1)
        for token, module in enumerate(lexicon.modules):
            first: dict[str, int] = {}  # words that share an embedding cannot be told apart
            for word, sense in lexicon.senses_for(module).items():
                rank = first.setdefault(lexicon.alike.get(word, word), len(first))
                if word in lexicon.word_ids:
                    table[:, token, lexicon.word_ids[word]] = self.text_ids[sense], rank
        self.register_buffer("senses", torch.from_numpy(table[0]), persistent=False)
        self.register_buffer("ranks", torch.from_numpy(table[1]), persistent=False)

    def extend_history(
        self, history: tuple[Sentence, ...], words: Sentence, answer: str | None
    ) -> tuple[Sentence, ...]:
        """A prompt's history after one more round. Without a memory it stays empty."""
        if self.memory is None:
            return ()
        known = self.lexicon.word_ids.get(answer or "")
        said = self.lexicon.answer_ids(answer or "") if known is None else (known,)
        return (*history, (*words, *said))

    def encode(self, prompts: Prompts, rounds: Tensor | None = None) -> Encoded:
        """`rounds` are the encodings that the histories point to, if they are at hand."""
        (words, lengths), start = prompts.words, prompts.start
        embedded = self.embedding(self.rows[words])
        if isinstance(self.question, BidirectionalLstm):
            states, summary = self.question(embedded, lengths)
        else:
            states, _ = self.question(embedded)  # eq. 4
            summary = last_states(states, lengths)
        strongest = states.masked_fill(~Sentences(words, lengths).mask[..., None], -1).amax(1)
        readable = self.readable(torch.cat([summary, strongest], 1))
        readable = readable.gather(1, self._start_token(start)[:, None])[:, 0]
        if self.memory is not None:
            summary = self.memory(summary, prompts, self.embedding, rounds)
        return Encoded(words, lengths, start, states, self.key(states), summary, readable)

    def forward(self, encoded: Encoded, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Along given tokens [q, S]: each one's logits [q, S, M + 1], and log α [q, S, L]."""
        previous = torch.cat([self.first_input(encoded)[:, None], tokens[:, :-1]], 1)
        return self.steps(encoded, previous, None)[:2]

    def encode_prompts(self, prompts: Sequence[Prompt]) -> Encoded:
        return self.encode(moved(collate_prompts(prompts), self.senses.device))

    def decode(self, prompts: Sequence[Prompt], *, masked: bool = True) -> Decoded:
        """Each prompt's likeliest layout, all at once. With `masked`, every output compiles."""
        return self.generate(self.encode_prompts(prompts), masked=masked)

    def generate(self, encoded: Encoded, *, masked: bool = True) -> Decoded:
        """As `decode`, from prompts that are already encoded."""
        beam = self.beam(encoded, self.beam_width, masked=masked)
        return Decoded(*(part[:: self.beam_width] for part in beam))

    def beam(
        self,
        encoded: Encoded,
        width: int,
        *,
        seeds: Sequence[int] | None = None,
        masked: bool = True,
    ) -> Decoded:
        """`width` rows for each prompt: its likeliest layouts, or with `seeds` a sample of them.

        The rows that a prompt has no layout for have the probability 0.
        """
        repeated = Encoded(*(part.repeat_interleave(width, 0) for part in encoded))
        tokens, log_probability, (attention,) = search(
            _Decoding(self, repeated),
            self.signatures,
            encoded.start,
            limit=self.limit,
            width=width,
            seeds=seeds,
            masked=masked,
        )
        return Decoded(tokens, attention, repeated.readable.sigmoid() * log_probability.exp())

    def texts(self, words: Tensor, tokens: Tensor, attention: Tensor, known: Tensor) -> Tensor:
        """x_txt = Σ α w for n calls: words [n, L], tokens [n], α [n, L] -> [n, T].

        A word with a sense for the module is that sense's row of `known`, the modules' embedding.
        So attention that rests on one word gives the vector of the hand-written text.
        """
        senses = self.senses[tokens[:, None], words].clamp(max=len(known) - 1)  # or else no word
        rows = torch.where(senses >= 0, senses, len(known) + words)
        table = torch.cat([known, self.embedding.weight])
        return (attention[:, None] @ rows_of(table, rows))[:, 0]

    def _start_token(self, start: Tensor) -> Tensor:
        """A start that training never showed is replaced by the nearest one that it did."""
        if not self._always_captioned:
            return start
        return start.masked_fill(start == Start.FIRST_ROUND, Start.LATER_ROUND)

    def first_input(self, encoded: Encoded) -> Tensor:
        """What the decoder reads before the first token, [q]."""
        return self.end + 1 + self._start_token(encoded.start)

    def steps(
        self, encoded: Encoded, previous: Tensor, hidden: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        """The decoder reads tokens [q, S], and gives the next ones' logits, log α and its state."""
        d, after = self.decoder(self.previous(previous) + encoded.summary[:, None], hidden)
        # v tanh(x) is 2 v sigmoid(2x) less a constant, and on some CPUs tanh is ten times as slow.
        doubled = 2 * encoded.keys[:, None] + 2 * self.query(d)[:, :, None]
        u = 2 * self.score(doubled.sigmoid_())[..., 0]
        outside = ~Sentences(encoded.words, encoded.lengths).mask[:, None]
        log_attention = u.masked_fill(outside, -torch.inf).log_softmax(2)
        e = log_attention.exp() @ encoded.states  # eq. 8
        return self.token(torch.cat([e, d], 2)), log_attention, after  # eq. 9; a softmax is eq. 10


class _Decoding:
    """The generator as a `Decoder` for the search. It keeps each token's attention."""

    def __init__(self, generator: ProgramGenerator, encoded: Encoded) -> None:
        self._generator, self._encoded = generator, encoded
        self._previous = generator.first_input(encoded)
        self._hidden: tuple[Tensor, Tensor] | None = None

    def next_logits(self) -> Tensor:
        logits, self._log_attention, self._after = self._generator.steps(
            self._encoded, self._previous[:, None], self._hidden
        )
        return logits[:, 0]

    def extend(self, parents: Tensor, tokens: Tensor) -> tuple[Tensor]:
        self._previous = tokens
        self._hidden = self._after[0][:, parents], self._after[1][:, parents]
        return (self._log_attention[parents, 0].exp(),)


def _signature(name: str, config: ModelConfig) -> Signature:
    """A plug-in hides a shorthand or a built-in module only in a model that was trained with it."""
    signature = lookup(name)
    if name not in config.modules:
        signature = TOKENS.get(name, signature)
    if signature is None:
        raise NmnError(f"the model's generator writes the module {name}, which is not registered")
    return signature


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
