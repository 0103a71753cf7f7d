"""What a data set gives the trainer and the evaluation loop, and how one is opened."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Protocol

from torch import Tensor

from corefnmn.data.dialogs import Dialogs, Wording
from corefnmn.data.mnist_dialog import original
from corefnmn.data.mnist_dialog.split import MnistDialog
from corefnmn.vocabulary import Vocabulary


class Split(Protocol):
    """One split of a data set, indexed by image."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def digest(self) -> str:
        """A hash of the whole data set."""

    def __len__(self) -> int: ...

    def fetch(self, indices: Sequence[int]) -> Tensor:
        """The least that a device must be sent to render these images: [B, ...], on the host."""

    def render(self, fetched: Tensor, warps: Tensor | None = None) -> Tensor:
        """[B, H, W, 3] uint8, on the device of `fetched`. `warps` is `augment.Noise.warps`."""

    def dialogs(self, indices: Sequence[int], practice: bool = False) -> Dialogs:
        """The dialogs that are scored; with `practice`, any others to learn from too."""

    def wordings(self, count: int, rng: Random) -> list[Wording]:
        """More questions to learn from, which have no image."""


def open_split(data: str | Path, split: str) -> Split:
    if original.is_at(Path(data)):
        return original.OriginalMnistDialog(data, split)
    return MnistDialog(data, split)
