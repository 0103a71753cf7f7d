"""A pretrained network as a part of a model, without being a part of its weights."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import torch
from torch import Tensor, nn

from corefnmn.backbones.embedders import PretrainedNetwork

Pretrained = TypeVar("Pretrained", bound=PretrainedNetwork)


class OnDemand(nn.Module, Generic[Pretrained]):
    """Loads the network when it is first needed. Nothing trains or saves it.

    `load` takes the keyword `device`.
    """

    marker: Tensor  # an empty buffer, on the model's device

    def __init__(self, load: Callable[..., Pretrained]) -> None:
        super().__init__()
        self._load, self._loaded = load, list[Pretrained]()
        self.register_buffer("marker", torch.empty(0), persistent=False)

    @property
    def is_loaded(self) -> bool:
        return bool(self._loaded)

    def get(self) -> Pretrained:
        if not self._loaded:
            with torch.random.fork_rng(devices=[]):
                self._loaded.append(self._load(device=self.marker.device))
        return self._loaded[0]

    def _apply(self, fn: Any, recurse: bool = True) -> Self:
        """On another device it is loaded anew, since the device decides its precision."""
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        self._loaded = [network for network in self._loaded if network.device == self.marker.device]
        return self
