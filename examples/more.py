"""Adds More(a, b), "are there more a than b?", to the digits model. Nothing is trained.

nmn run --plugin examples/more.py -e 'More(Find[red], Find[blue])' --image examples/images/grid1.png
"""

import torch
from torch import Tensor, nn

from corefnmn import Calls, Signature, register

MORE = Signature("More", 2, "context", summary="whether the first input holds more than the second")


@register(MORE, answers=["yes", "no"])
class More(nn.Module):
    def forward(self, calls: Calls, a: Tensor, b: Tensor) -> Tensor:  # [n, N] twice -> [n, 2]
        lead = a.sum(1) - b.sum(1) - 0.5  # a map is a set, so its sum is a count
        return 10 * torch.stack([lead, -lead], dim=1)
