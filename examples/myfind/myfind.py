"""Another Find: each cell passes a small MLP, and is then matched against the text."""

from torch import Tensor, nn

from corefnmn import Calls, Images, Sizes, register


@register("Find")
class MyFind(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        wide = 4 * sizes.hidden
        self.cell = nn.Sequential(
            nn.BatchNorm1d(sizes.features), nn.Linear(sizes.features, wide), nn.ReLU()
        )
        self.text = nn.Linear(sizes.text, wide)
        nn.init.zeros_(self.text.weight)  # a sigmoid that starts near 0 or 1 hardly learns

    def project(self, images: Images) -> tuple[Tensor]:  # once for each image: [B, N, wide]
        features = images.features
        return (self.cell(features.flatten(0, 1)).unflatten(0, features.shape[:2]),)

    def forward(self, calls: Calls) -> Tensor:  # [n, N]
        scores = calls.dot(calls.projected[0], self.text(calls.text))
        return (scores - 1.5).sigmoid()  # most cells are not what is looked for
