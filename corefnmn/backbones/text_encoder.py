"""The frozen text encoder under the program generator, Refer and the priors on answers."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from corefnmn.backbones.embedders import TextEmbedder
from corefnmn.backbones.layers import FeedForward, SelfAttention, as_bias

_LONGEST = 256  # tokens


class TextEncoder(TextEmbedder):
    """A BERT from sentence-transformers. A text's vector is the mean of its tokens' states."""

    role = "text encoder"
    kinds: ClassVar = {"bert": "BertModel"}
    tokenizer_class = "BertTokenizerFast"
    tokenizer_files = ("vocab.txt",)
    options: ClassVar = {"add_pooling_layer": False}

    def _prepare(self) -> None:
        self._layers = [
            (SelfAttention(layer.attention, self.precision), FeedForward(layer, self.precision))
            for layer in self.net.encoder.layer
        ]

    @property
    def size(self) -> int:
        return int(self.net.config.hidden_size)

    def has_word(self, word: str) -> bool:
        """Whether the word is one of its tokens."""
        return bool(self.tokenizer.tokenize(word) == [word])

    def embed_words(self, sentences: Sequence[Sequence[str]]) -> Tensor:  # [n, words, 2 * size]
        """Each word's state in the middle layer, which holds more syntax, and in the last.

        A word's state is the mean of its tokens'. Shorter sentences are padded with 0.
        """
        tokens = self._tokens([list(words) for words in sentences], is_split_into_words=True)
        layers = self._states(tokens)
        states = torch.cat([layers[len(layers) // 2], layers[-1]], 2)
        padding = max(map(len, sentences))
        word_of_token = [
            [padding if word is None else word for word in tokens.word_ids(row)]
            for row in range(len(sentences))
        ]
        shares = one_hot(torch.tensor(word_of_token), padding + 1)[..., :padding].to(states).mT
        means: Tensor = shares @ states / shares.sum(2, keepdim=True).clamp(min=1)
        return means

    def _encode(self, texts: list[str]) -> Tensor:
        tokens = self._tokens(texts)
        is_token: Tensor = tokens.attention_mask[..., None]
        return (self._states(tokens)[-1] * is_token).sum(1)

    def _states(self, tokens: Any) -> list[Tensor]:
        """The tokens' embeddings, and their states after each layer: each [n, tokens, size]."""
        states = [self.net.embeddings(input_ids=tokens.input_ids)]
        bias = as_bias(tokens.attention_mask[:, None, None], self.precision)
        for attention, feed_forward in self._layers:
            states.append(feed_forward(attention(states[-1], bias)[0]))
        return states

    def _tokens(self, texts: Any, **options: bool) -> Any:
        tokens = self.tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=_LONGEST,
            return_tensors="pt",
            **options,
        )
        return tokens.to(self.device)
