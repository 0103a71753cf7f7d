"""What `nmn train`, `nmn eval` and `nmn probe` do with a photo model."""

from pathlib import Path

from corefnmn.datasets.image_folders import Missing
from corefnmn.families.photo.evaluation import evaluate
from corefnmn.families.photo.examples import Examples
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.tuning.task import build_task
from corefnmn.inference.network import Network

__all__ = ["build_task", "evaluate", "open_for_probe"]


def open_for_probe(network: Network, data: str | Path, split: str, missing: Missing) -> Examples:
    assert isinstance(network, PhotoNetwork)
    return Examples(network, data, split, missing)
