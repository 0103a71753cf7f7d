"""Synchronizes batch normalization and whitening, so that several ranks train as one would."""

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

from corefnmn.inference.network import Network
from corefnmn.nn.whitening import Whitening
from corefnmn.training.world import World


def synchronize_statistics(network: Network, world: World) -> None:
    """Make the network's running statistics cover the batches of all ranks.

    The weights and buffers keep their names, so the model is saved as any other is.
    """
    for parent in list(network.modules()):
        if isinstance(parent, Whitening):
            parent.all_reduce = world.all_reduce
        for name, child in parent.named_children():
            if isinstance(child, nn.BatchNorm1d | nn.BatchNorm2d) and child.training:
                setattr(parent, name, _SyncBatchNorm(child, world))


class _SyncBatchNorm(nn.Module):
    """Replaces `nn.SyncBatchNorm`, which cannot run on a CPU and makes the host wait for a GPU."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(self, norm: nn.BatchNorm1d | nn.BatchNorm2d, world: World) -> None:
        super().__init__()
        self.weight, self.bias, self._world = norm.weight, norm.bias, world
        self._eps, self._momentum = norm.eps, norm.momentum or 0
        for name, buffer in norm.named_buffers():
            self.register_buffer(name, buffer)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            statistics = self.running_mean, self.running_var
            return batch_norm(x, *statistics, self.weight, self.bias, eps=self._eps)
        x = x.to(self.weight.dtype)  # under autocast, it may be narrower
        rows = x.movedim(1, -1).flatten(0, -2)  # [n, channels]
        variance, mean = (t.double() for t in torch.var_mean(rows, 0, correction=0))
        moments = len(rows) * torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
        count, first, second = self._world.all_reduce(moments)
        mean = first / count
        mean, variance = mean.to(x.dtype), (second / count - mean.square()).to(x.dtype)
        with torch.no_grad():
            self.running_mean.lerp_(mean, self._momentum)
            self.running_var.lerp_((variance * count / (count - 1)).to(x.dtype), self._momentum)
            self.num_batches_tracked += 1
        scale = self.weight * (variance + self._eps).rsqrt()
        return torch.addcmul(self.bias, x.movedim(1, -1) - mean, scale).movedim(-1, 1)
