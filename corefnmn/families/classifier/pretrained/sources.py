"""The frozen features of a data set's images: made once and cached, or read from files."""

import hashlib
import logging
import math
from collections.abc import Sequence
from itertools import product, starmap
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from corefnmn.backbones.precision import gains_by_bf16
from corefnmn.core.config import ModelConfig, TrainingConfig
from corefnmn.datasets.jsonl.split import FeatureSource, JsonLines
from corefnmn.families.classifier.pretrained import encoder
from corefnmn.families.classifier.pretrained.views import draw_warp, warped
from corefnmn.io import cache, files
from corefnmn.io.blank_images import DataImageReader
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.io.features.sources import image_id
from corefnmn.io.features.writer import byte_size
from corefnmn.io.formats import errors_at
from corefnmn.io.progress import progress
from nmn_lang.errors import NmnError, printable
from nmn_lang.syntax.program import Program

_KEPT_BYTES = 2**31  # of features in memory; the rest are read from the cache each time
_log = logging.getLogger(__name__)


class _View(NamedTuple):
    """One view of an image. View 0 is the image itself."""

    image: str
    number: int


class BackboneFeatures:
    """Runs the backbone once on each view of an image that is not in the cache.

    `recipe` is that of a training run, which may ask for further views.
    """

    def __init__(
        self, config: ModelConfig, device: torch.device, recipe: TrainingConfig | None = None
    ) -> None:
        self._config, self._device = config, device
        self._recipe = recipe or TrainingConfig()
        # A further view may be rounded to bfloat16, which is only more augmentation.
        self._narrows = self._recipe.bf16 and gains_by_bf16(device)
        self._keys: dict[str, bytes] = {}  # in the cache, by the image's path
        self._read_image = DataImageReader()
        self._kept: dict[_View, FrozenFeatures] = {}

    def __call__(self, images: Sequence[str], views: Sequence[int] | None = None) -> FrozenFeatures:
        wanted = list(map(_View, images, [0] * len(images) if views is None else views))
        batch = encoder.joined(list(map(self._features, wanted)), self._config)
        warps = None if views is None else torch.stack(list(map(self._warp, wanted)))
        return batch._replace(warps=warps)

    def prepare(self, examples: JsonLines, count: int, show_progress: bool, views: int = 0) -> str:
        """Check a split's first `count` images, and then encode the new ones. Returns a hash."""
        images, digest = examples.image_files()[:count], hashlib.sha256()
        for index, image in enumerate(images):
            with errors_at(examples.origin(index)):
                digest.update(self._key(_View(image, 0)))
        wanted = list(starmap(_View, product(images, range(views + 1))))
        each = 2 * math.prod(self._config.backbone_grid or ()) * (self._config.backbone_size or 0)
        if (size := each * len(wanted)) > cache.size_limit():
            message = (
                "the features take %s, so many are made again and again; raise %s to keep them"
            )
            _log.warning(message, byte_size(size), cache.LIMIT_VARIABLE)
        elif new := [view for view in wanted if self._key(view) not in encoder.CACHE]:
            what, folder = "views of images" if views else "images", files.cache_folder("features")
            plan = f"encoding {len(new):,} {what}; {byte_size(each * len(new))} go to {folder}"
            _log.info("%s", printable(plan))
            with progress("features", len(new), shown=show_progress) as advance:
                for view in new:
                    self._features(view)
                    advance()
        return digest.hexdigest()

    def _features(self, view: _View) -> FrozenFeatures:
        if (found := self._kept.get(view)) is None:
            found = encoder.cached_features(self._key(view)) or self._encode(view)
            if len(self._kept) * found.features.nbytes < _KEPT_BYTES:
                self._kept[view] = found
        return found

    def _encode(self, view: _View) -> FrozenFeatures:
        pixels = self._pixels(view.image)
        pixels = warped(pixels, self._warp(view)) if view.number else pixels
        with torch.autocast(self._device.type, torch.bfloat16, self._narrows and view.number > 0):
            found = encoder.frozen_features(pixels, self._config, self._device)
        encoder.keep_features(self._key(view), found)
        return found

    def _warp(self, view: _View) -> Tensor:
        seed = int.from_bytes(self._key(view._replace(number=0)))
        return draw_warp(seed, view.number, may_mirror=self._recipe.mirror)

    def _key(self, view: _View) -> bytes:
        if view.image not in self._keys:
            self._keys[view.image] = encoder.cache_key(self._pixels(view.image), self._config)
        how = self._warp(view).numpy().tobytes() + bytes([self._narrows]) if view.number else b""
        return self._keys[view.image] + how

    def _pixels(self, image: str) -> Tensor:
        return torch.from_numpy(self._read_image(image, self._config.image_size).pixels)


class FileFeatures:
    """Reads an image's features by its id, which is the last number in its file's name."""

    def __init__(self, paths: Sequence[str], config: ModelConfig) -> None:
        self._files = encoder.open_files(paths, config)
        self._images: dict[int, str] = {}  # by id, of all splits

    def __call__(self, images: Sequence[str], views: Sequence[int] | None = None) -> FrozenFeatures:
        return encoder.read_files(self._files, list(map(image_id, images)))

    def prepare(self, examples: JsonLines, count: int, show_progress: bool, views: int = 0) -> str:
        """Check that the files have a split's first `count` images, and sound. Returns a hash."""
        images, missing = examples.image_files()[:count], []
        for index, image in enumerate(images):
            with errors_at(examples.origin(index)):
                first = self._images.setdefault(number := image_id(image), image)
                if Path(first).resolve() != Path(image).resolve():
                    hint = "an id is the last run of digits in a name; rename one of them"
                    raise NmnError(f"{first} and {image} both have the id {number}", hint=hint)
            if number not in self._files:
                missing.append(index)
        if missing:
            image, where = images[missing[0]], " or ".join(map(str, self._files.paths))
            raise NmnError(
                f"{examples.origin(missing[0])}: {where} has no features for {image}, whose id is "
                f"{image_id(image)}; {len(missing):,} of {len(images):,} images have none",
                hint="--features may repeat",
            )
        if self._files.grid is None and self(images[:1]).boxes is None:
            _refuse_places(examples)
            if examples.has_boxes:
                _log.warning("the features' regions have no boxes, so the data's cannot be used")
        digest = hashlib.sha256()
        with progress("checking features", len(images), shown=show_progress) as advance:
            for image in images:
                digest.update(self([image]).features.numpy().tobytes())
                advance()
        return digest.hexdigest()


def _refuse_places(examples: JsonLines) -> None:
    """Regions without boxes cannot say where anything is."""
    for place, round_ in examples.placed_rounds():
        for node in Program([round_.program]).nodes() if round_.program is not None else ():
            if node.module in ("Relocate", "Most"):
                raise NmnError(f"{place}: {node.module} needs boxes, and the features have none")


def source_for(
    config: ModelConfig,
    paths: Sequence[str],
    device: torch.device,
    recipe: TrainingConfig | None = None,
) -> FeatureSource | None:
    """The files that are given, or else the model's own, or its backbone. A CNN needs none."""
    if config.encoder != "pretrained":
        return None
    if chosen := paths or config.feature_files:
        return FileFeatures(chosen, config)
    return BackboneFeatures(config, device, recipe)
