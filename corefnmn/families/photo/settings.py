"""A photo model's folder: one config.json, laid over the built-in one. This needs no torch."""

import os
from dataclasses import asdict, replace
from typing import Annotated, Any

from pydantic import Field
from pydantic.dataclasses import dataclass

from corefnmn.backbones import hub
from corefnmn.core.model_folder import BUILT_IN, CONFIG, ModelFolder
from corefnmn.families.photo.vocabulary import MAX_REGIONS
from corefnmn.io import files, formats
from corefnmn.io.validation import STRICT, validated

FORMAT, VERSION = "corefnmn-photo", 1
_BUILT_IN = BUILT_IN / "photo" / CONFIG


@dataclass(frozen=True, config=STRICT)
class Settings:
    """A photo model's pretrained networks, and how their outputs are calibrated."""

    detector: str  # a hub name or a folder
    describer: str
    least_logit: float  # of a box's best noun, plus half its log area, for it to be a region
    most_regions: Annotated[int, Field(gt=0, le=MAX_REGIONS)]
    # The weights and the bias of two logistic regressions, which benchmarks/photo_fit.py fits.
    present: Annotated[tuple[float, ...], Field(min_length=5, max_length=5)]
    further: Annotated[tuple[float, ...], Field(min_length=6, max_length=6)]


def read(folder: ModelFolder) -> Settings:
    """The folder's settings, laid over the built-in ones."""
    path, stored = folder.path / CONFIG, folder.stored
    formats.check_format(path, (stored.get("format"), stored.get("version")), FORMAT, VERSION)
    given = validated(dict[str, Any], stored.get("model", {}), path)
    settings = validated(Settings, formats.read_json(_BUILT_IN)["model"] | given, path)

    def found(name: str, role: str) -> str:
        """A folder is looked for beside the file."""
        beside = path.parent / os.path.expanduser(name)
        return hub.full_name(beside if os.path.isdir(beside) else name, role)

    return replace(
        settings,
        detector=found(settings.detector, "detector"),
        describer=found(settings.describer, "describer"),
    )


def as_json(settings: Settings) -> str:
    return files.as_json({"format": FORMAT, "version": VERSION, "model": asdict(settings)})
