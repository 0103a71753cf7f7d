"""Features made uncorrelated and of like size, from their running statistics."""

import torch
from torch import Tensor, nn

_FLOOR = 0.03  # added to each direction's variance, so that noise is not blown up
_FORGETTING = 0.01  # of the statistics in each step, while the encoder itself is learning


class Whitening(nn.Module):
    """A ZCA transform. It is linear, so the projections after it can do no more than without it.

    But they learn much faster: the encoder spends nearly all its variance on the digits' shapes,
    and a softmax map passes too faint a signal back to find the colours beneath that.
    """

    batches: Tensor
    mean: Tensor
    moment: Tensor
    matrix: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("batches", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("moment", torch.eye(size))
        self.register_buffer("matrix", torch.eye(size))

    def forward(self, features: Tensor) -> Tensor:  # [B, N, D]
        if self.training:
            self._observe(features.detach().flatten(0, 1), _FORGETTING * features.requires_grad)
        return (features - self.mean) @ self.matrix

    def _observe(self, rows: Tensor, forgetting: float) -> None:
        rows = rows.nan_to_num()  # eigh would fail; the loss still shows the fault
        self.batches = self.batches + 1
        share = (1 / self.batches).clamp(min=forgetting)
        self.mean = self.mean.lerp(rows.mean(0), share)
        self.moment = self.moment.lerp(rows.T @ rows / len(rows), share)
        variances, axes = torch.linalg.eigh((self.moment - self.mean.outer(self.mean)).double())
        self.matrix = (axes * (variances.clamp(min=0) + _FLOOR).rsqrt() @ axes.T).to(rows.dtype)
