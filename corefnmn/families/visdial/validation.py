"""Which dialogs a VisDial run is validated on, and by which metric."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corefnmn.core.config import TrainingConfig
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.families.visdial import scoring
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.training.world import World
from nmn_lang.backend.arrays import Index
from nmn_lang.errors import NmnError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Validator:
    """Measures the MRR, or the NDCG in a run that learns from dense labels."""

    network: VisDialNetwork
    split: VisDial
    recipe: TrainingConfig
    world: World

    @property
    def metric(self) -> str:
        return "NDCG" if self.recipe.dense else "MRR"

    @property
    def dialogs(self) -> Index:
        usable = self.split.with_dense if self.recipe.dense else self.split.with_truths
        return usable[: self.recipe.validation_images]

    def require_dialogs(self) -> None:
        if len(self.dialogs):
            return
        where = f"the {self.split.name} split of {self.split.path.parent}"
        if self.recipe.dense:
            hint = "prepare the data with --dense as well as --train-dense"
            raise NmnError(f"{where} has no dense labels to validate on", hint=hint)
        hint = "a test file, whose ranked rounds have none, goes with --test"
        raise NmnError(f"{where} has no answers to validate on", hint=hint)

    def __call__(self) -> tuple[float, float]:
        """This rank's summed score, and its number of rounds."""
        programs = "predicted" if self.recipe.word_supervision else "soft"
        mine = self.dialogs[self.world.shard(len(self.dialogs))]
        scores: list[float] = []
        for batch in scoring.scored(self.network, self.split, mine, programs):
            if self.recipe.dense:
                scores += scoring.ndcgs_of(batch, self.split)
            else:
                scores += (1 / scoring.true_ranks_of(batch)).tolist()
        return float(np.sum(scores)), len(scores)


def warn_of_tuning(network: VisDialNetwork, split: VisDial, dialogs: Index) -> NDArray[np.bool_]:
    """Which of these dialogs the model was fine-tuned on. If any, a warning says so."""
    was_tuned = np.isin(split.image_ids[dialogs], network.vocabulary.tuned_on)
    if was_tuned.any():
        _log.warning(
            "the model is tuned on the dense labels of %d of these %d %s dialogs, "
            "so its figures on them are too high",
            was_tuned.sum(),
            len(dialogs),
            split.name,
        )
    return was_tuned
