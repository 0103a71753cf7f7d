"""Index arithmetic on groups of items, without a Python loop over either."""

import numpy as np
from numpy.typing import NDArray

Index = NDArray[np.int64]


def starts(lengths: Index) -> Index:
    """Where each of these runs begins, if they are laid end to end."""
    return np.cumsum(lengths) - lengths


def spans(first: Index, lengths: Index) -> tuple[Index, Index]:
    """The ranges of these starts and lengths, end to end; and the range that each item is of."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return np.arange(len(owner)) + (first - starts(lengths))[owner], owner


def places_in_runs(keys: Index) -> Index:
    """For each of the sorted keys, how many equal ones come before it."""
    places = np.arange(len(keys))
    return places - np.maximum.accumulate(places * (np.diff(keys, prepend=keys[:1]) != 0))


def order_of(keys: Index) -> Index:
    """The stable order of keys that are not negative. Up to 16 bits, numpy takes linear time."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")


def ranks(keys: Index) -> Index:
    """For each key, how many equal ones come before it."""
    order = order_of(keys)
    rank = np.empty_like(order)
    rank[order] = places_in_runs(keys[order])
    return rank


def numbered(keys: Index) -> tuple[Index, Index]:
    """Where each distinct key first stands, in the keys' order; and each key's place among them."""
    order = order_of(keys)
    is_new = np.diff(keys[order], prepend=-1) != 0
    number = np.empty_like(order)
    number[order] = np.cumsum(is_new) - 1
    return order[is_new], number


def maxima(values: Index, groups: Index, count: int) -> Index:
    """The largest value in each of `count` groups, or 0."""
    most = np.zeros(count, np.int64)
    np.maximum.at(most, groups, values)
    return most
