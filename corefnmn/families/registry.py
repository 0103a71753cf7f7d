"""The table of families, and how one is found from a model folder or a data set."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from corefnmn.core.model_folder import ModelFolder, find_folder
from corefnmn.families.hub_models import fetch_folder, is_hub_name
from corefnmn.families.interface import Family

# Folders of this package. The first that owns a thing has it, and the last owns all that is left.
FAMILIES = ("photo", "visdial", "classifier")


def find_model(model: str | Path) -> tuple[Family, ModelFolder]:
    """From a built-in name, a folder or a name on the hub. Nothing is loaded."""
    folder = fetch_folder(str(model)) if is_hub_name(model) else find_folder(model)
    return next(family for family in _families() if family.owns_folder(folder)), folder


def find_data(data: str | Path) -> Family:
    return next(family for family in _families() if family.owns_data(data))


def _families() -> Iterator[Family]:
    return (import_module(f"{__package__}.{name}.family").FAMILY for name in FAMILIES)
