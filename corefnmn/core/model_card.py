"""A model folder's README.md, with the YAML header that the Hugging Face hub reads."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corefnmn.core.model_folder import CONFIG, HUB_NAME, NETWORK_KEYS, looks_like_path
from corefnmn.core.version import __version__

CARD = "README.md"
Contents = Mapping[Path, str | bytes]  # a folder's files, as `Network.folder_contents` gives them
_SEAL = "<!-- Written by corefnmn, which leaves this file alone once you edit it. {:08x} -->\n"
_RECIPE = ("batch_size", "learning_rate")


@dataclass(frozen=True)
class Validation:
    """What a training run measured of a checkpoint."""

    metric: str  # accuracy, or one of VisDial's
    score: float
    is_held_out: bool = True  # from training

    def as_text(self) -> str:
        if self.metric == "accuracy":
            return f"{self.score:.2%} on the validation images"
        return f"{self.metric} {self.score:.4f} on the validation dialogs"


@dataclass(frozen=True)
class Training:
    """How a checkpoint came about."""

    settings: Mapping[str, Any]  # as training.json has them
    step: int
    validation: Validation | None


def new_card(
    folder: Path, contents: Contents, title: str, training: Training | None = None
) -> dict[Path, str | bytes]:
    """The card for the model that has these files, or nothing if the folder's is the user's own."""
    if _is_users(folder / CARD):
        return {}
    stored = json.loads(contents[folder / CONFIG])
    settings = {key: _public(value) for key, value in stored["model"].items() if value is not None}
    validation = training.validation if training else None
    parts = [
        "\n".join(["---", *_header(settings, validation), "---"]),
        f"# CorefNMN {title} model",
        *_usage(stored),
        *(_history(training) if training else ()),
        "## Settings",
        "\n".join(["```", *(f"{k}: {json.dumps(v)}" for k, v in settings.items()), "```"]),
    ]
    return {folder / CARD: _sealed("\n\n".join(parts) + "\n\n")}


def copied_card(source: Path, folder: Path, contents: Contents) -> dict[Path, str | bytes]:
    """The card in `source`, with its figures, if these files are still that folder's model."""

    def is_unchanged(path: Path, content: str | bytes) -> bool:
        data = content.encode() if isinstance(content, str) else content
        return (source / path.name).is_file() and (source / path.name).read_bytes() == data

    if _is_users(folder / CARD) or not (source / CARD).is_file():
        return {}
    is_same = all(is_unchanged(path, content) for path, content in contents.items())
    return {folder / CARD: (source / CARD).read_bytes()} if is_same else {}


def _header(settings: Mapping[str, Any], validation: Validation | None) -> Iterator[str]:
    yield "library_name: corefnmn"
    yield "pipeline_tag: visual-question-answering"
    yield "tags: [neural-module-networks, visual-dialog]"
    names = (str(settings.get(key)) for key in NETWORK_KEYS)
    if pretrained := list(filter(HUB_NAME.fullmatch, names)):
        yield f"base_model: {json.dumps(pretrained)}"
    if validation and validation.is_held_out:
        yield from (
            "model-index:",
            "- name: CorefNMN",
            "  results:",
            "  - task: {type: visual-question-answering}",
            "    dataset: {type: custom, name: the data set it was trained for, split: validation}",
            f"    metrics: [{{type: {validation.metric.lower()}, value: {validation.score:.4f}}}]",
        )


def _usage(stored: Mapping[str, Any]) -> Iterator[str]:
    yield (
        "A neural module network (Kottur et al., ECCV 2018), saved by corefnmn "
        f"{__version__}. MODEL is this folder, or its owner/name on the hub."
    )
    plugins = sorted(stored["model"].get("modules", {}).values())
    option = " --plugin FILE" if plugins else ""
    commands = "nmn modules", "nmn run PROGRAM.nmn --image IMAGE", "nmn eval DATA"
    yield "\n".join(["```sh", *(f"{command} --model MODEL{option}" for command in commands), "```"])
    if plugins:
        names = ", ".join(f"`{name}`" for name in plugins)
        yield f"The folder holds no code. It needs the plug-ins that register {names}."


def _history(training: Training) -> Iterator[str]:
    settings, validation = training.settings, training.validation
    recipe = "".join(f"{key} {settings['training'][key]}, " for key in _RECIPE)
    start = ", starting from another model" if settings["init"] else ""
    yield "## Training"
    yield f"The weights at step {training.step:,}{start}: {recipe}seed {settings['seed']}."
    if validation is None:
        yield "They have not been validated."
    elif validation.is_held_out:
        yield f"They got {validation.as_text()}, by which the run also chose its best checkpoint."
    else:
        yield f"They got {validation.as_text()}. It trained on those, so expect less on others."


def _public(value: object) -> object:
    """A setting as it may be published, which a path on this machine may not."""
    if isinstance(value, dict):
        return {key: _public(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_public, value))
    is_path = isinstance(value, str) and looks_like_path(value) and not HUB_NAME.fullmatch(value)
    return "a local path" if is_path else value


def _sealed(text: str) -> bytes:
    """The card with a last line that holds its checksum, by which an edit is noticed."""
    return (text + _SEAL.format(zlib.crc32(text.encode()))).encode()


def _is_users(path: Path) -> bool:
    try:
        found = path.read_text(encoding="utf-8")
    except (OSError, UnicodeError):
        return os.path.lexists(path)
    return found.encode() != _sealed(found[: -len(_SEAL.format(0))])
