"""A model's folder, all but its weights. This needs no torch. docs/formats.md lists its files.

The version in config.json covers all of them. Version 2 adds tables to the lexicon, and version 3
adds settings, such as those of a pretrained encoder.
"""

import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from corefnmn.core import plugins
from corefnmn.core.config import ModelConfig
from corefnmn.io import files, formats
from corefnmn.io.protection import note_inputs
from corefnmn.io.validation import validated
from corefnmn.text.stored_vocabulary import StoredVocabulary
from nmn_lang.errors import NmnError, nearest, shortened

FORMAT, VERSION = "corefnmn-model", 3
CONFIG, VOCABULARY, WEIGHTS = "config.json", "vocabulary.json", "weights.safetensors"
HEADS = "heads.json"  # a model's small weights that have names, if it has any
FILES = (CONFIG, VOCABULARY, WEIGHTS, HEADS)
# The settings, of any family, that name a pretrained network: a hub name, or else a local folder.
NETWORK_KEYS = ("backbone", "detector", "vqa", "text_encoder", "describer")
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
BUILT_IN = Path(__file__).parents[1] / "models"
Words = TypeVar("Words", bound=StoredVocabulary)


@dataclass(frozen=True)
class ModelFolder:
    """A folder that has been found, with its config.json parsed but not yet checked."""

    name: str  # as the user gave it
    path: Path
    stored: dict[str, Any]  # empty if there is no config.json

    def read(self, kind: type[Words], format_name: str = FORMAT) -> tuple[ModelConfig, Words]:
        """The settings and the vocabulary, of this `kind`, of a folder that training wrote."""
        path, stored = self.path, self.stored
        for name in (CONFIG, VOCABULARY, WEIGHTS):
            if not (path / name).is_file():
                raise NmnError(f"{self.name} is not a model folder: it has no {name}")
        found = stored.get("format"), stored.get("version")
        formats.check_format(path / CONFIG, found, format_name, VERSION)
        config = validated(ModelConfig, stored.get("model"), path / CONFIG)
        self.require_plugins(config.modules)
        return config, validated(kind, formats.read_json(path / VOCABULARY), path / VOCABULARY)

    def require_plugins(self, modules: dict[str, str]) -> None:
        """Refuse networks that are not registered. Their files are named, and never opened."""
        origins = validated(dict[str, str], self.stored.get("plugins", {}), self.path / CONFIG)
        if missing := [name for name in modules.values() if not plugins.implementation(name)]:
            names = (f"{n} (from the plugin {origins[n]})" if n in origins else n for n in missing)
            raise NmnError(
                f"the model {self.name} needs {' and '.join(shortened(n, 200) for n in names)}",
                hint="a model folder holds no code: name the file with --plugin FILE, "
                "or in Python import it or call corefnmn.load_plugin",
            )


def find_folder(model: str | Path) -> ModelFolder:
    """A built-in model by name, or a folder by path. `./digits` is a folder."""
    names = sorted(path.parent.name for path in BUILT_IN.glob(f"*/{CONFIG}"))
    path = BUILT_IN / model if model in names else Path(model)
    if os.path.isfile(path):
        raise NmnError(f"{model} is a file, and a model is a folder", hint=f"try {path.parent}")
    if not os.path.isdir(path):
        raise NmnError(f"there is no model at {model}", hint=_hint_for(str(model), names))
    note_inputs(*files_in(path))
    stored = formats.read_json(path / CONFIG) if (path / CONFIG).is_file() else {}
    return ModelFolder(str(model), path, stored)


def _hint_for(missing: str, built_in: list[str]) -> str:
    path = Path(missing)
    beside = [config.parent.name for config in path.parent.glob(f"*/{CONFIG}")]
    for close in nearest(missing, built_in):
        return f"did you mean {close}?"
    for close in nearest(path.name, beside):
        return f"did you mean {path.with_name(close)}?"
    hint = f"give a built-in name ({', '.join(built_in)}) or a folder that nmn train wrote"
    return (
        f"{hint}; for a model on the hub, write hf://{missing}"
        if HUB_NAME.fullmatch(missing)
        else hint
    )


def files_in(folder: str | Path) -> list[Path]:
    return [Path(folder, name) for name in FILES]


def looks_like_path(setting: str) -> bool:
    return any(sign in setting for sign in "/\\") or setting.startswith(("~", "."))


def folder_contents(
    path: Path, config: ModelConfig, vocabulary: StoredVocabulary, weights: bytes, format_name: str
) -> dict[Path, str | bytes]:
    """A folder's files, for `files.write_all`. The config is last, so one that has it is whole."""
    stored = {"format": format_name, "version": VERSION, "model": asdict(config)}
    stored |= plugin_files(config.modules)
    return {
        path / WEIGHTS: weights,
        path / VOCABULARY: files.as_json(asdict(vocabulary)),
        path / CONFIG: files.as_json(stored),
    }


def plugin_files(modules: dict[str, str]) -> dict[str, dict[str, str]]:
    """The section of config.json that says which file each of the user's networks came from."""
    used = plugins.chosen(modules).values()
    origins = {own.name: Path(own.file).name for own in used if os.path.isfile(own.file)}
    return {"plugins": origins} if origins else {}
