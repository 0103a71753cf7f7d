"""The tutorial's module, Even(a). It learns from counts alone which digits are even."""

from torch import Tensor, nn

from corefnmn import Calls, Signature, Sizes, register


@register(Signature("Even", 1, "attention", summary="the even digits of its input"))
class Even(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(sizes.features, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N] -> [n, N]
        scores: Tensor = self.score(calls.features)  # [n, N, D] -> [n, N, 1]
        return a * scores[..., 0].sigmoid()
