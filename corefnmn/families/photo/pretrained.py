"""The two pretrained networks. Both are frozen, and neither is part of a saved model."""

import hashlib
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
from corefnmn.io import files, formats, weights
from nmn_lang.errors import NmnError, shortened

_TEXTS_AT_ONCE = 64
_KEPT = 10_000  # texts


class _Pretrained:
    """A network with an image tower and a text tower, by hub name or absolute path."""

    role: ClassVar[str]
    kinds: ClassVar[dict[str, str]]  # model_type -> the class in transformers
    tokenizer_files: ClassVar[tuple[str, ...]]

    def __init__(self, name: str) -> None:
        hub.optional("transformers", "photo")
        small = hub.SETTINGS + self.tokenizer_files
        folder = hub.fetch(name, small, self.tokenizer_files, self.role)
        config, label = formats.read_json(folder / "config.json"), f"the {self.role} {name}"
        if (kind := str(config.get("model_type"))) not in self.kinds:
            hint = f"the kinds are {', '.join(self.kinds)}"
            raise NmnError(f"{label} is of the kind '{shortened(kind)}'", hint=hint)
        self._folder = hub.fetch(name, small + hub.WEIGHTS, self.tokenizer_files, self.role)
        with loading(label, self._folder):
            self._tokenizer = self._load_tokenizer()
            self.net = pretrained(self.kinds[kind], self._folder, config).requires_grad_(False)
            self._mean, self._std = statistics(self._folder, config)
        self._known: dict[str, Tensor] = {}

    def texts(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors [n, T]. Each text is encoded once."""
        if len(self._known) > _KEPT:
            self._known.clear()
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        for start in range(0, len(new), _TEXTS_AT_ONCE):
            some = new[start : start + _TEXTS_AT_ONCE]
            self._known.update(zip(some, normalize(self._encode(some)).cpu(), strict=True))
        return torch.stack([self._known[text] for text in texts]).to(self.net.device)

    def kept_texts(self, texts: Sequence[str]) -> Tensor:
        """As `texts`, for a long and fixed list, which is kept on disk too."""
        if all(text in self._known for text in texts):
            return self.texts(texts)
        stored = sorted(path.resolve() for path in self._folder.glob("model*.safetensors"))
        identity = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in stored]
        key = hashlib.sha256(repr((identity, list(texts))).encode()).hexdigest()[:24]
        path = files.cache_folder("photo") / f"{key}.safetensors"
        with suppress(NmnError, KeyError, ValueError):  # a missing or damaged file is made again
            self._known.update(zip(texts, weights.read_tensors(path)[0]["texts"], strict=True))
            return self.texts(texts)
        vectors = self.texts(texts)
        with suppress(NmnError):  # without a cache it is only slower
            files.write(path, weights.as_bytes({"texts": vectors}))
        return vectors

    def _pixels(self, image: Image.Image) -> Tensor:  # [1, 3, S, S]
        side = self.net.config.vision_config.image_size
        array = np.array(image.resize((side, side), Image.Resampling.BICUBIC))
        scaled = (torch.from_numpy(array) / 255 - self._mean) / self._std
        return scaled.permute(2, 0, 1)[None].to(self.net.device)

    def _load_tokenizer(self) -> Any:
        raise NotImplementedError

    def _encode(self, texts: list[str]) -> Tensor:
        raise NotImplementedError


class Detector(_Pretrained):
    """OWL-ViT (Minderer et al. 2022). Its boxes do not depend on the text."""

    role = "detector"
    kinds: ClassVar = {"owlvit": "OwlViTForObjectDetection"}
    tokenizer_files = ("vocab.json", "merges.txt")

    @property
    def size(self) -> int:
        """Of a query, and of a box's features."""
        return int(self.net.config.text_config.hidden_size) + 1

    def queries(self, nouns: Sequence[str], *, keep: bool = False) -> Tensor:  # [n, size]
        texts = [f"a photo of a {noun}" for noun in nouns]
        return pad((self.kept_texts if keep else self.texts)(texts), (0, 1), value=1)

    def detect(self, pixels: NDArray[np.uint8]) -> tuple[Tensor, Tensor]:
        """Features [boxes, size], whose product with a query is its logit; corners [boxes, 4]."""
        grid, _ = self.net.image_embedder(self._pixels(Image.fromarray(pixels)))
        cells, head = grid.flatten(1, 2), self.net.class_head
        centre, sides = self.net.box_predictor(cells, grid)[0].chunk(2, 1)
        features = torch.cat([normalize(head.dense0(cells[0])), head.logit_shift(cells[0])], 1)
        corners = torch.cat([centre - sides / 2, centre + sides / 2], 1).clamp(0, 1)
        return features * (head.elu(head.logit_scale(cells[0])) + 1), corners

    def _load_tokenizer(self) -> Any:
        vocabulary, merges = (str(self._folder / name) for name in self.tokenizer_files)
        return hub.optional("transformers").CLIPTokenizer(vocabulary, merges)

    def _encode(self, texts: list[str]) -> Tensor:
        longest, net = self.net.config.text_config.max_position_embeddings, self.net.owlvit
        tokens = self._tokenizer(
            texts, padding=True, truncation=True, max_length=longest, return_tensors="pt"
        )
        states = net.text_model(**tokens.to(self.net.device)).pooler_output
        vectors: Tensor = net.text_projection(states)
        return vectors


class Describer(_Pretrained):
    """SigLIP (Zhai et al. 2023), which is shown one region at a time."""

    role = "describer"
    kinds: ClassVar = {"siglip": "SiglipModel"}
    tokenizer_files = ("tokenizer.json", "tokenizer_config.json")

    def look(self, image: Image.Image) -> Tensor:
        """A vector [T], whose product with a text's is a logit."""
        vector: Tensor = self.net.vision_model(self._pixels(image)).pooler_output
        scaled: Tensor = normalize(vector)[0] * self.net.logit_scale.exp()
        return scaled

    def _load_tokenizer(self) -> Any:
        model, settings = (self._folder / name for name in self.tokenizer_files)
        tokenizer = hub.optional("tokenizers").Tokenizer.from_file(str(model))
        self._padding = tokenizer.token_to_id(formats.read_json(settings)["pad_token"])
        return tokenizer

    def _encode(self, texts: list[str]) -> Tensor:
        """It was trained on texts of one length, and reads the last position."""
        length = self.net.config.text_config.max_position_embeddings
        self._tokenizer.enable_padding(length=length, pad_id=self._padding)
        self._tokenizer.enable_truncation(length)
        ids = [encoded.ids for encoded in self._tokenizer.encode_batch(texts)]
        vectors: Tensor = self.net.text_model(torch.tensor(ids).to(self.net.device)).pooler_output
        return vectors
