"""Optimizer steps: eager, under DistributedDataParallel, or replayed as a CUDA graph."""

import logging
import math
from collections.abc import Generator, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import clip_grad_norm_
from torch.optim import AdamW, Optimizer

from corefnmn.core.config import TrainingConfig
from corefnmn.core.devices import has_graphs, reporting_memory
from corefnmn.inference.network import Network
from corefnmn.training import loader
from corefnmn.training.checked_replay import CheckedReplay
from corefnmn.training.muon import AdamWithMuon, matrices_for_muon
from corefnmn.training.task import Objective
from corefnmn.training.world import World
from nmn_lang.backend.packing import pack
from nmn_lang.backend.padding import UNPADDED, Padding
from nmn_lang.errors import NmnError

_BETAS = 0.9, 0.99
_LESS_MEMORY = "free some and --resume, or lower training.batch_size with a new --out"
_log = logging.getLogger(__name__)


def learning_rate(recipe: TrainingConfig, step: int) -> float:
    """The learning rate at `step`: a linear warm-up times a cosine decay."""
    warm = min(1.0, (step + 1) / max(1.0, recipe.warmup * recipe.steps))
    return recipe.learning_rate * warm * (1 + math.cos(math.pi * step / recipe.steps)) / 2


def scheduled_rate(recipe: TrainingConfig, step: int, extended_from: int) -> float:
    """The rate of a run that may have been extended, after it had decayed to 0 at that step.

    It then warms up again, to the rate of a run that was this long from the start. So the fewer
    steps are added, the less they disturb the weights.
    """
    rate = learning_rate(recipe, step)
    if not extended_from:
        return rate
    warmup = max(1.0, recipe.warmup * (recipe.steps - extended_from))
    return rate * min(1.0, (step - extended_from + 1) / warmup)


def optimizer_for(
    network: Network, recipe: TrainingConfig, rate_factors: Mapping[nn.Module, float] | None = None
) -> Optimizer:
    """Weight decay falls only on the encoder's matrices and the weights that the library names."""
    apart = [
        {"params": list(layer.parameters()), "weight_decay": 0.0, "rate_factor": factor}
        for layer, factor in (rate_factors or {}).items()
    ]
    matrices = [p for p in network.encoder.parameters() if p.dim() > 1]
    named = network.library.decayed_weights()
    grouped = {*matrices, *named, *(p for layer in rate_factors or () for p in layer.parameters())}
    groups = [
        {"params": matrices, "weight_decay": recipe.weight_decay},
        {"params": [p for p in network.parameters() if p not in grouped], "weight_decay": 0.0},
        *([{"params": named, "weight_decay": recipe.library_decay}] if named else []),
    ]
    if recipe.optimizer == "muon":
        by_muon = matrices_for_muon(network.encoder, network.library)
        return AdamWithMuon([*groups, *apart], by_muon, betas=_BETAS, fused=True)
    return AdamW([*groups, *apart], betas=_BETAS, fused=True)


class Updates:
    """Takes the optimizer steps of a run.

    A weight that a batch does not use gets a gradient of 0, as it would in a padded batch.
    """

    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        recipe: TrainingConfig,
        world: World,
        seed: int,
        extended_from: int = 0,
    ) -> None:
        self._extended_from = extended_from
        self._optimizer, self._recipe, self._world, self._seed = optimizer, recipe, world, seed
        self._device, self._plugins = objective.network.device, list(objective.network.library.own)
        self._is_random = objective.is_random or bool(self._plugins)  # which may use dropout
        self._trainable = [p for p in objective.parameters() if p.requires_grad]
        self._objective: nn.Module = objective
        if world.size > 1:
            self._objective = shared = DistributedDataParallel(
                _TouchAllWeights(objective, self._trainable)
            )
            shared.broadcast_buffers = False  # they have been sent once, and now stay equal
        for group in optimizer.param_groups:  # a number would be fixed in a graph
            group["lr"] = torch.zeros((), device=self._device)

    def run(self, batches: loader.MakeBatch, steps: range) -> Generator[Tensor, None, None]:
        """Take these steps, and yield each one's metrics, still on the device."""
        padding, replay, device = UNPADDED, None, self._device
        if steps and self._uses_graph():
            padding = Padding.covering(batches)
            sample = pack(batches(0, padding))
            replay = CheckedReplay(self._update, sample, self._objective, self._optimizer)
        fed = loader.feed(batches, steps, padding, loader.workers_for(device))
        try:
            for step, packed in zip(steps, fed, strict=True):
                rate = scheduled_rate(self._recipe, step, self._extended_from)
                for group in self._optimizer.param_groups:
                    group["lr"].fill_(rate * group.get("rate_factor", 1))
                if self._is_random:
                    drawn = np.random.SeedSequence([self._seed, 2, step, self._world.rank])
                    torch.manual_seed(int(drawn.generate_state(1)[0]))
                with reporting_memory(_LESS_MEMORY):
                    metrics = (
                        replay(packed) if replay else self._update(packed.to(device).unpacked())
                    )
                yield metrics
        finally:
            fed.close()
            if replay and replay.eager_batches:
                _log.info(
                    "batches that outgrew the padding, and ran eagerly: %d", replay.eager_batches
                )

    def _uses_graph(self) -> bool:
        wanted = self._recipe.cuda_graph and has_graphs(self._device)
        if wanted and self._world.size > 1:
            _log.info("over several processes, steps run eagerly and not as a CUDA graph")
        elif wanted and self._plugins:  # their checks, and perhaps their code, synchronize
            _log.info("with modules of one's own, steps run eagerly and not as a CUDA graph")
        return wanted and self._world.size == 1 and not self._plugins

    def _update(self, batch: object) -> Tensor:
        self._optimizer.zero_grad()
        metrics: Tensor = self._objective(batch)
        if metrics.requires_grad:  # a batch may not use the one module that learns
            self._backward(metrics[0] * self._world.size)  # DDP takes the mean
        for weight in self._trainable:
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        clip_grad_norm_(self._trainable, self._recipe.max_gradient_norm)
        # Fused AdamW computes the same either way, but complains if `capturable` is wrong.
        recording = self._device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        for group in self._optimizer.param_groups:
            group["capturable"] = recording
        self._optimizer.step()
        return metrics.detach()

    def _backward(self, loss: Tensor) -> None:
        try:
            torch.autograd.backward(loss)
        except RuntimeError as error:
            if not self._plugins or isinstance(error, torch.OutOfMemoryError):
                raise
            hint = f"look in {' or '.join(self._plugins)} for an operation in place, such as *="
            raise NmnError(f"the backward pass failed: {error}", hint=hint) from error


class _TouchAllWeights(nn.Module):
    """Adds an empty term in every weight to the metrics, so that each gets a gradient.

    DDP waits for every weight's gradient, and a process's batch may use few weights or none.
    """

    def __init__(self, objective: Objective, weights: list[nn.Parameter]) -> None:
        super().__init__()
        self.objective, self._weights = objective, weights

    def forward(self, batch: object) -> Tensor:
        metrics: Tensor = self.objective(batch)
        return metrics + torch.cat([weight.flatten()[:0] for weight in self._weights]).sum()
