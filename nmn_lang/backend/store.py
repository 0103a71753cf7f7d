"""The tables that waves read and write, with a gradient that costs only the rows touched.

Plain indexing would make a gradient of the whole table for every wave, so the backward pass would
grow with waves times steps. Here the table is handed from each wave to the next. Its gradient then
has one owner at a time, and can be changed in place on its way back.
"""

from collections.abc import Sequence
from typing import Any, cast

from torch import Tensor
from torch.autograd import Function
from torch.nn.functional import pad

from nmn_lang.backend.plan import SPARE_MAPS


class Store:
    """The maps of a plan's steps, or their values of one type, one to a row.

    Each row is written once, and before any read whose result is used.
    """

    def __init__(self, steps: int, columns: int, like: Tensor, done: Tensor | None) -> None:
        self._table = like.new_zeros(steps + SPARE_MAPS, columns)
        self._waiting: tuple[Tensor, Tensor] | None = None  # a write goes in with the next read
        if done is not None:
            self._table[: len(done)] = done

    @property
    def columns(self) -> int:
        return self._table.shape[1]

    def widen(self, columns: int, fill: float) -> None:
        """Make the table at least so wide."""
        if columns > self.columns:
            self.read()
            self._table = pad(self._table, (0, columns - self.columns), value=fill)

    def read(self, *rows: Tensor) -> Sequence[Tensor]:  # each [n] -> [n, N]
        """Gather the maps at each tensor of row indices, after applying any pending write."""
        written, self._waiting = self._waiting or (None, None), None
        self._table, *maps = _Exchange.apply(self._table, *written, rows)  # type: ignore[no-untyped-call]
        return tuple(maps)

    def write(self, rows: Tensor, maps: Tensor) -> None:
        """Store `maps` [n, N] at `rows` [n]. The write is applied with the next read."""
        if self._waiting is not None:
            self.read()
        self._waiting = rows, maps.to(self._table.dtype)  # under autocast, they may be narrower

    def rows(self) -> Tensor:
        """All steps' rows, [steps, columns].

        The gradient of a slice is a new tensor, so the backward pass never changes a caller's own.
        """
        self.read()
        return self._table[:-SPARE_MAPS]


class ImageReader:
    """Gathers a few images from tensors that many waves read, such as the projections [B, N, H]."""

    def __init__(self) -> None:
        # By id: the tensor, held so that its id is not reused, and what its last read handed on.
        self._handed: dict[int, tuple[Tensor, Tensor]] = {}

    def read(self, table: Tensor, images: Tensor) -> Tensor:  # [B, ..], [n] -> [n, ..]
        _, handed = self._handed.get(id(table), (table, table))
        handed, rows = _Read.apply(handed, images)  # type: ignore[no-untyped-call]
        self._handed[id(table)] = table, handed
        return cast(Tensor, rows)


class _Read(Function):
    """One read of a table that is never written, which it hands on to the next."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        context.rows = rows
        return table.view_as(table), table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, table: Tensor, read: Tensor) -> tuple[Tensor, None]:
        return table.index_add_(0, context.rows, read), None


class _Exchange(Function):
    """One in-place write to the table and several reads, as a single autograd node."""

    @staticmethod
    def forward(
        context: Any, table: Tensor, written: Tensor | None, maps: Tensor, read: tuple[Tensor, ...]
    ) -> tuple[Tensor, ...]:
        context.written, context.read = written, read
        context.mark_dirty(table)
        if written is not None:
            table.index_copy_(0, written, maps)
        return table, *(table.index_select(0, rows) for rows in read)

    @staticmethod
    def backward(context: Any, table: Tensor, *maps: Tensor) -> tuple[Tensor | None, ...]:
        for rows, gradient in zip(context.read, maps, strict=True):
            table.index_add_(0, rows, gradient)
        written = None if context.written is None else table.index_select(0, context.written)
        return table, None, written, None
