"""The encoder of a new image: the frozen backbone, and then the learned head."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from corefnmn.backbones.backbone import backbone_of
from corefnmn.core.config import ModelConfig
from corefnmn.inference.encoded_images import split_images
from corefnmn.inference.network import ImageEncoding
from corefnmn.io.cache import TensorCache
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.io.features.sources import image_id
from corefnmn.io.features.store import FeatureFiles
from corefnmn.io.images import Picture
from corefnmn.nn.feature_head import FeatureHead
from nmn_lang.backend.calls import Images
from nmn_lang.backend.packing import moved
from nmn_lang.errors import NmnError

_THUMBNAIL_PIXELS = 4  # along a cell's side
CACHE = TensorCache("features")  # of data sets' images, shared by all runs and models


def cache_key(pixels: Tensor, config: ModelConfig) -> bytes:
    """A hash of an image and the backbone's weights, so that what is cached is never stale."""
    return hashlib.sha256(
        f"{config.backbone_weights} ".encode() + pixels.numpy().tobytes()
    ).digest()


def cached_features(key: bytes) -> FrozenFeatures | None:
    tensors = CACHE.read(key)
    return None if tensors is None else FrozenFeatures(tensors["features"], tensors["thumbnails"])


def keep_features(key: bytes, found: FrozenFeatures) -> None:
    CACHE.write(key, {name: value for name, value in found._asdict().items() if value is not None})


def frozen_features(pixels: Tensor, config: ModelConfig, device: torch.device) -> FrozenFeatures:
    """What the backbone makes of one image [S, S, 3], as a batch of one on the host.

    Images go through it alone, since in a batch their features would depend on the others.
    """
    features = backbone_of(config, device)(pixels[None]).half().cpu()
    if features.shape[1:] != (*(config.backbone_grid or ()), config.backbone_size):
        raise NmnError(f"{config.backbone} does not give features of this model's size")
    if not features.isfinite().all():
        raise NmnError(f"{config.backbone} gives NaN, or numbers too large for half precision")
    sides = _THUMBNAIL_PIXELS * features.shape[1], _THUMBNAIL_PIXELS * features.shape[2]
    thumbnail = adaptive_avg_pool2d(pixels.cpu().permute(2, 0, 1).float(), sides).round().byte()
    return FrozenFeatures(features.flatten(1, 2), thumbnail.permute(1, 2, 0)[None].contiguous())


def joined(images: Sequence[FrozenFeatures], config: ModelConfig) -> FrozenFeatures:
    """Results of `frozen_features` as one batch."""
    features = torch.cat([image.features for image in images])
    thumbnails = [image.thumbnails for image in images if image.thumbnails is not None]
    return FrozenFeatures(features, torch.cat(thumbnails) if config.thumbnails else None)


def open_files(paths: Sequence[str], config: ModelConfig) -> FeatureFiles:
    """Feature files, which must hold the kind of features that the model reads."""
    files = FeatureFiles(paths)
    files.pad_to(config.positions)
    found = files.dim, files.grid or files.positions
    wanted = config.backbone_size, config.backbone_grid or config.regions
    if found != wanted:
        raise NmnError(
            f"{files.paths[0]} has features of size {found[0]} on {found[1]} positions, "
            f"and the model reads {wanted[0]} on {wanted[1]}"
        )
    if files.weights and config.backbone_weights not in (None, files.weights):
        raise NmnError(f"{files.paths[0]} is not from the model's backbone, {config.backbone}")
    if config.thumbnails:
        hint = "leave out --features, and it encodes the images itself"
        raise NmnError("this model reads colours too, which no feature file has", hint=hint)
    return files


def read_files(files: FeatureFiles, ids: Sequence[int]) -> FrozenFeatures:
    boxes, valid = None if files.grid else files.boxes(ids), files.valid(ids)
    return FrozenFeatures(
        torch.from_numpy(files.read(ids)),
        boxes=None if boxes is None else torch.from_numpy(boxes),
        valid=None if valid is None else torch.from_numpy(valid),
    )


class PretrainedEncoder(FeatureHead):
    """Without a known backbone, it can only look an image up in the files that it learned on."""

    def __init__(self, config: ModelConfig) -> None:
        if config.backbone_size is None or not (config.backbone_grid or config.regions):
            raise NmnError("a pretrained encoder needs model.backbone_size, and a grid or regions")
        super().__init__(config)
        self._config = config

    def forward(self, pixels: Tensor) -> Images:  # [B, S, S, 3] uint8
        config, device = self._config, self.boxes.device
        each = [
            cached_features(cache_key(image, config)) or frozen_features(image, config, device)
            for image in pixels.cpu()
        ]
        return self.from_features(moved(joined(each, config), device))

    def encode_pictures(self, pictures: Sequence[Picture]) -> list[ImageEncoding]:
        pixels = torch.from_numpy(np.stack([picture.pixels for picture in pictures]))
        if self._config.feature_files:
            images = self.from_features(moved(self._look_up(pictures), self.boxes.device))
        else:
            images = self(pixels)
        each = split_images(replace(images, pixels=pixels.to(self.boxes.device)))
        return list(map(self._encoding, each, pictures))

    def _look_up(self, pictures: Sequence[Picture]) -> FrozenFeatures:
        try:
            files = open_files(self._config.feature_files, self._config)
            return read_files(
                files, [image_id(picture.name or "the image") for picture in pictures]
            )
        except NmnError as error:
            raise NmnError(
                f"this model sees only the images of its feature files: {error.message}",
                hint="for new images, train with --backbone, or on a file that nmn features made",
            ) from None

    def _encoding(self, images: Images, picture: Picture) -> ImageEncoding:
        warnings = []
        if self._config.feature_files:
            number = image_id(picture.name or "")
            warnings.append(f"the answers are about image {number} of the model's feature files")
        if not self._config.regions:
            return ImageEncoding(images, self._config.grid, warnings=tuple(warnings))
        count = images.features.shape[1] if images.valid is None else int(images.valid.sum())
        if self.proposals is not None and count == 0:
            warnings.append("the model finds nothing in this image that it has learned to see")
        elif self.proposals is not None and count == self._config.regions:
            warnings.append(
                f"the model has only {count} regions, so it may have missed some things"
            )
        width, height = picture.size or picture.pixels.shape[1::-1]
        boxes = images.boxes[0, :count].float().cpu().numpy() * np.array(
            [width, height] * 2, np.float32
        )
        return ImageEncoding(images, (count,), warnings=tuple(warnings), regions=boxes)
