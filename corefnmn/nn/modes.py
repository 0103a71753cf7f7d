"""Running a network for inference, whatever mode its layers are in."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from corefnmn.core.devices import reporting_memory
from nmn_lang.errors import NmnError


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Each layer then returns to its own earlier mode."""
    training = [layer for layer in network.modules() if layer.training]
    try:
        for layer in training:
            layer.training = False
        with torch.no_grad(), reporting_memory("free some of it, or try --device cpu"):
            yield
    finally:
        for layer in training:
            layer.training = True


def require_numbers(*outputs: Tensor) -> None:
    """Refuse NaN. Weights can be finite, and yet so large that nothing computed from them is."""
    if any(output.isnan().any() for output in outputs):
        hint = "its training has diverged: train anew with a lower training.learning_rate"
        raise NmnError("the model's output is not finite", hint=hint)
