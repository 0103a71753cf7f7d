"""Which examples each training step takes."""

from functools import lru_cache

import numpy as np


def step_indices(count: int, batch_size: int, seed: int, step: int) -> list[int]:
    """The indices of a step's examples. Each epoch is shuffled anew, from the seed alone."""
    places = range(step * batch_size, (step + 1) * batch_size)
    return [_shuffled(count, seed, place // count)[place % count] for place in places]


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    order: list[int] = np.random.default_rng([seed, 1, epoch]).permutation(count).tolist()
    return order
