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
from corefnmn.families.classifier.pretrained import cache, encoder
from corefnmn.families.classifier.pretrained.views import draw_view, warped
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.io.features.sources import image_id
from corefnmn.io.features.writer import byte_size
from corefnmn.io.formats import errors_at
from corefnmn.io.images import read_image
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
        self._config, self._device, self._can_save = config, device, True
        self._recipe = recipe or TrainingConfig()
        self._paths: dict[str, Path] = {}  # in the cache, by the image's own
        self._kept: dict[_View, FrozenFeatures] = {}

    def __call__(self, images: Sequence[str], views: Sequence[int] | None = None) -> FrozenFeatures:
        wanted = list(map(_View, images, [0] * len(images) if views is None else views))
        batch = encoder.joined(list(map(self._features, wanted)), self._config)
        warps = None if views is None else torch.stack(list(map(self._warp, wanted)))
        return batch._replace(views=warps)

    def prepare(self, examples: JsonLines, count: int, show_progress: bool, views: int = 0) -> str:
        """Check a split's first `count` images, and then encode the new ones. Returns a hash."""
        images, paths = examples.image_files()[:count], []
        for index, image in enumerate(images):
            with errors_at(examples.origin(index)):
                paths.append(self._image_path(image))
        wanted = starmap(_View, product(images, range(views + 1)))
        if new := [view for view in wanted if not self._path(view).is_file()]:
            cells = math.prod(self._config.backbone_grid or ())
            size = byte_size(2 * len(new) * cells * (self._config.backbone_size or 0))
            what = "views of images" if views else "images"
            plan = f"encoding {len(new):,} {what}; {size} of features go to {paths[0].parent}"
            _log.info("%s", printable(plan))
            with progress("features", len(new), shown=show_progress) as advance:
                for view in new:
                    self._features(view)
                    advance()
        return hashlib.sha256("".join(path.stem for path in paths).encode()).hexdigest()

    def _features(self, view: _View) -> FrozenFeatures:
        if (found := self._kept.get(view)) is None:
            found = cache.load(self._path(view)) or self._encode(view)
            if len(self._kept) * found.features.nbytes < _KEPT_BYTES:
                self._kept[view] = found
        return found

    def _encode(self, view: _View) -> FrozenFeatures:
        """A further view may be rounded to bfloat16: that is only more augmentation."""
        pixels = torch.from_numpy(read_image(view.image, self._config.image_size).pixels)
        pixels = warped(pixels, self._warp(view)) if view.number else pixels
        narrows = view.number > 0 and self._recipe.bf16 and gains_by_bf16(self._device)
        with torch.autocast(self._device.type, torch.bfloat16, narrows):
            found = encoder.frozen_features(pixels, self._config, self._device)
        try:
            if self._can_save:
                cache.save(self._path(view), found)
        except NmnError as error:
            self._can_save = False
            message = "features are not cached, which is slow; XDG_CACHE_HOME moves the cache: %s"
            _log.warning(message, printable(error.message))
        return found

    def _warp(self, view: _View) -> Tensor:
        seed = int(self._image_path(view.image).stem, 16)
        return draw_view(seed, view.number, may_mirror=self._recipe.mirror)

    def _path(self, view: _View) -> Path:
        path, is_mirrored = self._image_path(view.image), self._warp(view)[0, 0] < 0
        suffix = f"-{view.number}-mirrored" if is_mirrored else f"-{view.number}"
        return path.with_stem(path.stem + suffix) if view.number else path

    def _image_path(self, image: str) -> Path:
        if image not in self._paths:
            pixels = read_image(image, self._config.image_size).pixels
            self._paths[image] = cache.path_for(pixels, self._config)
        return self._paths[image]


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
