"""Fixed sizes for the parts of a batch, so that one batch has the shapes of the next."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_SAMPLES = 24
_DEVIATIONS = 4.5  # a batch has hundreds of sizes, and each must fit


class Padding:
    """Sizes by name. With none, it pads nothing.

    What does not fit keeps its own size. Such a batch is as correct as any, but of other shapes.
    """

    def __init__(self, sizes: Mapping[Hashable, int] | None = None) -> None:
        self.sizes = dict(sizes or {})

    @property
    def spare(self) -> int:
        """How many rows to set aside for padding to write to: 1, or 0."""
        return int(bool(self.sizes))

    def size(self, name: Hashable, needed: int) -> int:
        return max(int(needed), self.sizes.get(name, 0))

    def expected(self, likely: Iterable[Hashable]) -> Iterable[Hashable]:
        """The parts to make room for, though a batch lacks them. While measuring, the `likely`."""
        return self.sizes

    def rows(self, name: Hashable, array: NDArray[Any], fill: float = 0) -> Tensor:
        return lengthened(array, self.size(name, len(array)), fill)

    @staticmethod
    def covering(build: Callable[[int, "Padding"], object]) -> "Padding":
        """Sizes for the first few batches of `build(number, padding)`, and nearly all like them."""
        samples = [_Measuring() for _ in range(_SAMPLES)]
        for number, sample in enumerate(samples):
            build(number, sample)
        sizes = {}
        for name in {name: None for sample in samples for name in sample.needed}:
            seen = np.array([sample.needed.get(name, 0) for sample in samples])
            likely = math.ceil(seen.mean() + _DEVIATIONS * seen.std())
            sizes[name] = max(likely, int(seen.max()) + 1) if seen.any() else 0
        return Padding(sizes)


class _Measuring(Padding):
    def __init__(self) -> None:
        super().__init__()
        self.needed: dict[Hashable, int] = {}

    @property
    def spare(self) -> int:
        return 1

    def size(self, name: Hashable, needed: int) -> int:
        self.needed[name] = max(int(needed), self.needed.get(name, 0))
        return int(needed)

    def expected(self, likely: Iterable[Hashable]) -> Iterable[Hashable]:
        return likely


UNPADDED = Padding()


def lengthened(array: NDArray[Any], length: int, fill: float = 0) -> Tensor:
    if length > len(array):
        more = np.full((length - len(array), *array.shape[1:]), fill, array.dtype)
        array = np.concatenate([array, more])
    return torch.from_numpy(np.ascontiguousarray(array))
