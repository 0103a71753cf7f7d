"""Models that are published on the Hugging Face hub. Only their data files are fetched."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from corefnmn.backbones import hub
from corefnmn.core import model_folder
from corefnmn.core.model_folder import CONFIG, FILES, HUB_NAME, WEIGHTS, ModelFolder
from corefnmn.io import formats
from nmn_lang.errors import NmnError, shortened

_PREFIX = "hf://"
_NAME = re.compile(rf"({_PREFIX})?(?P<name>{HUB_NAME.pattern})(@(?P<revision>\w[\w/-]*(\.\w+)*))?")
_COMMIT = re.compile("[0-9a-f]{40}")
_log = logging.getLogger(__name__)


def is_hub_name(model: str | Path) -> bool:
    """Whether `model` is owner/name, perhaps with @revision, and no path on this machine.

    Where `runs` exists, `runs/typo` is a mistyped path. It must not fetch a stranger's model.
    """
    if not isinstance(model, str) or not _NAME.fullmatch(model):
        return False
    return model.startswith(_PREFIX) or not os.path.lexists(model.partition("/")[0])


def fetch_folder(model: str) -> ModelFolder:
    """The folder of a hub model, in the hub's cache.

    A cached one is used without asking the hub. Only a branch or a tag, which may have moved, is
    asked for first.
    """
    match = _NAME.fullmatch(model)
    assert match is not None
    name, revision = match["name"], match["revision"]
    if not find_spec("huggingface_hub"):
        hint = "to look for it on the Hugging Face hub, run: pip install 'corefnmn[hub]'"
        raise NmnError(f"there is no model at {model}", hint=hint)
    path = hub.cached(name, FILES, weights=WEIGHTS, revision=revision)
    try:
        if path is None or (revision and not _COMMIT.fullmatch(revision)):
            path = hub.download(name, FILES, role="model", revision=revision)
    except NmnError as error:
        if path is None or not path.joinpath(WEIGHTS).exists():
            hint = "check the path; or the name, the network and, for a private model, HF_TOKEN"
            message = f"there is no model at {model}, and none came from the hub ({error.message})"
            raise NmnError(message, hint=hint) from None
        _log.warning("%s is taken from the cache, as the hub does not give it", model)
    stored = formats.read_json(path / CONFIG) if (path / CONFIG).is_file() else {}
    if not str(stored.get("format")).startswith("corefnmn-"):
        hint = "a pretrained image network goes with --backbone"
        raise NmnError(f"{model} is on the hub, but is no CorefNMN model", hint=hint)
    _refuse_local_paths(model, stored.get("model"))
    return replace(model_folder.find_folder(path), name=model)


def _refuse_local_paths(model: str, settings: object) -> None:
    """A stranger's config may name other networks on the hub, but nothing on this machine."""
    for key, value in _strings("model", settings):
        if key in model_folder.NETWORK_KEYS:
            is_local = not (HUB_NAME.fullmatch(value) or value in hub.ALIASES)
            is_local = is_local or os.path.lexists(value)
        else:
            is_local = key == "feature_files" or model_folder.looks_like_path(value)
        if is_local:
            raise NmnError(
                f"{model} gives its {shortened(key)} as '{shortened(value, 200)}', which is a "
                "path here, and a model from the hub may read no local file",
                hint="if you trust it, download it to a folder and give that",
            )


def _strings(key: str, value: object) -> Iterator[tuple[str, str]]:
    """Every string in a JSON value, with the nearest key above it."""
    waiting = [(key, value)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += [(key, item) for item in value]
