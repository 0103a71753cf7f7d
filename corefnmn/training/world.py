"""The processes that train one model: just this one, or those that `torchrun` started."""

import atexit
import io
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed

from corefnmn.core.devices import choose_device
from corefnmn.training.errors import ReportedByMainRankError
from nmn_lang.errors import NmnError


@dataclass(frozen=True)
class World:
    """The processes of one training run.

    Collective: all ranks must call each method in the same order.
    """

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that prints and saves."""
        return self.rank == 0

    def shard(self, count: int) -> slice:
        """This rank's slice of `count` items."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """The sum over all processes, differentiably."""
        return _AllReduce.apply(tensor) if self.size > 1 else tensor  # type: ignore[no-untyped-call]

    def broadcast(self, value: Any) -> Any:
        """Send rank 0's value, of tensors and plain data, to all. Tensors arrive on the CPU."""
        stream = io.BytesIO()
        torch.save(value if self.is_main else None, stream)
        sent = [stream.getvalue()]
        distributed.broadcast_object_list(sent)
        return value if self.is_main else torch.load(io.BytesIO(sent[0]), "cpu", weights_only=True)

    @contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """If any rank raises an `NmnError` in this block, all ranks do.

        The block must make no collective call, since a rank that has failed would not join it.
        """
        errors: list[NmnError | None] = [None] * self.size
        try:
            yield
        except NmnError as error:
            errors[self.rank] = error
        if self.size > 1:
            distributed.all_gather_object(errors, errors[self.rank])
        for first in filter(None, errors):
            raise (
                first
                if self.is_main
                else ReportedByMainRankError(first.message, first.span, first.hint)
            )


SINGLE_PROCESS = World()


class _AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        tensor = tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(tensor)
        return tensor

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _AllReduce.forward(context, gradient)


@contextmanager
def process_group(device: str | torch.device) -> Iterator[tuple[World, torch.device]]:
    """Join torchrun's process group, if any, and yield the `World` and this rank's device.

    Inside the block, ranks other than 0 log only errors.
    """
    launched = {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= {*os.environ}
    gpu = int(os.environ.get("LOCAL_RANK", "0")) if launched else None
    chosen = choose_device(device, training=True, gpu=gpu)
    with torch.cuda.device(chosen if chosen.type == "cuda" else -1):
        if launched and int(os.environ["WORLD_SIZE"]) > 1 and not distributed.is_initialized():
            has_nccl = chosen.type == "cuda" and distributed.is_nccl_available()  # Windows has none
            distributed.init_process_group("nccl" if has_nccl else "gloo")
            atexit.register(_destroy_process_group)
        world, log = current(), logging.getLogger("corefnmn")
        level = log.level
        log.setLevel(level if world.is_main else logging.ERROR)
        try:
            yield world, chosen
        finally:
            log.setLevel(level)


def _destroy_process_group() -> None:
    # A gloo thread needs the GIL to drop the last collective's tensors. If Python is already
    # shutting down by then, the process aborts.
    time.sleep(0.2)
    if distributed.is_initialized():
        distributed.destroy_process_group()


def current() -> World:
    """The `World` of the initialized process group, or else that of a single process."""
    if distributed.is_available() and distributed.is_initialized():
        return World(distributed.get_rank(), distributed.get_world_size())
    return SINGLE_PROCESS
