"""The GPU path, as far as a CPU can check it.

torch's `meta` device has shapes and no values, so nothing can be read back from it. And a tape of
operations is replayed as blindly as a CUDA graph is.
"""

import json
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import corefnmn
from benchmarks import executor
from corefnmn.core.config import TrainingConfig
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from corefnmn.families.classifier import objective
from corefnmn.families.classifier.batches import Batches
from corefnmn.families.classifier.compiled_batch import compile_batch
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.families.classifier.objective import ClassifierObjective
from corefnmn.training import loader, updates
from corefnmn.training.checked_replay import CheckedReplay
from corefnmn.training.world import SINGLE_PROCESS
from nmn_lang import NmnError
from nmn_lang.backend import replay
from nmn_lang.backend.packing import moved, pack
from nmn_lang.backend.padding import Padding

META = torch.device("meta")
MODELS = [
    {},
    {"library": "paper", "memory": True},
    {"library": "paper", "equations": "table"},
    {"baseline": "question"},
]


class OnDeviceOnly(TorchDispatchMode):
    """Refuses any tensor of the host, and any that is made from Python's data."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if torch.is_tensor(t)]
        assert all(t.is_meta for t in tensors), operation
        assert not any(word in str(operation) for word in ("lift_fresh", "eigh")), operation
        return operation(*args, **kwargs or {})


@pytest.mark.slow
@pytest.mark.parametrize("changes", MODELS, ids=str)
def test_a_step_copies_nothing_to_its_device_and_reads_nothing_back(data, model, changes):
    network = ClassifierNetwork(replace(model.config, **changes), model.vocabulary).to(META)
    recipe, split = TrainingConfig(batch_size=2, wordings=8), MnistDialog(data, "train")
    batches, step = Batches(network, split, recipe, 0), ClassifierObjective(network, split, recipe)
    batch = moved(batches(0, Padding.covering(batches)), META)
    # Fused AdamW has no kernel for this device.
    update = updates.Updates(step, Mock(param_groups=[]), recipe, SINGLE_PROCESS, 0)._update
    with torch.no_grad():
        step(batch)  # the digits and the constants go over once
    with OnDeviceOnly():
        update(batch)
    assert all(parameter.grad.is_meta for parameter in network.parameters())


def test_dialogs_on_their_own_history_stay_on_the_device(data, model):
    network = ClassifierNetwork(model.config, model.vocabulary).to(META)
    split = MnistDialog(data, "valid")
    images = network.encode_pixels(split.pixels([0, 1]))
    batch = moved(compile_batch(split.dialogs([0, 1]), network.vocabulary, own_history=True), META)
    with OnDeviceOnly():
        assert network(images, batch).shape == (60, len(model.vocabulary.answers))


class Tape(TorchDispatchMode):
    """Stands in for `CudaGraph`: it repeats the recorded operations on the recorded tensors."""

    def __init__(self, device):
        super().__init__()
        self.operations, self.replays = [], 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        returns = operation._schema.returns
        is_view = returns and returns[0].alias_info and not returns[0].alias_info.is_write
        if not (is_view or operation.namespace == "profiler" or "empty" in str(operation)):
            # Aliases, which keep their shapes if a tensor's own is changed later.
            self.operations.append(
                (operation, *tree_map_only(torch.Tensor, alias, (args, kwargs or {}, result)))
            )
        return result

    def warm_up(self, run):
        return run()

    def record(self, run):
        with self, torch.backends.mkldnn.flags(False, allow_tf32=None):  # its LSTM has hidden state
            return run()

    def replay(self):
        self.replays += 1
        if self.replays == 1:  # unlike a graph's, this recording did the work
            return
        with torch.no_grad():
            for operation, args, kwargs, result in self.operations:
                again = operation(*args, **kwargs)
                for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                    if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)


def alias(tensor):
    return tensor.detach()


@pytest.fixture
def graphs(monkeypatch, in_float64):
    """Turns the graph path on, and lists the tapes."""
    tapes = []
    in_float64(monkeypatch)
    monkeypatch.setattr(replay, "CudaGraph", lambda device: tapes.append(Tape(device)) or tapes[-1])
    for module in (updates, executor):
        monkeypatch.setattr(module, "has_graphs", lambda device: True)
    return tapes


def losses(data, folder, tiny, model=(), device="cpu", **training):
    training = {"steps": 9, "validate_every": 6, "learning_rate": 0.01} | training
    config = {"model": tiny["model"] | dict(model), "training": tiny["training"] | training}
    corefnmn.train(data, folder, config=config, device=device)
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return torch.tensor([[value for key, value in x.items() if "loss" in key] for x in lines])


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_replayed_step_trains_as_the_eager_one_does(data, tmp_path, tiny, graphs, model):
    eager = losses(data, tmp_path / "eager", tiny, model, cuda_graph=False)
    assert not graphs
    assert_close(losses(data, tmp_path / "graph", tiny, model), eager, rtol=1e-5, atol=0)
    assert graphs[0].replays >= 4


@pytest.mark.slow
def test_muon_is_replayed_too(data, tmp_path, tiny, graphs, caplog):
    options = {"optimizer": "muon", "dialogs_every": 2, "wordings": 0, "validate_every": 9}
    eager = losses(data, tmp_path / "eager", tiny, cuda_graph=False, **options)
    assert_close(losses(data, tmp_path / "graph", tiny, **options), eager, rtol=1e-5, atol=0)
    assert graphs[0].replays >= 4
    assert "disagrees" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [3, 8])
def test_most_new_batches_fit_the_padding(data, model, batch_size):
    recipe = TrainingConfig(batch_size=batch_size, wordings=0)
    batches = Batches(model.network, MnistDialog(data, "train"), recipe, 0)
    padding = Padding.covering(batches)
    sample, *new = (pack(batches(step, padding)).layout for step in (0, *range(100, 120)))
    assert new.count(sample) >= 15


def test_what_no_batch_has_gets_no_padding(data, model):
    recipe = TrainingConfig(batch_size=2, wordings=0)
    batches = Batches(model.network, MnistDialog(data, "train"), recipe, 0)
    assert len(batches(0, Padding.covering(batches)).targets) == 1


@pytest.mark.slow
def test_a_batch_that_does_not_fit_runs_eagerly(data, tmp_path, tiny, graphs, monkeypatch, caplog):
    eager, call = losses(data, tmp_path / "eager", tiny, cuda_graph=False), Batches.__call__

    def one_outgrows(self, step, padding):
        if step == 5 and padding.sizes:
            padding = Padding({name: size // 2 for name, size in padding.sizes.items()})
        return call(self, step, padding)

    monkeypatch.setattr(Batches, "__call__", one_outgrows)
    with caplog.at_level("INFO", "corefnmn"):
        assert_close(losses(data, tmp_path / "graph", tiny), eager, rtol=1e-5, atol=0)
    assert graphs[0].replays == 5
    assert "outgrew the padding, and ran eagerly: 1" in caplog.text


@pytest.mark.slow
def test_a_failed_recording_is_announced(data, tmp_path, tiny, graphs, monkeypatch, caplog):
    def refuse(self, run):
        with monkeypatch.context() as patch:  # after the backward pass, and before any change
            error = RuntimeError("operation not permitted when stream is capturing\nmore")
            patch.setattr(updates, "clip_grad_norm_", Mock(side_effect=error))
            return run()

    monkeypatch.setattr(Tape, "record", refuse)
    eager = losses(data, tmp_path / "eager", tiny, cuda_graph=False)
    assert_close(losses(data, tmp_path / "graph", tiny), eager, rtol=1e-5, atol=0)
    assert caplog.text.count("so it runs eagerly: operation not permitted") == 1


@pytest.mark.parametrize("left_out", ["nothing", "adamw", "backward", "aten.tanh."])
def test_a_graph_that_is_silently_wrong_is_given_up(graphs, monkeypatch, caplog, left_out):
    def record(self, run, whole=Tape.record):
        output = whole(self, run)
        self.operations = [step for step in self.operations if left_out not in str(step[0])]
        return output

    def trained(as_graph):
        torch.manual_seed(0)
        layer, batches = torch.nn.Linear(4, 4), [pack((x,)) for x in torch.randn(8, 3, 4)]
        optimizer = torch.optim.AdamW(layer.parameters(), fused=True)

        def step(batch):
            optimizer.zero_grad()
            (loss := layer(batch[0]).tanh().sum()).backward()
            optimizer.step()
            return loss.detach()

        graph = CheckedReplay(step, batches[0], layer, optimizer)
        return [graph(b) if as_graph else step(b.unpacked()) for b in batches], layer.weight

    monkeypatch.setattr(Tape, "record", record)
    assert_close(trained(as_graph=True), trained(as_graph=False))
    warnings = caplog.text.count("disagrees with the eager step")
    assert (warnings, graphs[-2].replays) == ((0, 5) if left_out == "nothing" else (1, 2))


@pytest.mark.slow
def test_the_executor_benchmark_agrees_when_it_is_replayed(graphs, capsys):
    executor.main(["--quick", "--json", "--dialogs", "6", "--device", "cpu"])
    timed = graphs[1]  # of the first workload, after the one that checks its gradients
    assert json.loads(capsys.readouterr().out)["replayed"] == timed.replays > 5


@pytest.mark.slow
def test_batches_from_other_processes_are_the_same(data, tmp_path, tiny, monkeypatch):
    alone = losses(data, tmp_path / "alone", tiny)
    monkeypatch.setattr(loader, "workers_for", lambda device: 2)
    assert torch.equal(losses(data, tmp_path / "fed", tiny), alone)
    with pytest.raises(NmnError, match=r"^error: the generator cannot write .* is 2$"):
        losses(data, tmp_path / "refused", tiny, {"max_modules": 2})


def test_bf16_barely_changes_a_trained_models_loss(data, model, monkeypatch):
    monkeypatch.setattr(objective, "has_bf16", lambda device: True)
    split, recipe = MnistDialog(data, "train"), TrainingConfig(batch_size=2, wordings=0)
    batch = Batches(model.network, split, recipe, 0)(0)
    narrow, wide = (
        ClassifierObjective(model.network, split, replace(recipe, bf16=b))(batch)
        for b in (True, False)
    )
    assert narrow[0] != wide[0]
    assert_close(narrow, wide, rtol=0.05, atol=0.01)


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@needs_gpu
@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_cuda_graph_trains_as_the_cpu_does(data, tmp_path, tiny, monkeypatch, model, bf16):
    replays, real = [], replay.CudaGraph.replay
    monkeypatch.setattr(replay.CudaGraph, "replay", lambda self: replays.append(real(self)))
    on_gpu = losses(data, tmp_path / "gpu", tiny, model, "cuda", bf16=bf16)
    assert_close(on_gpu, losses(data, tmp_path / "cpu", tiny, model), rtol=0.05, atol=0.02)
    assert len(replays) >= 4


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_a_saved_model_names_no_device_and_loads_on_a_cpu(grid1, tmp_path, device):
    corefnmn.load("digits", device).double().save(tmp_path)
    stored = (tmp_path / "weights.safetensors").read_bytes()
    header = json.loads(stored[8 : 8 + int.from_bytes(stored[:8], "little")])
    assert [*header.pop("__metadata__")] == ["crc32"]
    assert {key for entry in header.values() for key in entry} == {"dtype", "shape", "data_offsets"}
    assert corefnmn.load(tmp_path, "cpu").run("Count(Find[red])", grid1).answer == "six"


@needs_gpu
def test_a_gpu_goes_on_after_a_failed_recording(caplog):
    batch = pack((torch.ones(3),))
    step = replay.Replay(lambda b: b[0] * b[0].sum().item(), batch, torch.device("cuda"))
    assert [step(batch).tolist() for _ in range(6)] == [[3, 3, 3]] * 6
    assert "cannot be a CUDA graph" in caplog.text
