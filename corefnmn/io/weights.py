"""Tensors on disk, as safetensors: reading them never runs code."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from corefnmn.io import files
from nmn_lang.errors import NmnError


def as_bytes(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The contents of a safetensors file, with a checksum added to its metadata."""
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(on_cpu, (metadata or {}) | {"crc32": _checksum(on_cpu)})


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    total = 0
    for name in sorted(name for name in tensors if tensors[name].numel()):
        total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Read a safetensors file's tensors, onto the CPU, and its metadata. Checks its checksum."""
    try:
        with files.os_errors("read", path), safe_open(path, framework="pt") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise NmnError(f"{path} is truncated or is not a safetensors file ({error})") from None
    if "crc32" in metadata and metadata["crc32"] != _checksum(tensors):
        raise NmnError(f"{path} is damaged: its checksum is wrong")
    return tensors, metadata


def load_state(module: nn.Module, tensors: Mapping[str, Tensor], origin: Path | str) -> None:
    """Load every weight of `module`, or name the first that does not fit."""
    wanted = module.state_dict()
    for name in sorted({*wanted, *tensors}):
        if name not in tensors or name not in wanted:
            fault = "is missing" if name in wanted else "belongs to no layer"
        elif tensors[name].shape != wanted[name].shape:
            fault = f"has shape {list(tensors[name].shape)}, not {list(wanted[name].shape)}"
        elif not torch.isfinite(tensors[name]).all():
            fault = "is not finite"
        else:
            continue
        raise NmnError(f"{origin} does not fit the model's config: {name} {fault}")
    module.load_state_dict(tensors)
