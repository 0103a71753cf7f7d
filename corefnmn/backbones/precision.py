"""The precision of a frozen network, which its device decides, and its matrices stored for it."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from corefnmn.core.devices import has_bf16


def gains_by_bf16(device: torch.device) -> bool:
    """Whether inference on this device is faster in bfloat16 than in float32."""
    if device.type == "cpu":
        return bool(torch._C._has_mkldnn and torch.cpu._is_avx512_bf16_supported())
    return has_bf16(device)


@dataclass(frozen=True)
class Precision:
    """Where a frozen network multiplies matrices, and in which type. The rest is in float32."""

    device: torch.device
    dtype: torch.dtype

    def linear(self, *layers: nn.Linear) -> "FrozenLinear":
        """Layers that read the same input, as one whose output is theirs side by side."""
        weight = _joined([layer.weight for layer in layers]).to(self.device, self.dtype)
        return FrozenLinear(weight, _joined([layer.bias for layer in layers]).to(weight))

    def convert(self, part: nn.Module) -> None:
        """Replace each linear layer in `part`, or autocast would convert it at each call."""
        for parent in list(part.modules()):
            for name, layer in parent.named_children():
                if isinstance(layer, nn.Linear):
                    setattr(parent, name, self.linear(layer))

    def autocast(self) -> AbstractContextManager[object]:
        """The context in which a converted part must run."""
        if self.dtype == torch.float32:
            return nullcontext()
        return torch.autocast(self.device.type, self.dtype)


def _joined(parts: list[Tensor]) -> Tensor:
    """One part alone is not copied: it may be mapped from its file."""
    return torch.cat(parts) if parts[1:] else parts[0].detach()


class FrozenLinear(nn.Module):
    """`nn.Linear` in its matrix's precision, whatever the input's.

    For bfloat16 on a CPU, the matrix is kept in the order that oneDNN reads. `nn.Linear` reorders
    it at every call, which for a question's few tokens takes as long as the product.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self._is_packed = weight.is_cpu and weight.dtype == torch.bfloat16
        self._weight, self._bias = weight, bias
        if self._is_packed:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, None)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self._bias.dtype)
        if not self._is_packed:
            return linear(x, self._weight, self._bias)
        multiply = torch.ops.mkldnn._linear_pointwise.default
        y: Tensor = multiply(x, self._weight, self._bias, "none", [], "")
        return y

    def __reduce__(self) -> tuple[Any, ...]:
        """A packed matrix cannot be pickled or copied."""
        return FrozenLinear, (self._weight.to_dense(), self._bias)
