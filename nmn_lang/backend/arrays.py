"""Index arithmetic on groups of items, without a Python loop over either."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Index = NDArray[np.int64]
NONE = -1  # in the place of an index


def at(values: NDArray[Any], places: Index, none: int) -> NDArray[Any]:
    """`values[places]`, with `none` where a place is `NONE`."""
    return np.append(values, values.dtype.type(none)).take(places)


def starts(lengths: Index) -> Index:
    """The offset of each run, if runs of these lengths are concatenated: [2, 3, 1] -> [0, 2, 5]."""
    return np.cumsum(lengths) - lengths


def spans(first: Index, lengths: Index) -> tuple[Index, Index]:
    """Concatenate the ranges with these starts and lengths. Also returns each item's range.

    spans([5, 0], [2, 1]) gives [5, 6, 0] and [0, 0, 1].
    """
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return np.arange(len(owner)) + (first - starts(lengths))[owner], owner


def places_in_runs(keys: Index) -> Index:
    """For each sorted key, how many equal ones come before it: [4, 4, 7] -> [0, 1, 0]."""
    places = np.arange(len(keys))
    return places - np.maximum.accumulate(places * _changes(keys))


def order_of(keys: Index) -> Index:
    """A stable argsort of non-negative keys. NumPy takes linear time if they fit 16 bits."""
    return np.argsort(_narrowed(keys), kind="stable")


def ranks(keys: Index) -> Index:
    """For each key, how many equal ones come before it."""
    order = order_of(keys)
    rank = np.empty_like(order)
    rank[order] = places_in_runs(keys[order])
    return rank


def numbered(keys: Index) -> tuple[Index, Index]:
    """The index and the inverse of `np.unique`, for non-negative keys.

    These are where each distinct key first occurs, in ascending order of key, and each key's index
    among the distinct ones.
    """
    order = order_of(keys)
    is_new = _changes(keys[order])
    number = np.empty_like(order)
    number[order] = np.cumsum(is_new) - 1
    return order[is_new], number


def split_by(items: Index, keys: Index) -> Iterator[tuple[int, Index]]:
    """Each distinct key with its items, both in order."""
    order = order_of(keys)
    first = np.flatnonzero(_changes(keys[order]))
    ordered, edges = items[order], pairwise([*first.tolist(), len(items)])
    return zip(keys[order[first]].tolist(), (ordered[a:b] for a, b in edges), strict=True)


def first_equal(*columns: Index) -> Index:
    """For each row of these columns, the first row that is equal to it. A value may be `NONE`."""
    order = np.lexsort([_narrowed(column + 1) for column in columns])
    is_new = np.any([_changes(column[order]) for column in columns], axis=0)
    first = np.empty_like(order)
    first[order] = order[is_new][np.cumsum(is_new) - 1]
    return first


def propagated(
    values: Index, sources: Index, targets: Index, gain: int | NDArray[np.bool_] = 0
) -> Index:
    """Raise values along the edges of a DAG, until each target has its sources' plus `gain`.

    From zeros and with a gain of 1, that is the longest path to each node. Each edge may have a
    gain of its own.
    """
    values = values.copy()
    while True:
        wanted = values.take(sources) + gain
        short = np.flatnonzero(wanted > values.take(targets))
        if not len(short):
            return values
        np.maximum.at(values, targets.take(short), wanted.take(short))


def maxima(values: Index, groups: Index, count: int) -> Index:
    """The largest value in each of `count` groups, or 0."""
    most = np.zeros(count, np.int64)
    np.maximum.at(most, groups, values)
    return most


def _narrowed(keys: Index) -> NDArray[np.unsignedinteger]:
    return keys.astype(np.min_scalar_type(keys.max(initial=0)))


def _changes(keys: Index) -> NDArray[np.bool_]:
    """Whether each key differs from the one before it. The first does."""
    changes = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=changes[1:])
    return changes
