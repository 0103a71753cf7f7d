"""The settings that follow from a data set's features, and whether a model has them."""

from typing import Any

from corefnmn.data.visdial.split import BLANK_GRID, VisDial
from corefnmn.visdial.encoder import BOX
from corefnmn.visdial.model import VisDialModel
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


def require_fit(model: VisDialModel, split: VisDial) -> None:
    """Refuses other features than the model's; then the split speaks in the model's numbers."""
    for name, value in feature_settings(split).items():
        mine = getattr(model.config, name)
        is_unknown = name in ("backbone_weights", "image_pixels") and None in (mine, value)
        if mine != value and name != "backbone" and not is_unknown:  # a backbone may be moved
            raise NmnError(
                f"the features of {split.path} do not fit the model: "
                f"their {name} is {value}, and its is {mine}"
            )
    split.read_by(model.generator.lexicon, model.config.refer)
