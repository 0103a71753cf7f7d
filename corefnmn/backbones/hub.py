"""Finds a pretrained network's files: in the user's folder, the hub's cache, or on the hub."""

import hashlib
import importlib
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from corefnmn.backbones import download_progress
from corefnmn.core.model_folder import HUB_NAME
from corefnmn.io import formats
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError, shortened

DEFAULT_BACKBONE = "facebook/dinov2-small"
ALIASES = {
    "dinov2": "facebook/dinov2-small",
    "siglip": "google/siglip-base-patch16-224",
    "resnet18": "microsoft/resnet-18",
    "resnet50": "microsoft/resnet-50",
    "resnet152": "microsoft/resnet-152",
    "vgg16": "timm/vgg16.tv_in1k",
}
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
_WEIGHTS = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
_TRIES = 2


def import_optional(package: str, extra: str = "features") -> ModuleType:
    """Import an optional dependency, or raise an error that names the extra to install."""
    try:
        return importlib.import_module(package)
    except ImportError:
        hint = f"run: pip install 'corefnmn[{extra}]'"
        raise NmnError(f"pretrained networks need the package {package}", hint=hint) from None


def full_name(name: str | Path, role: str = "backbone") -> str:
    """Resolve an alias, a folder or a hub name to a hub name or an absolute path.

    An alias wins over a folder of the same name. `role` is what messages call the network.
    """
    if isinstance(name, str) and (alias := name.lower().replace("-", "")) in ALIASES:
        return ALIASES[alias]
    if os.path.isdir(name):
        return os.path.abspath(name)
    if isinstance(name, str) and HUB_NAME.fullmatch(name):
        return name
    aliases = f", or one of {', '.join(ALIASES)}" if role == "backbone" else ""
    raise NmnError(
        f"the {role} '{shortened(str(name), 200)}' is neither a folder nor a hub name",
        hint=f"give a folder, or owner/name on the Hugging Face hub{aliases}",
    )


def read_config(name: str, role: str = "backbone") -> dict[str, Any]:
    """The config.json of the network with this `full_name`. It downloads no weights."""
    folder = _local_folder(name) or _download(name, [CONFIG], role)
    return formats.read_json(folder / CONFIG)


def fetch(name: str, needed: tuple[str, ...] = (), role: str = "backbone") -> Path:
    """The folder of the network with this `full_name`, downloaded if it is not in the cache.

    A cached network that has the `needed` files is used without asking the hub. So it works
    offline, and its weights stay the same when the hub gets newer ones.
    """
    folder, patterns = _local_folder(name), [CONFIG, PREPROCESSOR, *needed, *_WEIGHTS]
    if folder is None:
        _announce_download(name, role)
    if folder is None or not (os.path.isabs(name) or all((folder / f).exists() for f in needed)):
        folder = download(name, patterns, role)
    note_inputs(*(path for pattern in patterns for path in folder.glob(pattern)))
    return folder


def download(name: str, patterns: Sequence[str], role: str, revision: str | None = None) -> Path:
    """Fetch a repository's files of these names into the cache, and check the weights."""
    for _ in range(_TRIES):
        folder = _download(name, patterns, role, revision)
        if not (damaged := _remove_damaged_weights(folder)):
            return folder
    raise NmnError(
        f"the {role} {name} came damaged {_TRIES} times: the checksum of {damaged[0]} is wrong",
        hint="try again later, or give a folder that holds its config.json and model.safetensors",
    )


def _local_folder(name: str) -> Path | None:
    """The user's own folder, or the cached one if it has the config and the weights."""
    return Path(name) if os.path.isabs(name) else cached(name, [CONFIG, *_WEIGHTS])


def cached(
    name: str,
    patterns: Sequence[str],
    weights: str = "model*.safetensors",
    revision: str | None = None,
) -> Path | None:
    """A repository's folder in the cache, if it has its config, its weights and these files."""
    snapshot = import_optional("huggingface_hub").snapshot_download
    with suppress(OSError, ValueError):  # it is not cached, or the download will refuse its name
        options = {"revision": revision, "local_files_only": True}
        folder = Path(snapshot(name, allow_patterns=list(patterns), **options))
        if (folder / CONFIG).exists() and any(folder.glob(weights)):
            return folder
    return None


def _remove_damaged_weights(folder: Path) -> list[str]:
    """Delete the cached weights whose checksum is wrong, and return their file names.

    The hub's cache names a file by its SHA-256, but checks only its length.
    """
    damaged = []
    for path in filter(Path.is_symlink, folder.glob("*.safetensors")):
        blob = folder / path.readlink()  # which may link on, to a file named by another hash
        if re.fullmatch("[0-9a-f]{64}", blob.name):
            with path.open("rb") as file:
                is_whole = hashlib.file_digest(file, "sha256").hexdigest() == blob.name
            if not is_whole:
                damaged.append(path.name)
                for part in (path.resolve(), blob, path):
                    part.unlink(missing_ok=True)
    return damaged


def _download(name: str, patterns: Sequence[str], role: str, revision: str | None = None) -> Path:
    hub = import_optional("huggingface_hub")
    try:
        # `snapshot_download` asks this too, but would wait for an answer for ever.
        seconds = hub.constants.HF_HUB_ETAG_TIMEOUT
        hub.HfApi().repo_info(name, revision=revision or "main", timeout=seconds)
        options = {"revision": revision, "tqdm_class": download_progress.bar_class(name)}
        return Path(hub.snapshot_download(name, allow_patterns=list(patterns), **options))
    except Exception as error:  # the hub's HTTP library, and so its errors, vary with its version
        reason = shortened(str(error).strip().partition("\n")[0], 160)
        raise NmnError(
            f"the {role} {name} is not a folder, and it cannot be downloaded: {reason}",
            hint="check the name and the network, or give a folder that holds its config.json "
            "and model.safetensors",
        ) from None


def _announce_download(name: str, role: str) -> None:
    hub, size = import_optional("huggingface_hub"), ""
    with suppress(Exception):  # the download itself reports the fault
        size = (
            f" ({hub.get_hf_file_metadata(hub.hf_hub_url(name, _WEIGHTS[0])).size / 1e6:,.0f} MB)"
        )
    print(f"downloading the {role} {name}{size} to {hub.constants.HF_HUB_CACHE}", file=sys.stderr)
