"""Works out a pretrained encoder's settings from its features and from the data."""

import logging
import math
import os
from dataclasses import replace

import numpy as np

from corefnmn.backbones import hub
from corefnmn.backbones.backbone import Backbone
from corefnmn.core.config import Config, ModelConfig
from corefnmn.datasets.jsonl.marks import Places
from corefnmn.datasets.jsonl.split import JsonLines
from corefnmn.io.features.store import FeatureFiles
from corefnmn.io.formats import errors_at
from corefnmn.io.images import upright_size
from corefnmn.training.task import TrainingRequest
from nmn_lang.errors import NmnError, printable

# What a model's learned head depends on, and so what one that starts from it keeps.
_OF_THE_HEAD = (
    *("backbone", "backbone_weights", "backbone_size", "backbone_grid", "image_pixels"),
    *("thumbnails", "regions"),
)
_SAMPLE = 16  # images that tell the data's resolution
_LARGEST_DEFAULT = 448  # pixels; a larger side must be asked for
_REGIONS = range(16, 37, 4)  # unless a count needs more
_log = logging.getLogger(__name__)


def fitted(settings: Config, train: JsonLines, request: TrainingRequest) -> Config:
    """The settings with the backbone's sizes, and with the grid or the regions.

    Those of a model with another encoder are returned as they are.
    """
    config, initial = settings.model, request.initial
    if config.baseline == "question" and config.encoder == "pretrained":  # it needs no features
        return replace(settings, model=replace(config, encoder="cells", text_encoder=None))
    if config.encoder != "pretrained":
        return settings
    if request.backbone and request.features:
        raise NmnError("give --backbone or --features, not both")
    if initial is not None:
        if initial.config.encoder != "pretrained":
            raise NmnError(
                f"{initial.name} has a CNN of its own, so its modules cannot read other features",
                hint="leave out --init, or start from a model that was trained with --backbone",
            )
        config = _from_initial(config, initial.config, request)
    else:
        config = _from_files(config, request) if request.features else _from_backbone(config, train)
        if config.backbone_grid is not None:
            config = _with_positions(replace(settings, model=config), train, request)
    if config.text_encoder is not None:
        config = replace(config, text_encoder=hub.full_name(config.text_encoder, "text encoder"))
    places = f"{config.regions} regions" if config.regions else "a {}x{} grid".format(*config.grid)
    _log.info("%s", printable(f"features of {config.backbone or 'another tool'}, on {places}"))
    training = replace(settings.training, cuda_graph=False, warp=0, degrade=0)
    if training.steps * training.batch_size < len(train):
        read = f"{training.steps * training.batch_size:,} of the {len(train):,}"
        _log.warning("the run reads only %s training images; --steps makes it longer", read)
    return Config(replace(config, digit_grids=False), training)


def _from_initial(config: ModelConfig, old: ModelConfig, request: TrainingRequest) -> ModelConfig:
    if request.backbone and hub.full_name(request.backbone) != old.backbone:
        raise NmnError(
            f"the model to start from learned on {old.backbone or 'a feature file'}, "
            f"not on {request.backbone}",
            hint="leave out --backbone or --init",
        )
    if old.regions and request.gives("grid"):
        raise NmnError("the model to start from has regions, so it takes no --grid")
    config = replace(config, **{name: getattr(old, name) for name in _OF_THE_HEAD})
    files = request.features if old.feature_files and request.features else old.feature_files
    return replace(config, feature_files=tuple(map(os.path.abspath, files)))


def _from_backbone(config: ModelConfig, train: JsonLines) -> ModelConfig:
    backbone = Backbone(config.backbone or hub.DEFAULT_BACKBONE, config.image_pixels, "cpu")
    if config.image_pixels is None:  # the images' own resolution, if that is more than its own
        side = min(_resolution(train), _LARGEST_DEFAULT)
        backbone.resize(max(backbone.image_size, round(side / backbone.stride) * backbone.stride))
    return replace(
        config,
        backbone=backbone.name,
        backbone_weights=backbone.weights,
        backbone_size=backbone.dim,
        backbone_grid=backbone.grid,
        image_pixels=backbone.image_size,
        thumbnails=True,
    )


def _resolution(train: JsonLines) -> float:
    """The side of a square with as many pixels as a typical image."""
    areas = []
    for index in range(0, len(train), 1 + len(train) // _SAMPLE):
        with errors_at(train.origin(index)):
            areas.append(math.prod(upright_size(train.image_name(index))))
    return math.sqrt(np.median(areas))


def _from_files(config: ModelConfig, request: TrainingRequest) -> ModelConfig:
    files = FeatureFiles(request.features)
    if files.positions < 2:
        raise NmnError(f"{files.paths[0]} has one vector for each image, and modules need a map")
    if files.grid is None and request.gives("grid"):
        raise NmnError(f"{files.paths[0]} holds regions, so the model takes no --grid")
    if files.backbone is None:
        _log.warning("the features are not from nmn features, so the model can see no new image")
    return replace(
        config,
        backbone=files.backbone,
        backbone_weights=files.weights,
        backbone_size=files.dim,
        backbone_grid=files.grid,
        image_pixels=files.image_size,
        regions=config.regions if files.grid else files.positions,
        feature_files=() if files.backbone else tuple(map(os.path.abspath, request.features)),
    )


def _with_positions(settings: Config, train: JsonLines, request: TrainingRequest) -> ModelConfig:
    """Regions, if there are boxes to learn them from and no grid is asked for; or else a grid."""
    config = settings.model
    shapes = [m.shape for r in train.rounds() for m in r.maps.values() if not isinstance(m, Places)]
    learns_regions = settings.training.map_supervision and train.has_boxes
    if train.has_boxes and not (learns_regions or config.baseline):
        _log.warning("the boxes are not learned from, since training.map_supervision is off")
    if config.regions is not None and not learns_regions:
        hint = "they are learned from the data's boxes, with training.map_supervision"
        raise NmnError("model.regions is set, but nothing could teach them", hint=hint)
    if config.regions is not None or request.gives("grid"):
        return config
    if shapes:
        return replace(config, grid=shapes[0])
    if not learns_regions:
        assert config.backbone_grid is not None
        rows, columns = map(min, config.grid, config.backbone_grid)
        if rows * columns < 2:
            hint = "raise model.image_pixels, or take features that have a grid"
            raise NmnError("the features have one cell, and a map needs at least two", hint=hint)
        return replace(config, grid=(rows, columns))
    marked = [len(train.marked_boxes(index)) for index in range(len(train))]
    count = next((count for count in _REGIONS if count > max(marked) + 1), _REGIONS[-1])
    count = max([count, *(round_.count or 0 for round_ in train.rounds())])
    if crowded := sum(things > count for things in marked):
        message = "images with over %d things, of which the rest are not learned: %d; %s"
        _log.warning(message, count, crowded, "model.regions raises that")
    return replace(config, regions=count)
