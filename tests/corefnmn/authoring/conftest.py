import json
import shutil

import pytest

from corefnmn.core.model_folder import BUILT_IN


@pytest.fixture
def digits_with(tmp_path):
    """Makes a copy of the digits model's folder, with other settings."""

    def make(**settings):
        folder = shutil.copytree(BUILT_IN / "digits", tmp_path / "model")
        config = json.loads((folder / "config.json").read_text())
        config["model"] |= settings
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return make


@pytest.fixture
def stored_models(root):
    """The samples' folders, which have every kind of vocabulary; but none that needs a plug-in."""
    configs = sorted(root.glob("tests/stored/*/*/config.json"))
    return [path.parent for path in configs if "plugins" not in json.loads(path.read_text())]


PLUGINS = """
import torch
from corefnmn import Signature, register

class Even(torch.nn.Module):
    def forward(self, calls, *inputs):
        return torch.zeros(len(calls.strings), 2)

class First(torch.nn.Module):
    def forward(self, calls, a, *more):
        return a

class Weighty(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

register(Signature("Sunny", 0, type="truth"))(Even)
register(Signature("AtLeast", 2, inputs=["number", "attention"], type="truth"))(Even)
register(Signature("Équal", 2, "context"), answers=["yes", "no"])(Even)
register(Signature("Pick", 4, inputs=["attention", "number", "truth", "attribute"]))(First)
register(Signature("Filter", 2, summary="its first input"))(First)
register(Signature("Greater", 1))(First)
register(Signature("Learned", 1))(Weighty)
register(Signature("Side", 1, "context"), answers=["near", "far"])(Even)
"""


@pytest.fixture
def plugin(tmp_path):
    """Modules of every shape. Two hide built-in ones, and digits cannot run the last two."""
    (tmp_path / "plugin.py").write_text(PLUGINS)
    return tmp_path / "plugin.py"
