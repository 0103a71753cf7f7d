"""What goes wrong on machines with GPUs, brought about on one without."""

import json
import multiprocessing
import os
import signal
import time
from dataclasses import replace
from unittest.mock import MagicMock, Mock

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import corefnmn
from corefnmn import NmnError
from corefnmn.core import devices
from corefnmn.families.classifier import evaluation
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.families.classifier.objective import ClassifierObjective
from corefnmn.training import loader, world
from nmn_lang.backend.padding import UNPADDED

CUDA = torch.device("cuda")
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
FULL = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 41.00 GiB")


@pytest.fixture
def kernel(monkeypatch):
    """torch lists two GPUs and Apple's. Gives what is called in the place of a kernel on them."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones := Mock())
    return ones


def test_auto_takes_a_gpu_only_if_a_kernel_runs(kernel, auto_is_the_cpu, caplog):
    assert (auto_is_the_cpu(None), caplog.text) == (CUDA, "")
    kernel.side_effect = RuntimeError(f"{NO_KERNEL}\nCUDA kernel errors might be reported later")
    assert auto_is_the_cpu(None) == devices.CPU
    assert caplog.messages == [f"the GPU cannot be used, so the CPU is: {NO_KERNEL}"]
    with pytest.raises(NmnError, match=f"cuda:1 cannot run .*{NO_KERNEL}"):
        corefnmn.load("digits", "cuda:1")


def test_a_test_gets_a_gpu_only_by_name(kernel):
    assert [*map(devices.choose_device, ["auto", "cuda"])] == [devices.CPU, CUDA]


def test_mps_runs_models_with_a_warning_and_trains_none(kernel, data, tmp_path, caplog):
    assert devices.choose_device("mps").type == "mps"
    assert "mps is untested" in caplog.text
    with pytest.raises(NmnError, match="mps can run a model, but not train one"):
        corefnmn.train(data, tmp_path, device="mps")


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "nccl"), (False, "gloo")])
def test_gpus_meet_by_gloo_where_there_is_no_nccl(kernel, monkeypatch, has_nccl, backend):
    launched = {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "unused"}
    monkeypatch.setattr(os, "environ", launched)
    group = Mock(is_initialized=lambda: False, is_nccl_available=lambda: has_nccl)
    monkeypatch.setattr(world, "distributed", group)
    monkeypatch.setattr(world, "atexit", Mock())
    monkeypatch.setattr(torch.cuda, "device", MagicMock())
    with world.process_group("cuda") as (_, device):
        assert device == kernel.call_args.kwargs["device"] == torch.device("cuda:1")
    group.init_process_group.assert_called_once_with(backend)


def fed(make, steps=7):
    batches = loader.feed(make, range(steps), UNPADDED, workers=2)
    return [batch.unpacked()[0][-1].item() for batch in batches]


def test_batches_need_no_shared_memory(disk, caplog):
    with disk.fill(1000):  # shared memory is in files
        senders = fed(lambda *_: (torch.full((500_000,), os.getpid()),))
    assert (len({*senders} - {os.getpid()}), caplog.text) == (2, "")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "one has died"),
        (lambda: time.sleep(60), "one sent nothing"),
    ],
)
def test_no_batch_is_lost_with_a_worker(monkeypatch, caplog, fault, message):
    def make(step, padding):
        if step == 3 and multiprocessing.parent_process() is not parent:
            fault()
        return (torch.tensor([step]),)

    parent = multiprocessing.parent_process()
    monkeypatch.setattr(loader, "_PATIENCE", 60 if "died" in message else 0.5)
    assert fed(make) == [*range(7)]
    assert (caplog.text.count(message), multiprocessing.active_children()) == (1, [])


def test_batches_are_made_here_if_no_process_can_start(monkeypatch, caplog):
    monkeypatch.setattr(os, "fork", Mock(side_effect=OSError("Cannot allocate memory")))
    assert fed(lambda step, _: (torch.tensor([step]),)) == [*range(7)]
    assert "Cannot allocate memory" in caplog.text


@pytest.mark.parametrize("device", [devices.CPU, CUDA])
def test_evaluation_takes_as_many_pixels_at_once_on_any_grid(model, device):
    usual = evaluation.batch_sizes(device, 112 * 112)
    height, width = replace(model.config, grid=(16, 16)).image_size
    assert evaluation.batch_sizes(device, height * width) == tuple(n // 16 for n in usual)
    assert evaluation.batch_sizes(device, 10**9) == (1, 1)
    assert evaluation.batch_sizes(device, 30 * 30) == usual


def test_running_out_of_memory_is_a_message(nmn, grid1, data, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(ClassifierNetwork, "encode_pixels", Mock(side_effect=FULL))
    for command in (["eval", data], ["run", "-e", "Find[4]", "--image", grid1]):
        ran = nmn(*command)
        assert (ran.status, "error: the GPU ran out of memory" in ran.err) == (1, True)
    monkeypatch.setattr(ClassifierObjective, "forward", Mock(side_effect=FULL))
    with pytest.raises(torch.OutOfMemoryError, match=r"lower training\.batch_size"):
        corefnmn.train(data, tmp_path, config=tiny)


@pytest.mark.slow
def test_a_validation_without_memory_loses_no_step(data, tiny, tmp_path, monkeypatch):
    whole, broken, options = (
        tmp_path / "whole",
        tmp_path / "broken",
        {"config": tiny, "max_steps": 2},
    )
    corefnmn.train(data, whole, **options)
    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "Images", Mock(side_effect=FULL))
        with pytest.raises(torch.OutOfMemoryError):
            corefnmn.train(data, broken, **options)
    assert json.loads((broken / "training.json").read_text())["step"] == 2
    corefnmn.train(data, broken, resume=True, **options)
    records = [json.loads((run / "training.json").read_text()) for run in (whole, broken)]
    assert records[0] | {"seconds": 0} == records[1] | {"seconds": 0}
    assert_close(*(load_file(run / "checkpoint.safetensors") for run in (whole, broken)))
