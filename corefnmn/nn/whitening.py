"""Whitens image features, from their running mean and covariance."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

_FLOOR = 0.03  # added to each direction's variance, so that noise is not blown up
_FORGETTING = 0.01  # the statistics' least momentum, while the encoder itself is learning
_ITERATIONS = 20  # enough for variances up to 100,000 times the floor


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
        # A distributed run replaces this with the sum over its ranks.
        self.all_reduce: Callable[[Tensor], Tensor] = torch.clone
        self.register_buffer("batches", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("moment", torch.eye(size))
        self.register_buffer("matrix", torch.eye(size))

    def forward(self, features: Tensor) -> Tensor:  # [B, N, D]
        if self.training:
            self._observe(features.detach().flatten(0, 1), _FORGETTING * features.requires_grad)
        return (features - self.mean) @ self.matrix.clone()  # the next batch changes it in place

    def _observe(self, rows: Tensor, forgetting: float) -> None:
        """Update the running statistics and the whitening matrix from feature rows [n, D]."""
        rows = pad(rows, (0, 1), value=1)
        # With a column of ones, one product gives the second moments, the sums and the count.
        sums = self.all_reduce(rows.T @ rows)
        means = sums[:-1] / sums[-1, -1]
        self.batches += 1
        share = (1 / self.batches).clamp(min=forgetting)
        self.mean.lerp_(means[:, -1], share)
        self.moment.lerp_(means[:, :-1], share)
        self.matrix.copy_(_inverse_root((self.moment - self.mean.outer(self.mean)).double()))


def _inverse_root(covariance: Tensor) -> Tensor:
    """(covariance + floor)^(-1/2) by Newton-Schulz. `eigh` would make a GPU wait for the host."""
    identity = torch.eye(len(covariance), dtype=covariance.dtype, device=covariance.device)
    root = covariance + _FLOOR * identity
    scale = torch.linalg.matrix_norm(root)
    root, inverse = root / scale, identity
    for _ in range(_ITERATIONS):
        step = torch.addmm(identity, inverse, root, beta=1.5, alpha=-0.5)
        root, inverse = root @ step, step @ inverse
    return inverse * cast(Tensor, scale).rsqrt()
