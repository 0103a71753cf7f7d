"""A module that takes a number and gives a truth. It needs no training.

nmn run -e 'Odd(Count(Find[red]))' --image examples/images/grid1.png --plugin examples/odd.py
"""

import torch
from torch import Tensor, nn

from corefnmn import Calls, Signature, register


@register(Signature("Odd", 1, inputs=["number"], type="truth"))
class Odd(nn.Module):
    def forward(self, calls: Calls, x: Tensor) -> Tensor:  # [n, N + 1] -> [n, 2]
        return torch.stack([x[:, 0::2].logsumexp(1), x[:, 1::2].logsumexp(1)], dim=1)
