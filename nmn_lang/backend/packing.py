"""Packs nested tuples of CPU tensors into one buffer, to reach a device or process in one copy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

T = TypeVar("T")
_ALIGNMENT = 16  # bytes


@dataclass(frozen=True)
class _Place:
    """Where one tensor lies in the buffer."""

    start: int
    end: int
    dtype: torch.dtype
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Packed(Generic[T]):
    """A nested tuple of tensors, as one byte buffer and the layout that restores it."""

    layout: object  # all but the tensors' values; equal layouts make the same kernels run
    buffer: Tensor  # of bytes

    def to(self, device: torch.device) -> "Packed[T]":
        return Packed(self.layout, staged(self.buffer, device).to(device, non_blocking=True))

    def unpacked(self) -> T:
        """The original structure, whose tensors are now views of the buffer."""

        def view(place: _Place) -> Tensor:
            return self.buffer[place.start : place.end].view(place.dtype).view(place.shape)

        return cast(T, _mapped(self.layout, _Place, view))


def pack(value: T) -> Packed[T]:
    """Pack nested tuples and NamedTuples of CPU tensors. Other values stay in the layout."""
    parts: list[np.ndarray[Any, np.dtype[np.uint8]]] = [np.zeros(0, np.uint8)]
    size = 0

    def place(tensor: Tensor) -> _Place:
        nonlocal size
        start, data = size, tensor.numpy().ravel().view(np.uint8)
        parts.extend([data, np.zeros(-len(data) % _ALIGNMENT, np.uint8)])
        size += len(data) + len(parts[-1])
        return _Place(start, start + len(data), tensor.dtype, tuple(tensor.shape))

    layout = _mapped(value, Tensor, place)
    return Packed(layout, torch.from_numpy(np.concatenate(parts)))


def moved(value: T, device: torch.device) -> T:
    """Move every CPU tensor in nested tuples to `device`, in one copy."""
    return value if device.type == "cpu" else pack(value).to(device).unpacked()


def staged(buffer: Tensor, device: torch.device) -> Tensor:
    """Pin a buffer that is bound for a GPU, so that its copy does not make the host wait."""
    return buffer.pin_memory() if device.type == "cuda" else buffer


def _mapped(value: object, kind: type, change: Callable[[Any], object]) -> object:
    """Apply `change` to each leaf of type `kind` in nested tuples."""
    if isinstance(value, kind):
        return change(value)
    if not isinstance(value, tuple):
        return value
    items = [_mapped(item, kind, change) for item in value]
    return tuple(items) if type(value) is tuple else cast(Any, type(value))(*items)
