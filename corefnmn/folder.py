"""A model's folder, all but its weights. This needs no torch. docs/formats.md gives the layout."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

from corefnmn import files
from corefnmn.config import ModelConfig, validated
from corefnmn.vocabulary import Vocabulary
from nmn_lang.errors import NmnError, nearest

FORMAT, VERSION = "corefnmn-model", 1
CONFIG, VOCABULARY, WEIGHTS = "config.json", "vocabulary.json", "weights.safetensors"
_BUILT_IN = Path(__file__).parent / "models"


@dataclass(frozen=True)
class Folder:
    path: Path
    config: ModelConfig
    vocabulary: Vocabulary


def open_folder(model: str | Path) -> Folder:
    """A built-in model by name, or a folder by path. `./digits` is a folder."""
    names = sorted(path.parent.name for path in _BUILT_IN.glob(f"*/{CONFIG}"))
    path = _BUILT_IN / model if model in names else Path(model)
    if model == "photo" and not path.is_dir():
        raise NmnError("the photo model is not in this release", hint="digits is the built-in one")
    if os.path.isfile(path):
        raise NmnError(f"{model} is a file, and a model is a folder", hint=f"try {path.parent}")
    if not os.path.isdir(path):
        close = nearest(str(model), names)
        hint = f"give a built-in name ({', '.join(names)}) or a folder that nmn train wrote"
        hint = f"did you mean {close[0]}?" if close else hint
        raise NmnError(f"there is no model at {model}", hint=hint)
    for name in (CONFIG, VOCABULARY, WEIGHTS):
        if not (path / name).is_file():
            raise NmnError(f"{model} is not a model folder: it has no {name}")
    stored = files.read_json(path / CONFIG)
    files.check_format(
        path / CONFIG, (stored.get("format"), stored.get("version")), FORMAT, VERSION
    )
    return Folder(
        path,
        validated(ModelConfig, stored.get("model"), path / CONFIG),
        validated(Vocabulary, files.read_json(path / VOCABULARY), path / VOCABULARY),
    )


def write_folder(folder: Folder) -> None:
    config = {"format": FORMAT, "version": VERSION, "model": asdict(folder.config)}
    files.write_json(folder.path / VOCABULARY, asdict(folder.vocabulary))
    files.write_json(folder.path / CONFIG, config)
