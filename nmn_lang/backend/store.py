"""The tables that waves read and write, with a gradient that costs only the rows touched.

Plain indexing would make a gradient of the whole table for every wave, so the backward pass would
grow with waves times steps. Here the table is handed from each wave to the next. Its gradient then
has one owner at a time, and can be changed in place on its way back.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.autograd import Function
from torch.nn.functional import pad

from nmn_lang.backend.calls import rows_of
from nmn_lang.backend.plan import SPARE_MAPS


class Algebra(NamedTuple):
    """A piecewise linear function of maps, position by position, with its gradients."""

    combine: Callable[..., Tensor]  # from the inputs
    gradients: Callable[..., Sequence[Tensor]]  # from the result's gradient and the inputs


class _Combination(NamedTuple):
    algebra: Algebra
    output: Tensor  # [n] rows
    inputs: Sequence[Tensor]  # each [n] rows


class Store:
    """The maps of a plan's steps, or their values of one type, one to a row.

    Each row is written once, and before any read whose result is used.
    """

    def __init__(self, steps: int, columns: int, like: Tensor, done: Tensor | None) -> None:
        self._table = like.new_zeros(steps + SPARE_MAPS, columns)
        # What waits for the next read.
        self._written: list[Tensor] = []
        self._maps: list[Tensor] = []
        self._combinations: list[_Combination] = []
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

    def read(self, *rows: Tensor) -> Sequence[Tensor]:  # each [n, ..] -> [n, .., N]
        """Gather the maps at each tensor of row indices, after applying any pending writes."""
        work, maps = (self._written, self._combinations, rows), self._maps
        self._written, self._maps, self._combinations = [], [], []
        self._table, *read = _Exchange.apply(self._table, work, *maps)  # type: ignore[no-untyped-call]
        return tuple(read)

    def write(self, rows: Tensor, maps: Tensor) -> None:
        """Store `maps` [n, N] at `rows` [n]. The write is applied with the next read."""
        self._written.append(rows)
        self._maps.append(maps.to(self._table.dtype))  # under autocast, they may be narrower

    def combine(self, algebra: Algebra, output: Tensor, inputs: Sequence[Tensor]) -> None:
        """Store a function of some rows in others. It runs within the next read's autograd node."""
        self._combinations.append(_Combination(algebra, output, inputs))

    def rows(self) -> Tensor:
        """All steps' rows, [steps, columns].

        The gradient of a slice is a new tensor, so the backward pass never changes a caller's own.
        """
        self.read()
        return self._table[:-SPARE_MAPS]


class _Exchange(Function):
    """In-place writes to the table, algebra within it, and then reads, as one autograd node."""

    @staticmethod
    def forward(context: Any, table: Tensor, work: Any, *maps: Tensor) -> tuple[Tensor, ...]:
        written, combinations, read = context.work = work
        context.mark_dirty(table)
        for rows, values in zip(written, maps, strict=True):
            table.index_copy_(0, rows, values)
        context.operands = []
        for algebra, output, inputs in combinations:
            context.operands.append([table.index_select(0, rows) for rows in inputs])
            table.index_copy_(0, output, algebra.combine(*context.operands[-1]))
        return table, *[rows_of(table, rows) for rows in read]

    @staticmethod
    def backward(context: Any, table: Tensor, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        def add(places: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
            for rows, gradient in zip(places, gradients, strict=True):
                table.index_add_(0, rows.flatten(), gradient.flatten(0, -2))

        written, combinations, read = context.work
        add(read, gradients)
        for (algebra, output, inputs), operands in zip(
            combinations[::-1], context.operands[::-1], strict=True
        ):
            add(inputs, algebra.gradients(table.index_select(0, output), *operands))
        return table, None, *[table.index_select(0, rows) for rows in written]
