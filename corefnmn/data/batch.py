"""What a data set gives the trainer and the evaluation loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from corefnmn.config import TrainingConfig
from corefnmn.vocabulary import Vocabulary
from nmn_lang.backend.table import Table


@dataclass(frozen=True)
class Batch:
    """Some images, and the dialogs about them. Rounds are listed dialog after dialog."""

    pixels: Tensor  # [B, H, W, 3] uint8
    tables: list[Table]  # one for each dialog
    image: list[int]  # each dialog's row of pixels
    answers: list[str]  # each round's answer, as later rounds are to hear it
    scored: list[bool]  # False for a round that has no one true answer


class Split(Protocol):
    """One split of a data set, indexed by image."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def digest(self) -> str:
        """A hash of the whole data set."""

    def __len__(self) -> int: ...

    def batch(self, indices: Sequence[int]) -> Batch:
        """The images as they are, with the dialogs that are scored."""

    def training_batch(
        self, indices: Sequence[int], config: TrainingConfig, rng: np.random.Generator
    ) -> Batch:
        """The images augmented, with all dialogs to learn from."""

    def records(self, indices: Sequence[int]) -> list[dict[str, object]]:
        """What reports say of each round of `batch(indices)`; the key `type` groups them."""
