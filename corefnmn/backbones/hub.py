"""From a network's name to a folder that holds its configuration and its safetensors."""

import hashlib
import importlib
import os
import re
import sys
from pathlib import Path
from types import ModuleType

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
SETTINGS = ("config.json", "preprocessor_config.json")
WEIGHTS = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
_TRIES = 2


def optional(package: str, extra: str = "features") -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError:
        hint = f"run: pip install 'corefnmn[{extra}]'"
        raise NmnError(f"pretrained networks need the package {package}", hint=hint) from None


def full_name(name: str | Path, role: str = "backbone") -> str:
    """A hub name, or a folder's absolute path. An alias goes before a folder of its name."""
    if isinstance(name, str) and (alias := name.lower().replace("-", "")) in ALIASES:
        return ALIASES[alias]
    if os.path.isdir(name):
        return os.path.abspath(name)
    if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        return name
    aliases = f", or one of {', '.join(ALIASES)}" * (role == "backbone")
    raise NmnError(
        f"the {role} '{shortened(str(name), 200)}' is neither a folder nor a hub name",
        hint=f"give a folder, or owner/name on the Hugging Face hub{aliases}",
    )


def fetch(
    name: str, patterns: tuple[str, ...], needed: tuple[str, ...] = (), role: str = "backbone"
) -> Path:
    """The folder of a `full_name`, with the files that match downloaded once and cached.

    A cached folder that has the weights, the settings and the `needed` files is used as it is.
    """
    if os.path.isabs(name):
        return Path(name)
    hub = optional("huggingface_hub")
    if isinstance(cached := hub.try_to_load_from_cache(name, WEIGHTS[0]), str):
        folder = Path(cached).parent  # so that it works offline, and the weights stay the same
        if all((folder / file).exists() for file in SETTINGS + needed):
            return folder
    elif WEIGHTS[0] in patterns:
        place = hub.constants.HF_HUB_CACHE
        print(f"downloading the {role} {name}{_size(hub, name)} to {place}", file=sys.stderr)
    for _ in range(_TRIES):
        folder = _downloaded(hub, name, patterns, role)
        if not (damaged := _removed_if_damaged(folder) if WEIGHTS[0] in patterns else []):
            return folder
    raise NmnError(
        f"the {role} {name} came damaged {_TRIES} times: the checksum of {damaged[0]} is wrong",
        hint="try again later, or give a folder that holds its config.json and model.safetensors",
    )


def _removed_if_damaged(folder: Path) -> list[str]:
    """The hub's cache names weights by their SHA-256, but checks only their length."""
    damaged = []
    for path in filter(Path.is_symlink, folder.glob("model*.safetensors")):
        blob = folder / path.readlink()  # which may link on, to a file named by another hash
        if re.fullmatch("[0-9a-f]{64}", blob.name):
            with path.open("rb") as file:
                is_whole = hashlib.file_digest(file, "sha256").hexdigest() == blob.name
            if not is_whole:
                damaged.append(path.name)
                for part in (path.resolve(), blob, path):
                    part.unlink(missing_ok=True)
    return damaged


def _downloaded(hub: ModuleType, name: str, patterns: tuple[str, ...], role: str) -> Path:
    try:
        return Path(hub.snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # the hub's HTTP library, and so its errors, vary with its version
        reason = shortened(str(error).strip().partition("\n")[0], 160)
        raise NmnError(
            f"the {role} {name} is not a folder, and it cannot be downloaded: {reason}",
            hint="check the name and the network, or give a folder that holds its config.json "
            "and model.safetensors",
        ) from None


def _size(hub: ModuleType, name: str) -> str:
    try:
        size = hub.get_hf_file_metadata(hub.hf_hub_url(name, WEIGHTS[0])).size
        return f" ({size / 1e6:,.0f} MB)"
    except Exception:  # the download itself reports the fault
        return ""
