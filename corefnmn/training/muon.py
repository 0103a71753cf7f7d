"""Muon, for `training.optimizer`: a matrix steps along its momentum, made orthogonal.

All of a matrix's directions then learn at one speed, which takes far fewer steps than AdamW does.
`torch.optim.Muon` takes no convolutions, and computes in bfloat16, which is slow on most CPUs.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW

_MOMENTUM = 0.9
_STEP_SIZE = 0.3  # a step's root mean square over the rate: about AdamW's, so one rate suits both
_LEAST_SIDE = 4  # a thinner matrix, as of a layer that reads a colour, is left to AdamW
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5  # of x, x^3 and x^5


def matrices_for_muon(*parts: nn.Module) -> set[Tensor]:
    """The weights of these parts' linear layers and convolutions."""
    layers = (layer for part in parts for layer in part.modules())
    weights = (layer.weight for layer in layers if isinstance(layer, nn.Linear | nn.Conv2d))
    return {weight for weight in weights if min(weight.flatten(1).shape) >= _LEAST_SIDE}


def orthogonalized(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1. It reads nothing back from a GPU."""
    if len(matrix) > matrix.shape[1]:  # the Gram matrix of the shorter side is cheaper
        return orthogonalized(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (torch.linalg.matrix_norm(matrix) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        powers = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, powers, matrix, beta=linear)
    return matrix


class AdamWithMuon(AdamW):
    """Muon for the `matrices` and AdamW for the other weights, at their group's rate and decay."""

    def __init__(
        self, groups: Iterable[dict[str, Any]], matrices: set[Tensor], **options: Any
    ) -> None:
        super().__init__(groups, **options)
        self._matrices = matrices

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight in self._matrices and weight.grad is not None:
                    self._step_matrix(weight, weight.grad, group["lr"], group["weight_decay"])
                    weight.grad = None  # so that AdamW passes over it
        super().step()

    def _step_matrix(self, weight: Tensor, gradient: Tensor, rate: Tensor, decay: float) -> None:
        state = self.state[weight]
        if not state:  # AdamW loads no state that lacks a step
            state.update(step=weight.new_zeros(()), exp_avg=torch.zeros_like(weight))
        state["step"] += 1
        momentum = state["exp_avg"].lerp_(gradient, 1 - _MOMENTUM)
        direction = orthogonalized(gradient.lerp(momentum, _MOMENTUM).flatten(1))  # Nesterov's
        # A fading momentum would be scaled back up, so a matrix that the batch did not use rests.
        size = _STEP_SIZE * max(direction.shape) ** 0.5 * gradient.any()
        weight.sub_(rate * (size * direction.reshape_as(weight) + decay * weight))
