"""The settings that follow from a data set's features, and whether a model has them."""

from dataclasses import replace
from typing import Any

from corefnmn.core.config import ModelConfig
from corefnmn.datasets.visdial.split import BLANK_GRID, VisDial
from corefnmn.families.visdial.encoder import BOX
from corefnmn.families.visdial.network import VisDialNetwork
from nmn_lang.errors import NmnError


def feature_settings(split: VisDial) -> dict[str, Any]:
    """The `ModelConfig` fields that a split's feature files determine."""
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
    """The modules that the split's programs need. Without Refer, a Find stands in its place."""
    return {"Find" if name == "Refer" and not config.refer else name for name in split.modules}


def require_fit(network: VisDialNetwork, split: VisDial) -> None:
    """Check that the split's features fit the network, then give the split its lexicon."""
    if split.features is not None:
        split.features.pad_to(network.config.positions)
    expected, found = network.config, replace(network.config, **feature_settings(split))
    misfit = f"the features of {split.path} do not fit the model"
    if _shape(expected) != _shape(found):
        raise NmnError(f"{misfit}: they are {_shape(found)}, and its are {_shape(expected)}")
    if _differ(expected.backbone_weights, found.backbone_weights):  # not names: a backbone may move
        raise NmnError(
            f"{misfit}: they come from {found.backbone}, "
            f"and its from other weights, those of {expected.backbone}"
        )
    if _differ(expected.image_pixels, found.image_pixels):
        raise NmnError(
            f"{misfit}: they were made at {found.image_pixels} pixels, "
            f"and its at {expected.image_pixels}"
        )
    split.use_lexicon(network.generator.lexicon, expected.refer)


def _shape(config: ModelConfig) -> str:
    values, (rows, columns) = config.feature_size - BOX, config.grid
    if config.regions is not None:
        return f"{config.regions} regions of {values} values"
    if (config.grid, values) == (BLANK_GRID, 1):
        return "blank"
    return f"{rows}x{columns} cells of {values} values"


def _differ(one: object, other: object) -> bool:
    """Whether both are known and unequal. Files from elsewhere do not say how they were made."""
    return None not in (one, other) and one != other
