"""What a family is told in order to evaluate a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from corefnmn.datasets.image_folders import Missing

Programs = Literal["predicted", "soft", "gold"]


@dataclass(frozen=True, kw_only=True)
class EvaluationRequest:
    """The arguments of `corefnmn.evaluate`. The output files have been found free to write."""

    data: str | Path
    split: str
    programs: Programs | None
    own_history: bool
    mask: bool
    max_images: int | None
    predictions: Path | None
    ranks_out: Path | None
    show_progress: bool
    features: tuple[str, ...] = ()  # files that stand in for the images
    missing: Missing = "refuse absent"  # what becomes of JSON Lines whose image is missing
    scores_out: Path | None = None
    answers_out: Path | None = None

    @property
    def writes_ranking(self) -> bool:
        """Whether it asks for a file that only listed answer options can give."""
        return self.ranks_out is not None or self.scores_out is not None
