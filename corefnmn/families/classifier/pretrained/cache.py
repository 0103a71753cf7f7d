"""The backbone's features on disk, shared by all runs and models.

A file is named by a hash of the pixels and the backbone's weights, so it is never stale.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corefnmn.core.config import ModelConfig
from corefnmn.io import files, weights
from corefnmn.io.features.batch import FrozenFeatures
from nmn_lang.errors import NmnError

_VERSION = 1  # a part of each name, so that another layout never meets an old file


def path_for(pixels: NDArray[np.uint8], config: ModelConfig) -> Path:
    digest = hashlib.sha256(f"{_VERSION} {config.backbone_weights} ".encode() + pixels.tobytes())
    return files.cache_folder("features") / f"{digest.hexdigest()[:32]}.safetensors"


def load(path: Path) -> FrozenFeatures | None:
    """One image's features; or None if the file is missing or damaged, and must be made again."""
    with suppress(NmnError, KeyError):
        tensors = weights.read_tensors(path)[0]
        return FrozenFeatures(tensors["features"], tensors["thumbnails"])
    return None


def save(path: Path, found: FrozenFeatures) -> None:
    assert found.thumbnails is not None
    files.write(
        path, weights.as_bytes({"features": found.features, "thumbnails": found.thumbnails})
    )
