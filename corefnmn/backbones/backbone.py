"""A frozen pretrained network that turns a picture into a grid of features."""

import hashlib
from functools import cached_property, lru_cache
from pathlib import Path

import torch
from torch import Tensor

from corefnmn.backbones import architectures, hub
from corefnmn.backbones.hub import DEFAULT_BACKBONE
from corefnmn.backbones.pretrained import Config, loading
from corefnmn.core.config import ModelConfig
from corefnmn.core.devices import choose_device
from corefnmn.io import formats
from nmn_lang.errors import NmnError

MAX_SIZE = 2048
_IMAGENET_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_INCEPTION_STATISTICS = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}


class Backbone:
    """A frozen image encoder, loaded by alias, hub name or folder.

    It takes whole pictures, squeezed to a square and not cropped. `name` is the full hub name or
    the folder's absolute path, and loads the same network again.
    """

    def __init__(
        self,
        name_or_folder: str | Path = DEFAULT_BACKBONE,
        image_size: int | None = None,
        device: str | torch.device = "auto",
    ) -> None:
        self.name, self.device = hub.full_name(name_or_folder), choose_device(device)
        self._network, self._mean, self._std = _load(self.name)
        self.stride = self._network.stride
        self.resize(self._network.image_size if image_size is None else image_size)
        self.dim = self._network.dim
        self._network.module.eval().requires_grad_(False).to(self.device)
        self._mean, self._std = self._mean.to(self.device), self._std.to(self.device)

    def resize(self, image_size: int) -> None:
        """Take pictures with this side from now on."""
        if image_size % self.stride or not self.stride <= image_size <= MAX_SIZE:
            raise NmnError(
                f"{self.name} cannot take pictures of {image_size} pixels",
                hint=f"use a multiple of {self.stride}, up to {MAX_SIZE}, "
                f"such as {self._network.image_size}",
            )
        self.image_size = image_size
        self.grid = (image_size // self.stride, image_size // self.stride)

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        """uint8 [B, S, S, 3] -> float32 [B, H, W, dim], on the backbone's device."""
        size = self.image_size
        if pixels.dtype != torch.uint8 or pixels.shape[1:] != (size, size, 3):
            raise NmnError(
                f"the backbone takes uint8 pixels of shape [B, {size}, {size}, 3], "
                f"not {pixels.dtype} {list(pixels.shape)}"
            )
        scaled = (pixels.to(self.device) / 255 - self._mean) / self._std
        return self._network.run(scaled.permute(0, 3, 1, 2)).contiguous()

    @cached_property
    def weights(self) -> str:
        """A hash of the weights, the same whatever the network and its tensors are named."""
        tensors = [*self._network.module.state_dict().values(), self._mean, self._std]
        hashes = sorted(hashlib.sha256(t.cpu().numpy().tobytes()).digest() for t in tensors)
        return hashlib.sha256(b"".join(hashes)).hexdigest()[:12]


def backbone_of(config: ModelConfig, device: torch.device) -> Backbone:
    """The backbone that a model learned on. It is no part of the model, and is loaded once."""
    if config.backbone is None:
        raise NmnError(
            "this model cannot see a new image: its features came from no known backbone",
            hint="train it on a file that nmn features made",
        )
    backbone = _loaded(config.backbone, config.image_size[0], device)
    if backbone.weights != config.backbone_weights:
        raise NmnError(f"{config.backbone} is no longer the backbone that this model learned on")
    return backbone


_loaded = lru_cache(maxsize=1)(Backbone)


def _load(name: str) -> tuple[architectures.Network, Tensor, Tensor]:
    """The network, and the mean and deviation [3] of the pixels that it was trained on."""
    config = hub.read_config(name)
    build = architectures.builder_for(name, config)  # before a download that may be of no use
    is_timm = "architecture" in config  # timm keeps the pixel statistics in config.json
    folder = hub.fetch(name, needed=() if is_timm else (hub.PREPROCESSOR,))
    with loading(f"the backbone {name}", folder):
        return build(folder, config), *statistics(folder, config)


def statistics(folder: Path, config: Config) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation [3] with which a network's pixels are normalised."""
    path = folder / hub.PREPROCESSOR
    given = formats.read_json(path) if path.exists() else config.get("pretrained_cfg", {})
    defaults = (
        _INCEPTION_STATISTICS
        if str(config.get("model_type")).startswith(("siglip", "vit"))
        else _IMAGENET_STATISTICS
    )
    mean, std = (given.get(f"image_{key}") or given.get(key) or defaults[key] for key in defaults)
    return torch.tensor(mean).float().expand(3), torch.tensor(std).float().expand(3)
