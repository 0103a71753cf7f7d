"""The settings that follow from a data set's features, and whether a model has them."""

from dataclasses import replace
from typing import Any

from corefnmn.core.config import ModelConfig
from corefnmn.datasets.visdial.split import BLANK_GRID, VisDial
from corefnmn.families.visdial.encoder import BOX
from corefnmn.families.visdial.network import VisDialNetwork
from nmn_lang.errors import NmnError


def feature_settings(split: VisDial) -> dict[str, Any]:
    found = split.features
    return {
        "feature_size": BOX + (found.dim if found else 1),
        "grid": (found and found.grid) or BLANK_GRID,
        "regions": found.positions if found and not found.grid else None,
        "backbone": found and found.backbone,
        "backbone_weights": found and found.weights,
        "image_pixels": found and found.image_size,
    }


def modules_in(split: VisDial, config: ModelConfig) -> set[str]:
    """Those of its programs. Without Refer, a Find stands in its place."""
    return {"Find" if name == "Refer" and not config.refer else name for name in split.modules}


def require_fit(network: VisDialNetwork, split: VisDial) -> None:
    """Refuses other features than the model's; then the split speaks in the model's numbers."""
    mine, theirs = network.config, replace(network.config, **feature_settings(split))
    misfit = f"the features of {split.path} do not fit the model"
    if _shape(mine) != _shape(theirs):
        raise NmnError(f"{misfit}: they are {_shape(theirs)}, and its are {_shape(mine)}")
    if _differ(mine.backbone_weights, theirs.backbone_weights):  # not names: a backbone may move
        raise NmnError(
            f"{misfit}: they come from {theirs.backbone}, "
            f"and its from other weights, those of {mine.backbone}"
        )
    if _differ(mine.image_pixels, theirs.image_pixels):
        raise NmnError(
            f"{misfit}: they were made at {theirs.image_pixels} pixels, "
            f"and its at {mine.image_pixels}"
        )
    split.use_lexicon(network.generator.lexicon, mine.refer)


def _shape(config: ModelConfig) -> str:
    values, (rows, columns) = config.feature_size - BOX, config.grid
    if config.regions is not None:
        return f"{config.regions} regions of {values} values"
    if (config.grid, values) == (BLANK_GRID, 1):
        return "blank"
    return f"{rows}x{columns} cells of {values} values"


def _differ(one: object, other: object) -> bool:
    """Files from elsewhere do not say how they were made."""
    return None not in (one, other) and one != other
