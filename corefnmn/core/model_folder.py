"""A model's folder, all but its weights. This needs no torch. docs/formats.md gives the layout."""

import os
from dataclasses import asdict, dataclass
from itertools import repeat
from pathlib import Path

from corefnmn.core import plugins
from corefnmn.core.config import ModelConfig
from corefnmn.families.photo import settings as photo_settings
from corefnmn.families.photo.vocabulary import PhotoVocabulary
from corefnmn.io import files, formats
from corefnmn.io.validation import validated
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.errors import NmnError, nearest, shortened

FORMAT, VERSION = "corefnmn-model", 1
CONFIG, VOCABULARY, WEIGHTS = "config.json", "vocabulary.json", "weights.safetensors"
_BUILT_IN = Path(__file__).parents[1] / "models"


@dataclass(frozen=True)
class Folder:
    path: Path
    config: ModelConfig
    vocabulary: Vocabulary
    photo: photo_settings.Settings | None = None  # if it is a photo model, which has no weights


def open_folder(model: str | Path) -> Folder:
    """A built-in model by name, or a folder by path. `./digits` is a folder."""
    names = sorted(path.parent.name for path in _BUILT_IN.glob(f"*/{CONFIG}"))
    path = _BUILT_IN / model if model in names else Path(model)
    if os.path.isfile(path):
        raise NmnError(f"{model} is a file, and a model is a folder", hint=f"try {path.parent}")
    if not os.path.isdir(path):
        close = nearest(str(model), names)
        hint = f"give a built-in name ({', '.join(names)}) or a folder that nmn train wrote"
        hint = f"did you mean {close[0]}?" if close else hint
        raise NmnError(f"there is no model at {model}", hint=hint)
    stored = formats.read_json(path / CONFIG) if (path / CONFIG).is_file() else {}
    if stored.get("format") == photo_settings.FORMAT:
        settings = photo_settings.read(path / CONFIG, stored)
        return Folder(path, ModelConfig(digit_grids=False), PhotoVocabulary(), settings)
    for name in (CONFIG, VOCABULARY, WEIGHTS):
        if not (path / name).is_file():
            raise NmnError(f"{model} is not a model folder: it has no {name}")
    formats.check_format(
        path / CONFIG, (stored.get("format"), stored.get("version")), FORMAT, VERSION
    )
    config = validated(ModelConfig, stored.get("model"), path / CONFIG)
    origins = validated(dict[str, str], stored.get("plugins", {}), path / CONFIG)
    _require_plugins(model, config, origins)
    vocabulary = validated(Vocabulary, formats.read_json(path / VOCABULARY), path / VOCABULARY)
    return Folder(path, config, vocabulary)


def files_in(folder: str | Path) -> list[Path]:
    return [Path(folder, name) for name in (CONFIG, VOCABULARY, WEIGHTS)]


def _require_plugins(model: str | Path, config: ModelConfig, origins: dict[str, str]) -> None:
    """The folder's file names only go into the message."""
    lacking = [name for name in config.modules.values() if not plugins.implementation(name)]
    if lacking:
        names = (f"{n} (from the plugin {origins[n]})" if n in origins else n for n in lacking)
        raise NmnError(
            f"the model {model} needs {' and '.join(map(shortened, names, repeat(200)))}",
            hint="a model folder holds no code: name the file with --plugin FILE, "
            "or in Python import it or call corefnmn.load_plugin",
        )


def contents(folder: Folder, weights: bytes) -> dict[Path, str | bytes]:
    """Its files, for `files.write_all`. The config is last, so a folder that has one is whole."""
    own = plugins.chosen(folder.config.modules).values()
    origins = {i.name: Path(i.file).name for i in own if os.path.isfile(i.file)}
    config = {"format": FORMAT, "version": VERSION, "model": asdict(folder.config)}
    config |= {"plugins": origins} if origins else {}
    return {
        folder.path / WEIGHTS: weights,
        folder.path / VOCABULARY: files.as_json(asdict(folder.vocabulary)),
        folder.path / CONFIG: files.as_json(config),
    }
