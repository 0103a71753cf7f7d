"""What a data set gives the trainer, the evaluation loop and the probe."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Protocol

from torch import Tensor

from corefnmn.datasets.dialogs import Dialogs, Wording
from corefnmn.datasets.ground_truth import GroundTruth, Positions
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.io.images import Picture
from corefnmn.text.closed_vocabulary import ClosedVocabulary


class ProbedSplit(Protocol):
    """What the probe needs of a split. `Split` explains the methods."""

    def __len__(self) -> int: ...

    def pictures(self, indices: Sequence[int]) -> list[Picture]: ...

    def image_name(self, index: int) -> str: ...

    def has_ground_truth(self, index: int) -> bool: ...

    def ground_truth(self, index: int, positions: Positions) -> list[GroundTruth]: ...


class Split(ABC):
    """One split of a data set, indexed by image."""

    spells_freely = False  # whether "six" may stand for the digit 6, and "6" for the count

    @property
    @abstractmethod
    def vocabulary(self) -> ClosedVocabulary: ...

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of the whole data set, except for its `image_files`."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def fetch(self, indices: Sequence[int]) -> Tensor:
        """These images in the compact form that `render` takes: [B, ...], on the host."""

    def render(
        self, fetched: Tensor, warps: Tensor | None = None, typefaces: Tensor | None = None
    ) -> Tensor:
        """Turn what `fetch` gave into pixels, [B, H, W, 3] uint8, on the same device.

        `warps` and `typefaces` are `augment.Noise`'s. Images that are stored as pixels ignore them.
        """
        return fetched

    def features(
        self, indices: Sequence[int], views: Sequence[int] | None = None
    ) -> FrozenFeatures | None:
        """These images' features on the host, for a model whose encoder is pretrained.

        `views` chooses one of each image's warped views, for training. View 0 is the image.
        """
        return None

    def pictures(self, indices: Sequence[int]) -> list[Picture]:
        """These images as a user's would be given to the network."""
        pixels = self.render(self.fetch(indices)).numpy()
        return list(map(Picture, map(self.image_name, indices), pixels))

    @abstractmethod
    def dialogs(self, indices: Sequence[int], practice: bool = False) -> Dialogs:
        """These images' scored dialogs; with `practice`, also any that are only for training."""

    def thinned(self, dialogs: Dialogs, every: int) -> Dialogs:
        """The scored dialogs of one in `every` images, and the simplest of all other rounds.

        A split that has no practice dialogs has too few simple rounds, and keeps them all.
        """
        return dialogs

    @abstractmethod
    def wording(self, rng: Random) -> Wording | None:
        """Sample an extra question without an image, for the generator; None if there are none."""

    def has_ground_truth(self, index: int) -> bool:
        """Whether the data says where anything is in this image."""
        return False

    def ground_truth(self, index: int, positions: Positions) -> list[GroundTruth]:
        """An image's dialogs, with their true maps on a model's `positions` for it."""
        return []

    def image_files(self) -> Sequence[str | Path]:
        """The path of each image, if the images are separate files."""
        return ()

    def image_name(self, index: int) -> str:
        """What messages call an image."""
        return f"image {index}"

    @property
    def has_questions(self) -> bool:
        """Whether every round has a question in English."""
        return True

    @property
    def has_programs(self) -> bool:
        """Whether every round has its program."""
        return True

    @abstractmethod
    def valid_split(self) -> "Split":
        """The split to validate on while training on this one."""
