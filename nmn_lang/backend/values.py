"""Contexts as the inputs of other modules.

Whatever a library's contexts look like, a module takes them as *values*, which are
log-probabilities: of [no, yes] for a truth, of 0, 1, 2, ... for a number, and of its candidates for
an attribute. A number has the columns 0 to N, and more if the batch holds a larger one.
"""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from nmn_lang.backend.calls import Calls
from nmn_lang.backend.plan import Plan
from nmn_lang.backend.store import Store
from nmn_lang.signatures import Signature, Type

NEVER = -1e4  # the logarithm of 0, kept finite so that sums and gradients are
Candidates = Callable[[int], Sequence[str]]  # the words of an attribute's columns, by its step


class ContextFormat:
    """How a library's modules write contexts. By default, as scores before a softmax."""

    candidates: Sequence[str] = ()  # the words of every attribute's columns, if they share them

    def to_value(self, signature: Signature, calls: Calls, result: Tensor) -> Tensor:
        """What a module returned, as the value that other modules take."""
        return result.log_softmax(1)

    def to_context(self, signature: Signature, result: Tensor) -> Tensor:
        """What a module returned, as the context of the round that it ends."""
        return result


def certain(numbers: Tensor, columns: int, like: Tensor) -> Tensor:  # [n] -> [n, columns]
    """The values of numbers that are known for sure."""
    is_other = numbers[:, None] != torch.arange(columns, device=numbers.device)
    return is_other.to(like.dtype) * NEVER


def widened(values: Tensor, columns: int) -> Tensor:
    """Values with at least so many columns. Those that are added are impossible."""
    more = columns - values.shape[-1]
    return pad(values, (0, more), value=NEVER) if more > 0 else values


def aligned(
    attributes: Sequence[Tensor], candidates: Sequence[Sequence[Sequence[str]]]
) -> tuple[list[Tensor], list[tuple[str, ...]]]:
    """Give a call's attributes the same columns: all their candidates, in order of appearance.

    `attributes` has the values [n, A] of each input, and `candidates` the words of each input's
    rows. Returns the new values, and the words of each call's columns.
    """
    words = [
        tuple(dict.fromkeys(w for own in call for w in own))
        for call in zip(*candidates, strict=True)
    ]
    width, result = max(map(len, words)), []
    for values, rows in zip(attributes, candidates, strict=True):
        absent = values.shape[1]  # the place of a column that is added
        sources = []
        for own, shared in zip(rows, words, strict=True):
            places = {word: place for place, word in enumerate(own)}
            sources.append(
                [places.get(w, absent) for w in shared] + [absent] * (width - len(shared))
            )
        index = torch.tensor(sources, device=values.device)
        result.append(widened(values, absent + 1).gather(1, index))
    return result, words


class ValueStore:
    """The values of the context steps that other steps read, in a table for each type.

    A table is made when it is first needed. It has a row for each of the plan's context steps.
    """

    def __init__(
        self, plan: Plan, numbers: int, like: Tensor, earlier: Mapping[Type, Tensor]
    ) -> None:
        self._rows, self._row_of, self._like = plan.values, plan.value_row, like
        self._least: dict[Type, int] = {"truth": 2, "number": numbers, "attribute": 1}
        self._stores: dict[Type, Store] = {}
        for type_, table in earlier.items():
            done = widened(table, self._least[type_])
            self._stores[type_] = Store(self._rows, done.shape[1], like, done)
        if len(plan.numbers):
            steps, written = plan.numbers.unbind(1)
            self.write("number", steps, certain(written, numbers, like))

    def read(self, type_: Type, *steps: Tensor) -> Sequence[Tensor]:
        """The values at each tensor of steps."""
        return self._store(type_, 0).read(*(self._row_of.index_select(0, some) for some in steps))

    def write(self, type_: Type, steps: Tensor, values: Tensor) -> None:
        store = self._store(type_, values.shape[1])
        store.write(self._row_of.index_select(0, steps), widened(values, store.columns))

    def tables(self) -> dict[Type, Tensor]:
        return {type_: store.rows() for type_, store in self._stores.items()}

    def _store(self, type_: Type, columns: int) -> Store:
        """A type's table, with at least so many columns."""
        if type_ not in self._stores:
            columns = max(columns, self._least[type_])
            self._stores[type_] = Store(self._rows, columns, self._like, None)
        self._stores[type_].widen(columns, NEVER)
        return self._stores[type_]
