"""The checks of benchmarks/gpu.py, on a simulated device that refuses mixed tensors."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from benchmarks import gpu, gpu_checks
from corefnmn.core import devices
from corefnmn.families import registry
from corefnmn.training import loader
from tests import second_device

child = SimpleNamespace()  # what only the forked process sets


def prepare_child(cache):
    os.environ["XDG_CACHE_HOME"] = str(cache)
    torch.set_num_threads(1)
    child.device, child.context = second_device.install()
    devices._COUNTS[second_device.NAME] = lambda: 1
    loader.workers_for = lambda device: 0


@pytest.fixture(scope="module")
def in_child(tmp_path_factory, tiny_photo):  # whose imports the child then has
    fork, cache = multiprocessing.get_context("fork"), tmp_path_factory.mktemp("cache")
    with ProcessPoolExecutor(1, fork, prepare_child, (cache,)) as process:
        yield lambda *call: process.submit(*call).result()


def differences(check, setup):
    expected = gpu_checks.found_on(check, setup)
    with child.context:
        found = gpu_checks.found_on(check, setup, child.device)
    return list(gpu_checks.differences(found, expected, 1e-3))


@pytest.mark.slow
@pytest.mark.parametrize("check", gpu_checks.CHECKS)
def test_it_gives_what_the_cpu_does(in_child, check, tmp_path, data, tiny_photo, vgg):
    networks = {"photo": tiny_photo, "backbone": vgg, "text_encoder": str(tiny_photo / "bert")}
    setup = gpu_checks.Setup(tmp_path, data, steps=1, **networks)
    assert in_child(differences, check, setup) == []


def run_line(line):
    with child.context:
        here, there = torch.ones(2), torch.ones(2, device=child.device)
        exec(line, {"here": here, "there": there, "torch": torch})


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["here + there", "torch.cat([there, here])", "here[there > 0]", "there.numpy()"]
)
def test_the_device_refuses_what_a_gpu_does(in_child, line):
    in_child(run_line, "(there[here > 0] + here[0]).cpu() + here")
    with pytest.raises((RuntimeError, TypeError), match=r"both second and the CPU|numpy"):
        in_child(run_line, line)


def test_every_family_has_a_check():
    names = {check.__name__ for check in gpu_checks.CHECKS}
    assert {"digits" if name == "classifier" else name for name in registry.FAMILIES} <= names


def falls_back(run):
    loader._log.warning("the workers failed")


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        (
            lambda run: [{"loss": 1.0 + (run.out != run.reference)}],
            "/0/loss is 2.0, and on the CPU",
        ),
        (lambda run: [float("nan")], "/0 is nan"),
        (lambda run: ["no"] * (run.out != run.reference), "and on the CPU"),
        (lambda run: 1 / 0, "ZeroDivisionError"),
        (falls_back, "the workers failed"),
    ],
)
def test_the_gpu_benchmark_fails_on_any_fault(data, monkeypatch, capsys, check, fault):
    monkeypatch.setattr(gpu, "CHECKS", {check: 0.01})
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    with pytest.raises(SystemExit, match="not all passed"):
        gpu.main([str(data), "--device", "cpu", "--only", check.__name__])
    assert fault in capsys.readouterr().out
