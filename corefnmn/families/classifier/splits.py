"""Opens a split of whichever kind of data set a path holds."""

from pathlib import Path

from corefnmn.core.config import ModelConfig
from corefnmn.datasets.jsonl.split import JsonLines
from corefnmn.datasets.mnist_dialog import original, store
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from corefnmn.datasets.split import Split
from corefnmn.datasets.visdial import store as visdial
from corefnmn.text.digits import CELL_PIXELS, SIDE
from nmn_lang.errors import NmnError

_DIGITS = ModelConfig()


def is_json_lines(data: str | Path) -> bool:
    return Path(data).suffix.lower() in (".jsonl", ".ndjson")


def default_preset(data: str | Path) -> str:
    return "own" if is_json_lines(data) else "digits"


def files_of(data: str | Path) -> list[Path]:
    """Where the data set itself may be."""
    names = store.FILE_NAME, original.FILE_NAME, visdial.FILE_NAME
    return [Path(data), *(Path(data, name) for name in names)]


def open_split(data: str | Path, split: str, config: ModelConfig = _DIGITS) -> Split:
    """With its images at the size that a model of `config` takes."""
    if visdial.is_at(data):
        raise NmnError(f"{data} is VisDial, which has no scenes and no true maps")
    if config.decoder != "classes":
        raise NmnError(f"this model is for VisDial, and {data} is not a folder of that")
    if is_json_lines(data):
        return JsonLines(Path(data), split, config)
    kind = original.OriginalMnistDialog if original.is_at(Path(data)) else MnistDialog
    examples = kind(data, split)
    if (config.grid, config.cell_pixels) != ((SIDE, SIDE), CELL_PIXELS):
        raise NmnError(
            f"{data} has {SIDE}x{SIDE} cells of {CELL_PIXELS} pixels, and the model takes "
            f"{config.grid[0]}x{config.grid[1]} of {config.cell_pixels}"
        )
    return examples
