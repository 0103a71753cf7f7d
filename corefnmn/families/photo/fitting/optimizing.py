"""The one training loop of the photo model's small networks."""

from collections.abc import Callable, Sequence
from random import Random
from typing import TypeVar

import torch
from torch import Tensor, nn

from corefnmn.io.progress import progress

Batch = TypeVar("Batch")
_LEARNING_RATE = 2e-3


def minimize(
    name: str,
    net: nn.Module,
    batches: Sequence[Batch],
    loss_of: Callable[[Batch], Tensor],
    *,
    epochs: int,
) -> None:
    """AdamW with a one-cycle schedule, over the batches in a new order each epoch."""
    rng, steps = Random(0), epochs * len(batches)
    optimizer = torch.optim.AdamW(net.parameters(), _LEARNING_RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _LEARNING_RATE, steps + 20, pct_start=0.1
    )
    net.train()
    with progress(f"training the {name}", steps) as advance, torch.enable_grad():
        for _ in range(epochs):
            total = 0.0
            for done, batch in enumerate(rng.sample(batches, len(batches)), 1):
                optimizer.zero_grad()
                loss = loss_of(batch)
                torch.autograd.backward(loss)
                nn.utils.clip_grad_norm_(net.parameters(), 5)
                optimizer.step()
                schedule.step()
                total += loss.item()
                advance(note=f"loss {total / done:.3f}")
    net.eval()
