"""The frozen features of a data set's images: made once and cached, or read from files."""

import hashlib
import logging
import math
from collections.abc import Sequence
from pathlib import Path

import torch

from corefnmn.core.config import ModelConfig
from corefnmn.datasets.jsonl.split import FeatureSource, JsonLines
from corefnmn.families.classifier.pretrained import cache, encoder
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


class BackboneFeatures:
    """Runs the backbone once on each image that is not in the cache."""

    def __init__(self, config: ModelConfig, device: torch.device) -> None:
        self._config, self._device, self._can_save = config, device, True
        self._paths: dict[str, Path] = {}  # in the cache, by the image's own
        self._kept: dict[str, FrozenFeatures] = {}

    def __call__(self, images: Sequence[str]) -> FrozenFeatures:
        return encoder.joined(list(map(self._of_image, images)), self._config)

    def prepare(self, examples: JsonLines, count: int, show_progress: bool) -> str:
        """Check a split's first `count` images, and then encode the new ones. Returns a hash."""
        images, paths = examples.image_files()[:count], []
        for index, image in enumerate(images):
            with errors_at(examples.origin(index)):
                paths.append(self._path(image))
        if new := [image for image in images if not self._path(image).is_file()]:
            cells = math.prod(self._config.backbone_grid or ())
            size = byte_size(2 * len(new) * cells * (self._config.backbone_size or 0))
            plan = f"encoding {len(new):,} images; {size} of features go to {paths[0].parent}"
            _log.info("%s", printable(plan))
            with progress("features", len(new), shown=show_progress) as advance:
                for image in new:
                    self._of_image(image)
                    advance()
        return hashlib.sha256("".join(path.stem for path in paths).encode()).hexdigest()

    def _of_image(self, image: str) -> FrozenFeatures:
        if (found := self._kept.get(image)) is None:
            found = cache.load(self._path(image)) or self._encode(image)
            if len(self._kept) * found.features.nbytes < _KEPT_BYTES:
                self._kept[image] = found
        return found

    def _encode(self, image: str) -> FrozenFeatures:
        pixels = torch.from_numpy(read_image(image, self._config.image_size).pixels)
        found = encoder.frozen_features(pixels, self._config, self._device)
        try:
            if self._can_save:
                cache.save(self._path(image), found)
        except NmnError as error:
            self._can_save = False
            message = "features are not cached, which is slow; XDG_CACHE_HOME moves the cache: %s"
            _log.warning(message, printable(error.message))
        return found

    def _path(self, image: str) -> Path:
        if image not in self._paths:
            pixels = read_image(image, self._config.image_size).pixels
            self._paths[image] = cache.path_for(pixels, self._config)
        return self._paths[image]


class FileFeatures:
    """Reads an image's features by its id, which is the last number in its file's name."""

    def __init__(self, paths: Sequence[str], config: ModelConfig) -> None:
        self._files = encoder.open_files(paths, config)
        self._images: dict[int, str] = {}  # by id, of all splits

    def __call__(self, images: Sequence[str]) -> FrozenFeatures:
        return encoder.read_files(self._files, list(map(image_id, images)))

    def prepare(self, examples: JsonLines, count: int, show_progress: bool) -> str:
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
    config: ModelConfig, paths: Sequence[str], device: torch.device
) -> FeatureSource | None:
    """The files that are given, or else the model's own, or its backbone. A CNN needs none."""
    if config.encoder != "pretrained":
        return None
    if chosen := paths or config.feature_files:
        return FileFeatures(chosen, config)
    return BackboneFeatures(config, device)
