"""The frozen text encoder under the program generator, Refer and the priors on answers."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from corefnmn.backbones.embedders import TextEmbedder

_LONGEST = 256  # tokens


class TextEncoder(TextEmbedder):
    """A BERT from sentence-transformers. A text's vector is the mean of its tokens' states."""

    role = "text encoder"
    kinds: ClassVar = {"bert": "BertModel"}
    tokenizer_class = "BertTokenizerFast"
    tokenizer_files = ("vocab.txt",)
    options: ClassVar = {"add_pooling_layer": False}
    narrowable = ("encoder",)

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
        # The layers are called from here, since `output_hidden_states` makes a model unpicklable.
        layers = [self.net.embeddings(input_ids=tokens.input_ids)]
        mask = tokens.attention_mask[:, None, None].float().log()
        with self.autocast():
            for layer in self.net.encoder.layer:
                layers.append(layer(layers[-1], mask))
        states = torch.cat([layers[len(layers) // 2], layers[-1]], 2).float()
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
        with self.autocast():
            states: Tensor = self.net(**tokens).last_hidden_state.float()
        is_token: Tensor = tokens.attention_mask[..., None]
        return (states * is_token).sum(1)

    def _tokens(self, texts: Any, **options: bool) -> Any:
        tokens = self.tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=_LONGEST,
            return_tensors="pt",
            **options,
        )
        return tokens.to(self.net.device)
