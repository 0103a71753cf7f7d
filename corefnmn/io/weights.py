"""Tensors on disk, as safetensors: reading them never runs code.

Two metadata keys are checked if they are there. `crc32` is of the tensors' bytes, in order of name.
`header_crc32` is of the JSON [{name: [dtype, *shape]}, {the other metadata}], with sorted keys.
"""

import json
import re
import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from corefnmn.io import files
from corefnmn.io.formats import RESTORE
from nmn_lang.errors import NmnError

_DATA_CRC, _HEADER_CRC = "crc32", "header_crc32"
_PLUGIN_WEIGHT = re.compile(r"(?:library\.own|plugins)\.(\w+)")


def as_bytes(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The contents of a safetensors file, with a checksum of the tensors added to its metadata.

    With `metadata`, a second covers that and the tensors' names, types and shapes. A model's
    weights go without: its config vouches for those, and two keys would be written in any order.
    """
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    stored = (metadata or {}) | {_DATA_CRC: _checksum(on_cpu)}
    if metadata is not None:
        stored[_HEADER_CRC] = _header_checksum(on_cpu, stored)
    return safetensors.torch.save(on_cpu, stored)


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    total = 0
    for name in sorted(name for name in tensors if tensors[name].numel()):
        total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def _header_checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    layout = {name: [str(tensor.dtype), *tensor.shape] for name, tensor in tensors.items()}
    others = {key: value for key, value in metadata.items() if key != _HEADER_CRC}
    return f"{zlib.crc32(json.dumps([layout, others], sort_keys=True).encode()):08x}"


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Read a safetensors file's tensors, onto the CPU, and its metadata. Checks its checksums."""
    try:
        with files.os_errors("read", path), safe_open(path, framework="pt") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
            metadata = file.metadata() or {}
    except SafetensorError as error:
        message = f"{path} is truncated, is damaged, or is not a safetensors file ({error})"
        raise NmnError(message, hint=RESTORE) from None
    if (_DATA_CRC in metadata and metadata[_DATA_CRC] != _checksum(tensors)) or (
        _HEADER_CRC in metadata and metadata[_HEADER_CRC] != _header_checksum(tensors, metadata)
    ):
        raise NmnError(f"{path} is damaged: its checksum is wrong", hint=RESTORE)
    return tensors, metadata


def load_state(module: nn.Module, tensors: Mapping[str, Tensor], origin: Path | str) -> None:
    """Load every weight of `module`, or name the first that does not fit."""
    wanted = module.state_dict()
    for name in sorted({*wanted, *tensors}):
        if name not in tensors or name not in wanted:
            fault = "is missing" if name in wanted else "belongs to no layer"
        elif tensors[name].shape != wanted[name].shape:
            fault = f"has shape {list(tensors[name].shape)}, not {list(wanted[name].shape)}"
        elif wanted[name].is_floating_point() and not tensors[name].is_floating_point():
            fault = "holds whole numbers"
        elif not torch.isfinite(tensors[name]).all():
            fault = "is not finite"
        else:
            continue
        hint = "the folder's files are of different models, or one of them is damaged"
        if plugin := _PLUGIN_WEIGHT.match(name):
            hint = f"if the layers of {plugin[1]} have changed, restore its plug-in, or train again"
        raise NmnError(f"{origin} does not fit the model's config: {name} {fault}", hint=hint)
    module.load_state_dict(tensors)
