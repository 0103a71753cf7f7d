"""Frozen networks from transformers: how one is loaded; the detector and the describer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize, pad

from corefnmn.backbones import hub
from corefnmn.backbones.backbone import statistics
from corefnmn.backbones.layers import VisionAttention
from corefnmn.backbones.precision import Precision, gains_by_bf16
from corefnmn.backbones.pretrained import loading, pretrained
from corefnmn.core.devices import CPU
from corefnmn.io.cache import TensorCache
from nmn_lang.errors import NmnError, shortened

Pixels = NDArray[np.uint8]  # [height, width, 3]
_CACHE = TensorCache("photo")
_MOST_CACHED_TEXTS = 50_000


class PretrainedNetwork:
    """A network of transformers and its tokenizer, loaded by hub name or absolute path.

    It is no `nn.Module`, so that nothing trains it or saves it with a model.
    """

    role: ClassVar[str]
    kinds: ClassVar[dict[str, str]]  # model_type -> the class in transformers
    tokenizer_class: ClassVar[str]  # in transformers; named, so that no folder can choose code
    tokenizer_files: ClassVar[tuple[str, ...]]
    tokenizer_options: ClassVar[dict[str, str]] = {}
    options: ClassVar[dict[str, bool]] = {}  # of its class

    def __init__(self, name: str, *, bf16: bool = False, device: torch.device = CPU) -> None:
        """With `bf16` it multiplies in bfloat16, if the device has that: 3 times as fast."""
        transformers = hub.import_optional("transformers", "photo")
        config, label = hub.read_config(name, self.role), f"the {self.role} {name}"
        if (kind := str(config.get("model_type"))) not in self.kinds:
            hint = f"the kinds are {', '.join(self.kinds)}"
            raise NmnError(f"{label} is of the kind '{shortened(kind)}'", hint=hint)
        folder = hub.fetch(name, self.tokenizer_files, self.role)
        for file in self.tokenizer_files:
            if not (folder / file).exists():
                raise NmnError(f"{label} has no {file}")
        with loading(label, folder):
            self.tokenizer = getattr(transformers, self.tokenizer_class).from_pretrained(
                folder, local_files_only=True, **self.tokenizer_options
            )
            self.net = pretrained(self.kinds[kind], folder, config, **self.options)
            self.net.requires_grad_(False)
            self.mean, self.std = statistics(folder, config)
            self.tokenizer(["a"], padding=True)  # some faults of a tokenizer show only in use
        self.device, self.is_bf16 = device, bf16 and gains_by_bf16(device)
        self.precision = Precision(device, torch.bfloat16 if self.is_bf16 else torch.float32)
        self.net.to(device)
        self._prepare()
        stored = sorted(path.resolve() for path in folder.glob("model*.safetensors"))
        self._identity = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in stored]

    def _prepare(self) -> None:
        """Make the layers that run in its `precision`."""

    def _convert_vision(self, tower: Any, inputs: Sequence[str], output: str) -> None:
        """Prepare a vision transformer, whose attention has linear layers of these names."""
        for layer in tower.encoder.layers:
            theirs = layer.self_attn
            *first, last = map(theirs.get_submodule, (*inputs, output))
            layer.self_attn = VisionAttention(first, last, theirs.num_heads, self.precision)
        self.precision.convert(tower)

    def cached(self, key: bytes, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """Tensors that depend only on `key` and on how this network computes, kept on disk."""
        if (tensors := self.recall(key)) is None:
            self.keep(key, tensors := compute())
        return {name: tensor.to(self.device) for name, tensor in tensors.items()}

    def recall(self, key: bytes) -> dict[str, Tensor] | None:
        """What `keep` was given, on the CPU, if the cache still has it."""
        return _CACHE.read(self._own(key))

    def keep(self, key: bytes, tensors: dict[str, Tensor]) -> None:
        _CACHE.write(self._own(key), tensors)

    def _own(self, key: bytes) -> bytes:
        rounding = self.is_bf16 if self.device.type == "cpu" else (self.is_bf16, self.device.type)
        return repr((self._identity, rounding)).encode() + key


def image_pixels(image: Image.Image, network: PretrainedNetwork) -> Tensor:  # [1, 3, S, S]
    """An image as the network takes it: squashed to its square, and normalized."""
    side = network.net.config.vision_config.image_size
    array = np.array(image.resize((side, side), Image.Resampling.BICUBIC))
    scaled = (torch.from_numpy(array) / 255 - network.mean) / network.std
    return scaled.permute(2, 0, 1)[None].to(network.device)


def batch_of(photos: Sequence[Pixels], network: PretrainedNetwork) -> Tensor:  # [n, 3, S, S]
    """Photos of any sizes as one input of the network."""
    return torch.cat([image_pixels(Image.fromarray(pixels), network) for pixels in photos])


class TextEmbedder(PretrainedNetwork, ABC):
    """A pretrained network that gives each text one vector."""

    texts_at_once = 64

    def __init__(self, name: str, *, bf16: bool = False, device: torch.device = CPU) -> None:
        super().__init__(name, bf16=bf16, device=device)
        self._text_vectors: dict[str, Tensor] = {}

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Embed texts as unit vectors [n, T]. A cache in memory saves encoding a text twice."""
        if len(self._text_vectors) > _MOST_CACHED_TEXTS:
            self._text_vectors.clear()
        new = sorted((t for t in dict.fromkeys(texts) if t not in self._text_vectors), key=len)
        for start in range(0, len(new), self.texts_at_once):
            batch = new[start : start + self.texts_at_once]
            self._text_vectors.update(zip(batch, normalize(self._encode(batch)).cpu(), strict=True))
        return torch.stack([self._text_vectors[text] for text in texts]).to(self.device)

    def embed_texts_cached(self, texts: Sequence[str]) -> Tensor:
        """Like `embed_texts`, with a cache on disk as well, for long lists that never change."""
        if not all(text in self._text_vectors for text in texts):
            key = repr(list(texts)).encode()
            vectors = self.cached(key, lambda: {"texts": self.embed_texts(texts)})["texts"]
            self._text_vectors.update(zip(texts, vectors.cpu(), strict=True))
        return self.embed_texts(texts)

    def _tokenize(self, texts: list[str], padding: str) -> Any:
        length = self.net.config.text_config.max_position_embeddings
        tokens = self.tokenizer(
            texts, padding=padding, truncation=True, max_length=length, return_tensors="pt"
        )
        return tokens.to(self.device)

    @abstractmethod
    def _encode(self, texts: list[str]) -> Tensor:
        """The texts' vectors [n, T], before they are normalized."""


class Detector(TextEmbedder):
    """OWL-ViT (Minderer et al. 2022): it finds boxes once, and scores them against any noun."""

    role = "detector"
    kinds: ClassVar = {"owlvit": "OwlViTForObjectDetection"}
    tokenizer_class = "CLIPTokenizer"
    tokenizer_files = ("vocab.json", "merges.txt")
    tokenizer_options: ClassVar = {"pad_token": "<|endoftext|>"}  # whatever the folder's files say

    def _prepare(self) -> None:
        if self.is_bf16:  # but for the heads, whose boxes and logits need float32
            towers = self.net.owlvit
            self._convert_vision(towers.vision_model, ("q_proj", "k_proj", "v_proj"), "out_proj")
            self.precision.convert(towers.text_model)

    @property
    def size(self) -> int:
        """The length of a query vector, and of a box's feature vector."""
        return int(self.net.config.text_config.hidden_size) + 1

    def queries(self, nouns: Sequence[str], *, keep: bool = False) -> Tensor:  # [n, size]
        """Embed nouns as queries for `detect`'s features. `keep` caches them on disk."""
        texts = [f"a photo of a {noun}" for noun in nouns]
        return pad((self.embed_texts_cached if keep else self.embed_texts)(texts), (0, 1), value=1)

    def detect(self, *photos: Pixels) -> tuple[Tensor, Tensor]:
        """Find boxes, photo after photo: their features [boxes, size] and corners [boxes, 4].

        The dot product of a box's features and a noun's query is the logit that it holds that noun.
        Corners are from 0 to 1.
        """
        with self.precision.autocast():
            grids = self.net.image_embedder(batch_of(photos, self))[0].float()
        boxes = self.net.box_predictor(grids.flatten(1, 2), grids)
        cells, head = grids.flatten(0, 2), self.net.class_head
        centre, sides = boxes.flatten(0, 1).chunk(2, 1)
        features = torch.cat([normalize(head.dense0(cells)), head.logit_shift(cells)], 1)
        corners = torch.cat([centre - sides / 2, centre + sides / 2], 1).clamp(0, 1)
        return features * (head.elu(head.logit_scale(cells)) + 1), corners

    def _encode(self, texts: list[str]) -> Tensor:
        with self.precision.autocast():
            states = self.net.owlvit.text_model(**self._tokenize(texts, "longest")).pooler_output
        vectors: Tensor = self.net.owlvit.text_projection(states.float())
        return vectors


class Describer(TextEmbedder):
    """SigLIP (Zhai et al. 2023): it scores how well texts describe a crop of the photo."""

    role = "describer"
    kinds: ClassVar = {"siglip": "SiglipModel"}
    tokenizer_class = "PreTrainedTokenizerFast"  # SigLIP's own class needs sentencepiece
    tokenizer_files = ("tokenizer.json", "tokenizer_config.json")

    def embed_image(self, image: Image.Image) -> Tensor:
        """Embed an image as a vector [T], whose dot product with a text's vector is a logit."""
        vector: Tensor = self.net.vision_model(image_pixels(image, self)).pooler_output
        scaled: Tensor = normalize(vector)[0] * self.net.logit_scale.exp()
        return scaled

    def _encode(self, texts: list[str]) -> Tensor:
        # SigLIP was trained on unmasked texts of one length, and reads the last position.
        ids = self._tokenize(texts, "max_length").input_ids
        vectors: Tensor = self.net.text_model(ids).pooler_output
        return vectors
