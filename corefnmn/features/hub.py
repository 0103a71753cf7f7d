"""From a backbone's name to a folder that holds its configuration and its safetensors."""

import importlib
import os
import re
from pathlib import Path
from types import ModuleType

from nmn_lang.errors import NmnError, shortened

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


def optional(package: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError:
        hint = "install it with: pip install 'corefnmn[features]'"
        raise NmnError(f"this backbone needs the package {package}", hint=hint) from None


def full_name(name: str | Path) -> str:
    """A hub name, or a folder's absolute path. An alias goes before a folder of its name."""
    if isinstance(name, str) and (alias := name.lower().replace("-", "")) in ALIASES:
        return ALIASES[alias]
    if os.path.isdir(name):
        return os.path.abspath(name)
    if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        return name
    raise NmnError(
        f"the backbone '{shortened(str(name), 200)}' is neither a folder nor a hub name",
        hint=f"give a folder, owner/name on the Hugging Face hub, or one of {', '.join(ALIASES)}",
    )


def fetch(name: str, patterns: tuple[str, ...]) -> Path:
    """The folder of a `full_name`, with the files that match downloaded once and cached."""
    if os.path.isabs(name):
        return Path(name)
    hub = optional("huggingface_hub")
    if isinstance(cached := hub.try_to_load_from_cache(name, "model.safetensors"), str):
        folder = Path(cached).parent  # so that it works offline, and the weights stay the same
        if all((folder / settings).exists() for settings in SETTINGS):
            return folder
    try:
        return Path(hub.snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # the hub's HTTP library, and so its errors, vary with its version
        reason = shortened(str(error).strip().partition("\n")[0], 160)
        raise NmnError(
            f"the backbone {name} is not a folder, and it cannot be downloaded: {reason}",
            hint="check the name and the network, or give a folder that holds its config.json "
            "and model.safetensors",
        ) from None
