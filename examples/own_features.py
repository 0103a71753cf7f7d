"""A Find learns what "red" and "round" mean from counts alone, with nothing but nmn_lang.

python examples/own_features.py
"""

import torch
from torch import Tensor, nn

from nmn_lang.backend import Calls, Executor, fuzzy_sets

WORDS = ["red", "blue", "round", "large"]
OBJECTS, FEATURES, TEXT = 10, 32, 16
torch.manual_seed(0)
LOOKS = torch.randn(len(WORDS), FEATURES)  # what each property adds to an object's features


def scenes(count: int) -> tuple[Tensor, Tensor]:
    """Stands in for your backbone: features [B, N, D], and each object's true properties."""
    truth = torch.rand(count, OBJECTS, len(WORDS)) < 0.3
    return truth.float() @ LOOKS + 0.5 * torch.randn(count, OBJECTS, FEATURES), truth


class WordVectors(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.vectors = nn.Parameter(0.1 * torch.randn(len(WORDS), TEXT))

    def forward(self, words: list[str]) -> Tensor:  # [n, T]
        return self.vectors[[WORDS.index(word) for word in words]]


class Find(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.image = nn.Linear(FEATURES, TEXT)

    def forward(self, calls: Calls) -> Tensor:  # [n, N]: each object's chance of being the word
        return calls.dot(self.image(calls.images.features), calls.text).sigmoid()


run = Executor(fuzzy_sets() | {"Find": Find()}, encode_text=WordVectors())
optimizer = torch.optim.Adam(run.parameters(), lr=0.02)
for _ in range(200):
    features, truth = scenes(32)
    asked = torch.randint(len(WORDS), (32,))
    counts = truth[torch.arange(32), :, asked].sum(1)
    outputs = run([f"Count(Find[{WORDS[word]}])" for word in asked], features)
    values = torch.stack([output.rounds[0].value for output in outputs])  # [B, N + 1]
    optimizer.zero_grad()
    nn.functional.nll_loss(values, counts).backward()  # type: ignore[no-untyped-call]
    optimizer.step()

features, truth = scenes(500)  # new scenes, and a dialog that it was never trained on
outputs = run(["Exist(Find[red]); Count(Refer[them] & ~Find[round])"] * 500, features)
answers = torch.stack([output.rounds[1].value.argmax() for output in outputs])
right = answers == (truth[..., 0] & ~truth[..., 2]).sum(1)
print(f"How many of the red things are not round? {right.float().mean():.1%} right")
