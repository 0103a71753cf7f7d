"""What a data set gives the trainer and the evaluation loop, and how one is opened."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Protocol

import numpy as np
from torch import Tensor

from corefnmn.config import TrainingConfig
from corefnmn.data.dialogs import Example, Wording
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

    def pixels(self, indices: Sequence[int]) -> Tensor:
        """The images as they are: [B, H, W, 3] uint8."""

    def augmented(
        self, indices: Sequence[int], config: TrainingConfig, rng: np.random.Generator
    ) -> Tensor:
        """The images, changed at random."""

    def dialogs(self, index: int) -> list[Example]:
        """The dialogs about an image that are scored."""

    def practice(self, index: int) -> list[Example]:
        """More dialogs to learn from, which have no questions."""

    def wordings(self, count: int, rng: Random) -> list[Wording]:
        """More questions to learn from, which have no image."""


def open_split(data: str | Path, split: str) -> Split:
    if original.is_at(Path(data)):
        return original.OriginalMnistDialog(data, split)
    return MnistDialog(data, split)
