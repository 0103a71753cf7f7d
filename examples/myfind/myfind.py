"""Another Find: an MLP over each cell's features joined with the text."""

from torch import Tensor, nn

from corefnmn import Calls, Images, Sizes, register


@register("Find")
class MyFind(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.image = nn.Linear(sizes.features, 2 * sizes.hidden)
        self.text = nn.Linear(sizes.text, 2 * sizes.hidden)
        self.score = nn.Linear(2 * sizes.hidden, 1)

    def project(self, images: Images) -> tuple[Tensor]:  # once for each image: [B, N, H]
        return (self.image(images.features),)

    def forward(self, calls: Calls) -> Tensor:  # [n, N]
        cells = calls.projected[0][calls.image]  # [n, N, H]
        hidden = (cells + self.text(calls.text)[:, None]).relu()
        scores: Tensor = self.score(hidden)[..., 0]
        return (4 * scores - 1.5).sigmoid()  # most cells are not what is looked for
