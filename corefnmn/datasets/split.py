"""What a data set gives the trainer, the evaluation loop and the probe."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from random import Random

from torch import Tensor

from corefnmn.datasets.dialogs import Dialogs, Wording
from corefnmn.datasets.ground_truth import GroundTruth
from corefnmn.text.closed_vocabulary import ClosedVocabulary


class Split(ABC):
    """One split of a data set, indexed by image."""

    @property
    @abstractmethod
    def vocabulary(self) -> ClosedVocabulary: ...

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of the whole data set, but for its `image_files`."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def fetch(self, indices: Sequence[int]) -> Tensor:
        """The least that a device must be sent to render these images: [B, ...], on the host."""

    def render(self, fetched: Tensor, warps: Tensor | None = None) -> Tensor:
        """[B, H, W, 3] uint8, on the device of `fetched`. `warps` is `augment.Noise.warps`.

        Images that are already drawn cannot be warped.
        """
        return fetched

    @abstractmethod
    def dialogs(self, indices: Sequence[int], practice: bool = False) -> Dialogs:
        """The dialogs that are scored; with `practice`, any others to learn from too."""

    @abstractmethod
    def wording(self, rng: Random) -> Wording | None:
        """One more question to learn from, which has no image."""

    def ground_truth(self, index: int) -> list[GroundTruth]:
        """An image's dialogs with their true maps; none if the data has no truth about it."""
        return []

    def image_files(self) -> Sequence[str | Path]:
        """Each image's, if they are files of their own."""
        return ()

    def image_name(self, index: int) -> str:
        return f"image {index}"

    @property
    def has_questions(self) -> bool:
        """Whether every round has one."""
        return True

    @abstractmethod
    def valid_split(self) -> "Split":
        """The split to validate on while training on this one."""
