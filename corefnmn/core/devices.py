"""Chooses the device that a model runs on, and says what it supports."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from nmn_lang.errors import NmnError, shortened

CPU, _CUDA = torch.device("cpu"), torch.device("cuda")
_COUNTS: dict[str, Callable[[], int]] = {
    "cpu": lambda: 1,
    "cuda": lambda: torch.cuda.device_count(),
    "mps": lambda: torch.mps.device_count(),
}
_log = logging.getLogger(__name__)


class OutOfMemoryError(NmnError, torch.OutOfMemoryError):
    """A device's memory ran out. Code that catches torch's own error catches this too."""


def choose_device(
    name: str | torch.device = "auto", *, training: bool = False, gpu: int | None = None
) -> torch.device:
    """The device of this name, checked to run. `auto` is CUDA if that runs, and else the CPU.

    `gpu` is the index of the GPU to take where the name gives none.
    """
    if name == "auto":
        return _automatic(gpu)
    hint = "use cpu, cuda, cuda:N, mps or auto"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise NmnError(f"unknown device '{shortened(str(name))}'", hint=hint) from None
    if device.type not in _COUNTS:
        raise NmnError(f"the device {device} is not supported", hint=hint)
    if device.type == "mps" and training:
        raise NmnError("mps can run a model, but not train one", hint="try --device cpu")
    if device == _CUDA and gpu is not None:
        device = torch.device("cuda", gpu)
    if (device.index or 0) >= _COUNTS[device.type]():
        raise NmnError(f"this machine has no device {device}", hint="try --device cpu")
    if device.type != "cpu" and (fault := _fault_of(device)):
        raise NmnError(f"{device} cannot run this build of torch: {fault}", hint="try --device cpu")
    if device.type == "mps":
        _log.warning("mps is untested: compare its answers with those of --device cpu")
    return device


def _automatic(gpu: int | None) -> torch.device:
    if not torch.cuda.is_available():
        return CPU
    if gpu is not None:  # one process of several must not take the CPU alone
        return choose_device(_CUDA, gpu=gpu)
    if fault := _fault_of(_CUDA):
        _log.warning("the GPU cannot be used, so the CPU is: %s", fault)
        return CPU
    return _CUDA


def _fault_of(device: torch.device) -> str | None:
    """Why a kernel fails on a device that torch lists, as on a GPU too old for torch's build."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


@contextmanager
def reporting_memory(hint: str) -> Iterator[None]:
    """Turn a device's running out of memory into an `NmnError` with this hint."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        if isinstance(error, NmnError):
            raise
        raise OutOfMemoryError("the GPU ran out of memory", hint=hint) from error


def has_graphs(device: torch.device) -> bool:
    """Whether the device can run CUDA graphs."""
    return device.type == "cuda"


def has_bf16(device: torch.device) -> bool:
    """Whether the device has bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
