"""SHAPES has one question, "is something both a and b?". It becomes a module of the language."""

import torch
from torch import Tensor, nn

from corefnmn import Calls, Signature, register


@register(Signature("Is", 2, "context", summary="whether the inputs meet"), answers=["yes", "no"])
class Is(nn.Module):
    def forward(self, calls: Calls, a: Tensor, b: Tensor) -> Tensor:  # [n, N] twice -> [n, 2]
        apart = (1 - a * b).prod(1)  # the chance that no cell is in both
        return (torch.stack([1 - apart, apart], dim=1) + 1e-6).log()
