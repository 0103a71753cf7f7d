"""Loads batches ahead in worker processes, so that a GPU does not wait for Python."""

import os
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from corefnmn.training import signals
from nmn_lang.backend.packing import Packed, pack
from nmn_lang.backend.padding import Padding
from nmn_lang.errors import NmnError

_MOST_WORKERS = 12
MakeBatch = Callable[[int, Padding], Any]  # from a step to nested tuples of tensors


def workers_for(device: torch.device) -> int:
    """How many DataLoader workers to start.

    There are none when training on a CPU, whose cores are busy. Workers are forked, which is safe
    only on Linux.
    """
    if device.type == "cpu" or not hasattr(os, "sched_getaffinity"):
        return 0
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return max(0, min(_MOST_WORKERS, cores - 1))


def feed(
    batches: MakeBatch, steps: range, padding: Padding, workers: int
) -> Generator[Packed[Any], None, None]:
    """Yield the packed batch of each step, in order."""
    loader = DataLoader(
        _Steps(batches, padding),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
        worker_init_fn=signals.survive_stop_signals,
        generator=torch.Generator(),  # or it would draw from the caller's random numbers
    )
    loading: Any = iter(loader)
    try:
        for batch in loading:
            if isinstance(batch, NmnError):
                raise batch
            yield batch
    finally:
        if workers:  # a traceback would keep them alive until exit, whose SIGTERM they survive
            loading._shutdown_workers()


@dataclass(frozen=True)
class _Steps(Dataset[Packed[Any] | NmnError]):
    """A run's packed batches by step, as a `DataLoader` takes them."""

    batches: MakeBatch
    padding: Padding

    def __getitem__(self, step: int) -> Packed[Any] | NmnError:
        try:
            return pack(self.batches(step, self.padding))
        except NmnError as error:  # a worker's own exception would come wrapped in a traceback
            return error
