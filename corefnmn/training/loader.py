"""Makes batches ahead in forked processes, so that a GPU does not wait for Python.

A batch depends on its step alone. So if a worker dies or hangs, this process makes the rest, and
the run is the same. Batches come through sockets: a container has too little shared memory.
"""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, suppress
from itertools import cycle, islice
from multiprocessing.connection import Connection
from typing import Any

import torch

from corefnmn.training import signals
from nmn_lang.backend.packing import Packed, pack
from nmn_lang.backend.padding import Padding

_MOST_WORKERS = 12
_PATIENCE = 60  # seconds for one batch; a lock that was held at the fork would be held for ever
MakeBatch = Callable[[int, Padding], Any]  # from a step to nested tuples of tensors
_log = logging.getLogger(__name__)


def workers_for(device: torch.device) -> int:
    """How many workers to start.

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

    def make(step: int) -> Packed[Any]:
        return pack(batches(step, padding))

    done, fault = 0, None
    if workers:
        try:
            with closing(_from_workers(make, steps, min(workers, len(steps)))) as made:
                for batch in made:
                    yield batch
                    done += 1
        except (EOFError, OSError) as error:
            fault = str(error) or "one has died"
    for step in steps[done:]:
        batch = make(step)  # if the fault was in the data, it is raised here
        if fault:
            _log.warning("the workers failed, so this process makes the batches: %s", fault)
            fault = None
        yield batch


def _from_workers(
    make: Callable[[int], Packed[Any]], steps: range, workers: int
) -> Generator[Packed[Any], None, None]:
    """The workers take the steps in turn. Each waits for its batch to be read before it goes on."""
    context, inboxes = multiprocessing.get_context("fork"), list["Connection[Any, Any]"]()
    with ExitStack() as started:
        for first in range(workers):
            inbox, outbox = context.Pipe()
            inboxes.append(started.enter_context(inbox))
            with outbox:
                given = make, steps[first::workers], outbox, inboxes
                worker = context.Process(target=_work, args=given)
                worker.start()
            started.callback(worker.join)
            started.callback(worker.kill)
        for inbox in islice(cycle(inboxes), len(steps)):
            if not inbox.poll(_PATIENCE):
                raise TimeoutError(f"one sent nothing for {_PATIENCE} seconds")
            layout, buffer = inbox.recv()
            yield Packed(layout, torch.from_numpy(buffer))


def _work(
    make: Callable[[int], Packed[Any]],
    steps: range,
    outbox: "Connection[Any, Any]",
    inboxes: "list[Connection[Any, Any]]",
) -> None:
    """A worker outlives a stop signal, so that the trainer can save, but not the trainer."""
    for number in signals.STOPS:
        signal.signal(number, signal.SIG_IGN)
    for inbox in inboxes:  # so that sending fails once the trainer is gone
        inbox.close()
    torch.set_num_threads(1)
    with suppress(Exception):  # the trainer makes that batch again, and reports any fault itself
        for batch in map(make, steps):
            outbox.send((batch.layout, batch.buffer.numpy()))  # a tensor would go by shared memory
