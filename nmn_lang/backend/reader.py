"""Large tensors that many waves read, with one gradient that all of those waves add to.

Autograd would give each wave a gradient as large as the tensor, and then sum them. Here the tensor
is handed from each wave to the next, as in `store.py`, and its gradient comes back the same way.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd import Function

_LARGE = 2**15


def is_large(images: Tensor) -> bool:  # [B, ..]
    """Whether work on one of these images costs enough to be worth avoiding."""
    return images.numel() >= _LARGE * len(images)


class Reader:
    """Reads tensors that do not change during a run: the projections [B, N, H], and weights."""

    def __init__(self) -> None:
        # By id: the tensor, held so that its id is not reused, and what its last read handed on.
        self._handed: dict[int, tuple[Tensor, Tensor]] = {}

    def read(self, table: Tensor, images: Tensor) -> Tensor:  # [B, ..], [n] -> [n, ..]
        """`table[images]`."""
        return self._apply(_Read, table, images)

    def dot(self, table: Tensor, images: Tensor, vectors: Tensor) -> Tensor:  # -> [n, N]
        """Each vector [n, H] against its image's positions. It reads `images` on the host."""
        runs = [(image, len(list(run))) for image, run in groupby(images.tolist())]
        return self._apply(_Dot, table, runs, vectors)

    def linear(self, inputs: Tensor, weight: Tensor) -> Tensor:  # [n, D], [H, D] -> [n, H]
        """`inputs @ weight.T`."""
        if weight.numel() < _LARGE or not weight.requires_grad:
            return inputs @ weight.T
        return self._apply(_Dot, weight, [(..., len(inputs))], inputs)

    def _apply(self, function: type[Function], table: Tensor, *arguments: object) -> Tensor:
        if not torch.is_grad_enabled():  # what it handed on would cut later reads off the graph
            return cast(Tensor, function.apply(_as_multiplied(table), *arguments)[1])  # type: ignore[no-untyped-call]
        if id(table) not in self._handed:
            self._handed[id(table)] = table, _as_multiplied(table)
        handed, result = function.apply(self._handed[id(table)][1], *arguments)  # type: ignore[no-untyped-call]
        self._handed[id(table)] = table, handed
        return cast(Tensor, result)


def _as_multiplied(table: Tensor) -> Tensor:
    """In the precision that autocast would give it for each product."""
    device = table.device.type
    if (
        table.dtype == torch.float32
        and device in ("cpu", "cuda")
        and torch.is_autocast_enabled(device)
    ):
        return table.to(torch.get_autocast_dtype(device))
    return table


class _Read(Function):
    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        context.rows = rows
        return table.view_as(table), table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, table: Tensor, read: Tensor) -> tuple[Tensor, None]:
        return table.index_add_(0, context.rows, read), None


class _Dot(Function):
    """Each run of vectors against one matrix of the table. A run is its index and its length."""

    @staticmethod
    def forward(
        context: Any, table: Tensor, runs: Sequence[tuple[Any, int]], vectors: Tensor
    ) -> tuple[Tensor, Tensor]:
        context.rows, context.lengths = rows, lengths = tuple(zip(*runs, strict=True))
        context.save_for_backward(table, vectors)
        parts = zip(rows, vectors.split_with_sizes(lengths), strict=True)
        return table.view_as(table), torch.cat([part @ table[row].T for row, part in parts])

    @staticmethod
    def backward(context: Any, total: Tensor, gradient: Tensor) -> tuple[Tensor, None, Tensor]:
        table, vectors = context.saved_tensors
        parts = (x.to(table.dtype).split_with_sizes(context.lengths) for x in (gradient, vectors))
        for_vectors = []
        for row, of_run, run in zip(context.rows, *parts, strict=True):
            total[row].addmm_(of_run.T, run)
            for_vectors.append(of_run @ table[row])
        return total, None, torch.cat(for_vectors)
