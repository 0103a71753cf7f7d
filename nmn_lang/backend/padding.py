"""Pads the parts of a batch to fixed sizes, since a CUDA graph needs the same shapes each step.

A batch that outgrows the sizes runs eagerly. So does one with Most, which reads its text on the
host.
"""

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
    """The size to pad each named part of a batch to. With no sizes, it pads nothing.

    A part that is too large keeps its own size. Such a batch is still correct, but has other
    shapes.
    """

    def __init__(self, sizes: Mapping[Hashable, int] | None = None) -> None:
        self.sizes = dict(sizes or {})

    @property
    def spare(self) -> int:
        """How many extra rows a table needs for padded calls to write to: 1, or 0 if unpadded."""
        return int(bool(self.sizes))

    def size(self, name: Hashable, needed: int) -> int:
        """The padded size of the part `name`, which is at least `needed`."""
        return max(int(needed), self.sizes.get(name, 0))

    def expected(self, likely: Iterable[Hashable]) -> Iterable[Hashable]:
        """The names of the parts to allocate even if a batch lacks them.

        While `covering` measures batches, these are the `likely` ones.
        """
        return self.sizes

    def rows(self, name: Hashable, array: NDArray[Any], fill: float = 0) -> Tensor:
        """`array` as a tensor, with its rows padded to the size of the part `name`."""
        return lengthened(array, self.size(name, len(array)), fill)

    @staticmethod
    def covering(build: Callable[[int, "Padding"], object]) -> "Padding":
        """Measure the first few batches of `build(number, padding)`, and choose sizes for them.

        The sizes have a margin, so that nearly all later batches fit too.
        """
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
    """Pads nothing, and records the size that each part needs."""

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
    """`array` as a tensor, with rows of `fill` appended until it has `length` rows."""
    if length > len(array):
        more = np.full((length - len(array), *array.shape[1:]), fill, array.dtype)
        array = np.concatenate([array, more])
    return torch.from_numpy(np.ascontiguousarray(array))
