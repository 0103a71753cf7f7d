"""The table of maps that waves read and write, with a gradient that costs only the rows touched.

Plain indexing would make a gradient of the whole table for every wave, so the backward pass would
grow with waves times steps. Here the table is handed from each read or write to the next. Its
gradient then has one owner at a time, and can be changed in place on its way back.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from nmn_lang.backend.plan import SPARE_MAPS


class Store:
    """Each row is written once, and before any read that counts."""

    def __init__(self, steps: int, positions: int, like: Tensor, done: Tensor | None) -> None:
        self._table = like.new_zeros(steps + SPARE_MAPS, positions)
        if done is not None:
            self._table[: len(done)] = done

    def read(self, rows: Tensor) -> Tensor:  # [..] -> [.., N]
        maps: Tensor
        self._table, maps = _Read.apply(self._table, rows)  # type: ignore[no-untyped-call]
        return maps

    def write(self, rows: Tensor, maps: Tensor) -> None:
        maps = maps.to(self._table.dtype)  # under autocast, they may be narrower
        self._table = _Write.apply(self._table, rows, maps)  # type: ignore[no-untyped-call]

    def maps(self) -> Tensor:
        """The gradient of a slice is a new tensor, so a caller's own is never changed."""
        return self._table[:-SPARE_MAPS]


class _Read(Function):
    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        context.rows = rows.flatten()
        context.mark_dirty(table)
        maps = table.new_empty(*rows.shape, table.shape[1])
        torch.index_select(table, 0, context.rows, out=maps.view(-1, table.shape[1]))
        return table, maps

    @staticmethod
    def backward(context: Any, table: Tensor, maps: Tensor) -> tuple[Tensor, None]:
        return table.index_add_(0, context.rows, maps.flatten(0, -2)), None


class _Write(Function):
    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor, maps: Tensor) -> Tensor:
        context.rows = rows
        context.mark_dirty(table)
        return table.index_copy_(0, rows, maps)

    @staticmethod
    def backward(context: Any, table: Tensor) -> tuple[Tensor, None, Tensor]:
        return table, None, table.index_select(0, context.rows)
