"""Opens a data set's split for a model: with images of its size, or with their features."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import torch

from corefnmn.core.config import ModelConfig, TrainingConfig
from corefnmn.core.devices import CPU
from corefnmn.datasets.image_folders import Missing
from corefnmn.datasets.jsonl.split import JsonLines, is_json_lines
from corefnmn.datasets.mnist_dialog import original
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from corefnmn.datasets.split import Split
from corefnmn.families.classifier.pretrained.sources import source_for
from corefnmn.text.digits import CELL_PIXELS, SIDE
from nmn_lang.errors import NmnError

_MANY = 2_000  # images, which take seconds to read
_NEAR_MISSES = ".txt", ".csv", ".gz", ".zip"  # files that are given for JSON Lines
_log = logging.getLogger(__name__)


def open_split(
    data: str | Path,
    split: str,
    config: ModelConfig,
    *,
    features: Sequence[str] = (),
    device: torch.device = CPU,
    missing: Missing = "refuse absent",
) -> Split:
    """A split of whichever data set the path holds. `features` stand in for its images."""
    if is_json_lines(data):
        has_files = features or config.feature_files
        lines = JsonLines(Path(data), split, needs_images=not has_files, missing=missing)
        return lines.for_model(config, source_for(config, features, device))
    if config.encoder == "pretrained":
        raise NmnError(f"a model on pretrained features takes JSON Lines, and {data} is not that")
    kind = original.OriginalMnistDialog if original.is_at(Path(data)) else MnistDialog
    if kind is MnistDialog and Path(data).suffix.lower() in _NEAR_MISSES and Path(data).is_file():
        hint = "unpack it, if it is compressed; nmn data converts GQA, CLEVR and VisDial"
        raise NmnError(f"{data} is no data set: JSON Lines are read from a .jsonl file", hint=hint)
    examples = kind(data, split)
    if (config.grid, config.cell_pixels) != ((SIDE, SIDE), CELL_PIXELS):
        raise NmnError(
            f"{data} has {SIDE}x{SIDE} cells of {CELL_PIXELS} pixels, and the model takes "
            f"{config.grid[0]}x{config.grid[1]} of {config.cell_pixels}"
        )
    return examples


def checked_digest(
    train: Split, valid: Split, recipe: TrainingConfig, *, show_progress: bool
) -> str:
    """A hash of the data with its images. Each is read, so that a broken one is refused early.

    Features that are not yet cached are made now, for all that the `recipe` will read.
    """
    if not train.image_files():
        return train.digest
    digest = hashlib.sha256(train.digest.encode())
    for split in dict.fromkeys([train, valid]):
        if len(paths := split.image_files()) > _MANY:
            _log.info("checking %s images", f"{len(paths):,}")
        if isinstance(split, JsonLines) and split.source is not None:
            count = len(split) if split is train else recipe.validation_images
            views = recipe.views if split is train else 0
            digest.update(split.source.prepare(split, count, show_progress, views).encode())
            continue
        for index, path in enumerate(paths):
            split.fetch([index])
            digest.update(Path(path).read_bytes())
    return digest.hexdigest()
