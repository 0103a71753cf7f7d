"""A training step as a CUDA graph that is trusted only once it has matched the eager step."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from nmn_lang.backend.packing import Packed
from nmn_lang.backend.replay import Replay

_CHECKED_REPLAYS = 2  # the second is on another batch than the one that was recorded
# Relative errors. Sums on a GPU vary in their order, and AdamW makes a full step even of rounding.
_METRICS_TOLERANCE, _CHANGE_TOLERANCE = 0.01, 0.2
_log = logging.getLogger(__name__)


class CheckedReplay:
    """Takes steps by `Replay`. Its first replays are undone, and taken again eagerly.

    A graph can be wrong without an error: it repeats whatever Python decided as it was recorded. If
    the metrics, or the changes to weights or moments, differ, all later steps run eagerly.
    """

    def __init__(
        self,
        step: Callable[[Any], Tensor],
        sample: Packed[Any],
        network: nn.Module,
        optimizer: Optimizer,
    ) -> None:
        self._step, self._network, self._optimizer = step, network, optimizer
        self._device = next(network.parameters()).device
        self._replay, self._is_wrong = Replay(step, sample, self._device), False

    @property
    def eager_batches(self) -> int:
        """How many outgrew the padding."""
        return self._replay.eager_batches

    def __call__(self, batch: Packed[Any]) -> Tensor:
        replay, replayed = self._replay, self._replay.replayed
        if self._is_wrong:
            return self._eagerly(batch)
        if not (replay.is_preparing or 0 < replayed < _CHECKED_REPLAYS):
            return replay(batch)
        before = self._copy_of_state()
        metrics = replay(batch)
        return self._checked(batch, before, metrics) if replay.replayed > replayed else metrics

    def _eagerly(self, batch: Packed[Any]) -> Tensor:
        return self._step(batch.to(self._device).unpacked())

    def _checked(self, batch: Packed[Any], before: list[list[Tensor]], metrics: Tensor) -> Tensor:
        """Go back to the state `before` the replay that gave `metrics`, and step eagerly."""
        by_graph = self._changes_since(before)
        for now, then in zip(self._state(), before, strict=True):
            for tensor, earlier in zip(now, then, strict=True):
                tensor.copy_(earlier)
        expected = self._eagerly(batch)
        pairs = zip(by_graph, self._changes_since(before), strict=True)
        self._is_wrong = not (
            torch.allclose(metrics, expected, rtol=_METRICS_TOLERANCE, atol=1e-3)
            and all(
                torch.dist(one, other) <= _CHANGE_TOLERANCE * other.norm() for one, other in pairs
            )
        )
        if self._is_wrong:
            _log.warning("the CUDA graph disagrees with the eager step, so all steps run eagerly")
        return expected

    def _state(self) -> list[list[Tensor]]:
        """All that a step changes, by kind: the weights, the buffers, and each moment."""
        network, moments = self._network, [*self._optimizer.state.values()]
        names = dict.fromkeys(name for own in moments for name in own)
        kinds = [[own[name] for own in moments if name in own] for name in names]
        kinds = [[*network.parameters()], [*network.buffers()], *kinds]
        return [[tensor.detach() for tensor in kind] for kind in kinds if kind]

    def _copy_of_state(self) -> list[list[Tensor]]:
        return [[tensor.clone() for tensor in kind] for kind in self._state()]

    def _changes_since(self, before: list[list[Tensor]]) -> list[Tensor]:
        return [
            torch.cat([(a.float() - b.float()).flatten() for a, b in zip(now, then, strict=True)])
            for now, then in zip(self._state(), before, strict=True)
        ]
