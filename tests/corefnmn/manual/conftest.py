"""A checkout in which the manual's commands find tiny stand-ins for all data and networks."""

import shutil
import subprocess
import sys
from functools import partial

import pytest

from corefnmn.backbones import hub
from corefnmn.core import model_folder
from corefnmn.datasets import mnist
from corefnmn.datasets.mnist_dialog.generate import generate
from tests.corefnmn.manual import shell, stand_ins
from tests.manual import ROOT


@pytest.fixture(scope="session")
def checkout(tmp_path_factory, mnist_files):
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("examples", "benchmarks"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "mnist").symlink_to(mnist_files[0])
    stand_ins.write_all(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mnist, "CHECKSUMS", mnist_files[1])
        generate(folder / "data" / "mnist", mnist_files[0], sizes=(9, 2, 2))
    return folder


@pytest.fixture
def sh(checkout, mnist_folder, tmp_path, monkeypatch, capfd):
    """`sh(words, options)` runs a command in a copy of that checkout. It must succeed."""
    monkeypatch.chdir(shutil.copytree(checkout, tmp_path / "checkout", symlinks=True))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(hub, "_download", lambda name, *_: pytest.fail(f"{name} has no stand-in"))
    monkeypatch.setattr(subprocess, "Popen", shell.ForkedPython)
    for name in ("argv", "path"):  # scripts change them
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    return partial(shell.succeed, capfd)


@pytest.fixture
def tiny_networks(tiny_photo, vgg, tmp_path, monkeypatch):
    """The names of the photo model, the backbones and the text encoder lead to tiny ones."""
    built_in = tmp_path / "models"
    shutil.copytree(tiny_photo, built_in / "photo")
    (built_in / "digits").symlink_to(model_folder.BUILT_IN / "digits")
    monkeypatch.setattr(model_folder, "BUILT_IN", built_in)
    cache = dict.fromkeys(hub.ALIASES.values(), vgg)
    cache["sentence-transformers/all-MiniLM-L6-v2"] = tiny_photo / "bert"
    monkeypatch.setattr(hub, "cached", lambda name, *_: cache.get(name))
    return built_in / "photo"
