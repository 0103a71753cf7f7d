"""The answer decoders (section 3.4). Each scores candidate answers against a round's context.

Shapes: n rounds, C context features, A distinct answers, K options in a round, G the LSTMs' size.
"""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from corefnmn.core.config import ModelConfig
from corefnmn.core.sentences import Sentences
from corefnmn.families.visdial.sentences import LengthBuckets, by_length, encode_sentences
from nmn_lang.backend.packing import moved

Known = TypeVar("Known")
_ANSWERS_AT_ONCE = 8192
_LOGITS_AT_ONCE = 2**25


class Decoder(nn.Module, ABC, Generic[Known]):
    """The interface of an answer decoder. `Known` is the type of its encoded candidates."""

    @abstractmethod
    def encode_candidates(self, answers: Sentences, embedding: nn.Embedding) -> Known:
        """Encode candidate answers, which are on the host, into the form that `scores` takes."""

    @abstractmethod
    def scores(
        self, contexts: Tensor, known: Known, options: Tensor | None, embedding: nn.Embedding
    ) -> Tensor:
        """Score each round's `options` [n, K], which are rows of `known`; or else all, [n, A]."""


class WordPath(nn.Module):
    """Adds gated bags of the question's and the history's words to a context."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.space = nn.Linear(config.text_size, config.hidden_size, bias=False)
        nn.init.orthogonal_(self.space.weight)  # which keeps dot products
        self.gates = nn.Linear(config.hidden_size, 2)
        nn.init.zeros_(self.gates.weight)

    def forward(self, contexts: Tensor, question: Tensor, history: Tensor) -> Tensor:
        """The contexts [n, C], with as much of the two bags [n, T] as each round calls for."""
        own, earlier = self.gates(contexts).sigmoid().chunk(2, 1)
        result: Tensor = contexts + self.space(own * question + earlier * history)
        return result


class Discriminative(Decoder[Tensor]):
    """The dot product of the context with an LSTM's encoding of the answer.

    With `word_path`, both also hold bags of words, so that an answer which repeats the dialog's
    words scores high from the start. An LSTM must learn that word by word.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size = config.generator_size
        self.lstm = nn.LSTM(config.text_size, size, config.generator_layers, batch_first=True)
        self.out = nn.Linear(size, config.hidden_size, bias=False)
        self.words = WordPath(config) if config.word_path else None

    def encode(self, answers: LengthBuckets, embedding: nn.Embedding) -> Tensor:  # [A, C]
        """Encode answers that are already on the device."""
        states, words = encode_sentences(answers, embedding, self.lstm)
        result: Tensor = self.out(states)
        return result if self.words is None else result + self.words.space(words)

    def encode_candidates(self, answers: Sentences, embedding: nn.Embedding) -> Tensor:  # [A, C]
        parts = zip(*(torch.split(tensor, _ANSWERS_AT_ONCE) for tensor in answers), strict=True)
        groups = (moved(by_length(Sentences(*part)), embedding.weight.device) for part in parts)
        return torch.cat([self.encode(group, embedding) for group in groups])

    def scores(
        self, contexts: Tensor, known: Tensor, options: Tensor | None, embedding: nn.Embedding
    ) -> Tensor:
        if options is None:
            return contexts @ known.T
        if len(known) < options.shape[1] * known.shape[1]:  # whichever makes the smaller tensor
            return (contexts @ known.T).gather(1, options)
        return (known[options] @ contexts[..., None])[..., 0]


class Generative(Decoder[Sentences]):
    """An LSTM language model that starts from the context. A score is a log-likelihood."""

    def __init__(self, config: ModelConfig, words: int) -> None:
        super().__init__()
        size, layers = config.generator_size, config.generator_layers
        self.start = nn.Linear(config.hidden_size, 2 * layers * size)
        self.context = nn.Linear(config.hidden_size, config.text_size)  # added to each word
        self.lstm = nn.LSTM(config.text_size, size, layers, batch_first=True)
        self.word = nn.Linear(size, words + 1)  # the last ends the answer

    def encode_candidates(self, answers: Sentences, embedding: nn.Embedding) -> Sentences:
        return moved(answers, embedding.weight.device)

    def scores(
        self, contexts: Tensor, known: Sentences, options: Tensor | None, embedding: nn.Embedding
    ) -> Tensor:
        if options is None:
            options = torch.arange(len(known.items), device=contexts.device)
            options = options.expand(len(contexts), -1)
        answer = options.flatten()
        order = known.lengths[answer].argsort()
        size = max(1, _LOGITS_AT_ONCE // (16 * self.word.out_features))
        scores = contexts.new_empty(len(answer))
        for pairs in torch.split(order, size) if len(order) else ():
            lengths = known.lengths[answer[pairs]]
            some = Sentences(known.items[answer[pairs], : int(lengths.max())], lengths)
            scores[pairs] = self.likelihood(contexts[pairs // options.shape[1]], some, embedding)
        return scores.view(options.shape)

    def first_state(self, contexts: Tensor) -> tuple[Tensor, Tensor]:
        """The LSTM's hidden and cell states before the first word, each [layers, n, G]."""
        start = self.start(contexts).view(len(contexts), 2, self.lstm.num_layers, -1)
        hidden, cell = start.permute(1, 2, 0, 3).contiguous()
        return hidden.tanh(), cell

    def likelihood(self, contexts: Tensor, answers: Sentences, embedding: nn.Embedding) -> Tensor:
        """The log-likelihood of each context's own answer, [n]."""
        words, lengths = answers
        inputs = pad(embedding(words), (0, 0, 1, 0)) + self.context(contexts)[:, None]
        states, _ = self.lstm(inputs, self.first_state(contexts))
        targets = pad(words, (0, 1)).scatter(1, lengths[:, None], self.word.out_features - 1)
        losses = cross_entropy(self.word(states).flatten(0, 1), targets.flatten(), reduction="none")
        is_token = torch.arange(targets.shape[1], device=words.device) <= lengths[:, None]
        return -(losses.view(targets.shape) * is_token).sum(1)
