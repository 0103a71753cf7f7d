"""Chooses the device that a model runs on, and says what it supports."""

import torch

from nmn_lang.errors import NmnError, shortened

CPU = torch.device("cpu")


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """The device of this name, checked to exist. `auto` is CUDA if available, else the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    hint = "use cpu, cuda, cuda:N or auto"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise NmnError(f"unknown device '{shortened(str(name))}'", hint=hint) from None
    present = {"cpu": 1, "cuda": torch.cuda.device_count()}.get(device.type)
    if present is None:
        raise NmnError(f"the device {device} is not supported", hint=hint)
    if (device.index or 0) >= present:
        raise NmnError(f"this machine has no device {device}", hint="try --device cpu")
    return device


def has_graphs(device: torch.device) -> bool:
    """Whether the device can run CUDA graphs."""
    return device.type == "cuda"


def has_bf16(device: torch.device) -> bool:
    """Whether the device has bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
