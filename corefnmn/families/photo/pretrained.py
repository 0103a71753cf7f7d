"""The photo model's detector and describer. Both are frozen, and neither is saved with a model."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize, pad

from corefnmn.backbones import hub
from corefnmn.backbones.backbone import statistics
from corefnmn.backbones.pretrained import loading, pretrained
from corefnmn.io import files, weights
from nmn_lang.errors import NmnError, shortened

_TEXTS_AT_ONCE = 64
_MOST_CACHED_TEXTS = 10_000


class _ImageTextNetwork(ABC):
    """A pretrained image encoder and text encoder, loaded by hub name or absolute path."""

    role: ClassVar[str]
    kinds: ClassVar[dict[str, str]]  # model_type -> the class in transformers
    tokenizer_class: ClassVar[str]  # in transformers; named, so that no folder can choose code
    tokenizer_files: ClassVar[tuple[str, ...]]
    tokenizer_options: ClassVar[dict[str, str]] = {}

    def __init__(self, name: str) -> None:
        transformers = hub.import_optional("transformers", "photo")
        config, label = hub.read_config(name, self.role), f"the {self.role} {name}"
        if (kind := str(config.get("model_type"))) not in self.kinds:
            hint = f"the kinds are {', '.join(self.kinds)}"
            raise NmnError(f"{label} is of the kind '{shortened(kind)}'", hint=hint)
        self._folder = hub.fetch(name, (hub.PREPROCESSOR, *self.tokenizer_files), self.role)
        for file in self.tokenizer_files:
            if not (self._folder / file).exists():
                raise NmnError(f"{label} has no {file}")
        with loading(label, self._folder):
            self._tokenizer = getattr(transformers, self.tokenizer_class).from_pretrained(
                self._folder, local_files_only=True, **self.tokenizer_options
            )
            self.net = pretrained(self.kinds[kind], self._folder, config).requires_grad_(False)
            self._mean, self._std = statistics(self._folder, config)
            self._tokenize(["a"], "max_length")  # some faults of a tokenizer show only in use
        self._text_vectors: dict[str, Tensor] = {}

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Embed texts as unit vectors [n, T]. A cache in memory saves encoding a text twice."""
        if len(self._text_vectors) > _MOST_CACHED_TEXTS:
            self._text_vectors.clear()
        new = [text for text in dict.fromkeys(texts) if text not in self._text_vectors]
        for start in range(0, len(new), _TEXTS_AT_ONCE):
            batch = new[start : start + _TEXTS_AT_ONCE]
            self._text_vectors.update(zip(batch, normalize(self._encode(batch)).cpu(), strict=True))
        return torch.stack([self._text_vectors[text] for text in texts]).to(self.net.device)

    def embed_texts_cached(self, texts: Sequence[str]) -> Tensor:
        """Like `embed_texts`, with a cache on disk as well, for long lists that never change."""
        if all(text in self._text_vectors for text in texts):
            return self.embed_texts(texts)
        stored = sorted(path.resolve() for path in self._folder.glob("model*.safetensors"))
        identity = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in stored]
        key = hashlib.sha256(repr((identity, list(texts))).encode()).hexdigest()[:24]
        path = files.cache_folder("photo") / f"{key}.safetensors"
        with suppress(NmnError, KeyError, ValueError):  # a missing or damaged file is made again
            self._text_vectors.update(
                zip(texts, weights.read_tensors(path)[0]["texts"], strict=True)
            )
            return self.embed_texts(texts)
        vectors = self.embed_texts(texts)
        with suppress(NmnError):  # without a cache it is only slower
            files.write(path, weights.as_bytes({"texts": vectors}))
        return vectors

    def _pixels(self, image: Image.Image) -> Tensor:  # [1, 3, S, S]
        side = self.net.config.vision_config.image_size
        array = np.array(image.resize((side, side), Image.Resampling.BICUBIC))
        scaled = (torch.from_numpy(array) / 255 - self._mean) / self._std
        return scaled.permute(2, 0, 1)[None].to(self.net.device)

    def _tokenize(self, texts: list[str], padding: str) -> Any:
        length = self.net.config.text_config.max_position_embeddings
        tokens = self._tokenizer(
            texts, padding=padding, truncation=True, max_length=length, return_tensors="pt"
        )
        return tokens.to(self.net.device)

    @abstractmethod
    def _encode(self, texts: list[str]) -> Tensor:
        """The texts' vectors [n, T], before they are normalized."""


class Detector(_ImageTextNetwork):
    """OWL-ViT (Minderer et al. 2022): it finds boxes once, and scores them against any noun."""

    role = "detector"
    kinds: ClassVar = {"owlvit": "OwlViTForObjectDetection"}
    tokenizer_class = "CLIPTokenizer"
    tokenizer_files = ("vocab.json", "merges.txt")
    tokenizer_options: ClassVar = {"pad_token": "<|endoftext|>"}  # whatever the folder's files say

    @property
    def size(self) -> int:
        """The length of a query vector, and of a box's feature vector."""
        return int(self.net.config.text_config.hidden_size) + 1

    def queries(self, nouns: Sequence[str], *, keep: bool = False) -> Tensor:  # [n, size]
        """Embed nouns as queries for `detect`'s features. `keep` caches them on disk."""
        texts = [f"a photo of a {noun}" for noun in nouns]
        return pad((self.embed_texts_cached if keep else self.embed_texts)(texts), (0, 1), value=1)

    def detect(self, pixels: NDArray[np.uint8]) -> tuple[Tensor, Tensor]:
        """Find an image's boxes: their features [boxes, size] and corners [boxes, 4], from 0 to 1.

        The dot product of a box's features and a noun's query is the logit that it holds that noun.
        """
        grid, _ = self.net.image_embedder(self._pixels(Image.fromarray(pixels)))
        cells, head = grid.flatten(1, 2), self.net.class_head
        centre, sides = self.net.box_predictor(cells, grid)[0].chunk(2, 1)
        features = torch.cat([normalize(head.dense0(cells[0])), head.logit_shift(cells[0])], 1)
        corners = torch.cat([centre - sides / 2, centre + sides / 2], 1).clamp(0, 1)
        return features * (head.elu(head.logit_scale(cells[0])) + 1), corners

    def _encode(self, texts: list[str]) -> Tensor:
        states = self.net.owlvit.text_model(**self._tokenize(texts, "longest")).pooler_output
        vectors: Tensor = self.net.owlvit.text_projection(states)
        return vectors


class Describer(_ImageTextNetwork):
    """SigLIP (Zhai et al. 2023): it scores how well texts describe a crop of the photo."""

    role = "describer"
    kinds: ClassVar = {"siglip": "SiglipModel"}
    tokenizer_class = "PreTrainedTokenizerFast"  # SigLIP's own class needs sentencepiece
    tokenizer_files = ("tokenizer.json", "tokenizer_config.json")

    def embed_image(self, image: Image.Image) -> Tensor:
        """Embed an image as a vector [T], whose dot product with a text's vector is a logit."""
        vector: Tensor = self.net.vision_model(self._pixels(image)).pooler_output
        scaled: Tensor = normalize(vector)[0] * self.net.logit_scale.exp()
        return scaled

    def _encode(self, texts: list[str]) -> Tensor:
        # SigLIP was trained on unmasked texts of one length, and reads the last position.
        ids = self._tokenize(texts, "max_length").input_ids
        vectors: Tensor = self.net.text_model(ids).pooler_output
        return vectors
