"""Whatever stops a run, it goes on to the weights of an unbroken one."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

import corefnmn
from corefnmn import NmnError
from corefnmn.datasets.mnist_dialog.generate import generate
from corefnmn.training import loader, lock, updates
from corefnmn.training.checkpoints import TrainingFolder
from corefnmn.training.updates import Updates
from nmn_lang.backend.padding import UNPADDED

# An attempt is killed at its n-th rename, with the file that was to be renamed cut short. Each goes
# on from what the last one left. n starts again once there is a checkpoint to replace.
KILLED = """
import itertools, json, os, signal, sys
import torch, torch._dynamo, tensorboard.summary.writer.record_writer
from corefnmn import load, train
from corefnmn.training.loop import Trainer

torch.set_num_threads(1)
options, rename = json.loads(sys.argv[1]), os.replace
Trainer._validate = lambda self: self._state.step / 10  # so that each save has a new best
train(out="whole", **options)
attempt, had_checkpoint = 0, False
while True:
    has_checkpoint = os.path.exists("broken/checkpoint.safetensors")
    attempt, had_checkpoint = 1 + attempt * (has_checkpoint == had_checkpoint), has_checkpoint
    if not os.fork():
        renames = itertools.count(1)
        def replace(partial, target):
            if next(renames) == attempt:
                os.truncate(partial, os.path.getsize(partial) // 2)
                print(has_checkpoint, target, flush=True)
                os.kill(os.getpid(), signal.SIGKILL)
            rename(partial, target)
        os.replace = replace
        train(out="broken", resume=True, **options)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(status)
    for folder in ("broken", "broken/last"):
        if os.path.exists(f"{folder}/config.json"):
            load(folder, "cpu")
"""


class Forgetful(torch.nn.Module):
    def forward(self, calls, a, b):
        return torch.nn.functional.dropout(a * b, 0.5, self.training) / 2


def changed(tiny, **training):
    return tiny | {"training": tiny["training"] | training}


def saved_step(folder):
    return json.loads((folder / "training.json").read_text())["step"]


def assert_same_run(one, other):
    for name in ("checkpoint.safetensors", "weights.safetensors", "last/weights.safetensors"):
        assert_close(load_file(one / name), load_file(other / name), rtol=0, atol=0)


@pytest.fixture
def in_step(monkeypatch):
    """Does something in the middle of the n-th update from now."""
    backward = Updates._backward

    def arrange(number, action):
        steps = iter(range(1, 10**6))

        def hooked(self, loss):
            if next(steps) == number:
                action()
            backward(self, loss)

        monkeypatch.setattr(Updates, "_backward", hooked)

    return arrange


@pytest.fixture(autouse=True)
def ctrl_c_works():
    """A shell's background jobs start with it ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.slow
def test_a_kill_at_any_point_of_a_save_loses_nothing(tiny, data, tmp_path):
    options = {"data": str(data), "config": changed(tiny, steps=4), "device": "cpu"}
    command = [sys.executable, "-c", KILLED, json.dumps(options)]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert ran.returncode == 0, ran.stderr
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    names = {str(p.relative_to(broken)) for p in broken.rglob("*") if p.is_file()} - {lock.LOCK}
    undated = partial(re.sub, r"tfevents\.[\d.]+", "tfevents.")  # each attempt writes its own
    for later in ("False", "True"):
        lines = (line for line in ran.stdout.splitlines() if line.startswith(later))
        assert {undated(line.partition("/broken/")[2]) for line in lines} == set(
            map(undated, names)
        )
    assert_same_run(whole, broken)
    logs = [(f / "metrics.jsonl").read_text().splitlines() for f in (whole, broken)]
    first, second = ([json.loads(line)["loss"] for line in log] for log in logs)
    assert first == second


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sets", "paper", "fixed encoder", "dropout", "muon"])
def test_ctrl_c_saves_the_step_under_way(tiny, data, tmp_path, in_step, request, kind):
    config, options = changed(tiny, steps=5, validate_every=4), {"device": "cpu"}
    if kind == "paper":
        config["model"] = tiny["model"] | {"library": "paper", "memory": True}
    elif kind == "fixed encoder":  # few images, so that their kept features are used again
        data = generate(tmp_path, request.getfixturevalue("mnist_folder"), sizes=(5, 2, 1))
        config = {"training": config["training"] | {"warp": 0, "degrade": 0, "batch_size": 3}}
        options |= {"init": "digits", "train_only": "Find"}
    elif kind == "muon":
        config["training"] |= {"optimizer": "muon", "dialogs_every": 2}
    elif kind == "dropout":
        corefnmn.register("And")(Forgetful)
        options["modules"] = {"And": "Forgetful"}
    corefnmn.train(data, tmp_path / "whole", config=config, **options)
    in_step(2, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        corefnmn.train(data, tmp_path / "broken", config=config, **options)
    assert saved_step(tmp_path / "broken") == 2
    corefnmn.load(tmp_path / "broken")
    corefnmn.train(data, tmp_path / "broken", config=config, resume=True, **options)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.slow
def test_a_finished_run_is_extended_alike_however_it_is_stopped(tiny, data, tmp_path, in_step):
    def train(name, steps):
        config = changed(tiny, steps=2, warmup=0.5)
        corefnmn.train(data, tmp_path / name, config=config, steps=steps, resume=True, device="cpu")

    train("whole", 2)
    shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    train("whole", 6)
    in_step(1, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        train("broken", 6)
    for steps in (2, 7):
        with pytest.raises(NmnError, match=rf"(?s)steps was 6 and is now {steps}.*has finished"):
            train("broken", steps)
    train("broken", 6)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    log = map(json.loads, (tmp_path / "broken" / "metrics.jsonl").read_text().splitlines())
    shares = [line["learning_rate"] / 0.004 for line in log]
    assert shares == pytest.approx([1, 0.5, 0.75 / 2, 0.5, 0.25, 0.067], abs=1e-3)


def test_a_run_that_ended_at_stop_at_has_finished(tiny, data, tmp_path):
    corefnmn.train(data, tmp_path, config=changed(tiny, steps=3, stop_at=0), device="cpu")
    assert saved_step(tmp_path) == 2
    corefnmn.train(data, tmp_path, config=tiny, steps=4, resume=True, device="cpu")
    assert saved_step(tmp_path) == 4


@pytest.mark.slow
def test_tensorboard_forgets_the_steps_that_a_crash_lost(tiny, data, tmp_path, in_step):
    in_step(4, lambda: 1 / 0)  # step 3 is logged, and then lost
    with pytest.raises(ZeroDivisionError):
        corefnmn.train(data, tmp_path, config=tiny, device="cpu")
    watching = EventAccumulator(str(tmp_path)).Reload()
    assert [event.step for event in watching.Scalars("loss")] == [1, 2, 3]
    corefnmn.train(data, tmp_path, config=changed(tiny, log_every=2), device="cpu", resume=True)
    log = list(map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines()))
    for reader in (watching, EventAccumulator(str(tmp_path))):
        for tag in ("loss", "valid_accuracy"):
            shown = [(event.step, event.value) for event in reader.Reload().Scalars(tag)]
            assert shown == [(x["step"], pytest.approx(x[tag])) for x in log if tag in x]


def test_a_second_ctrl_c_does_not_wait(tiny, data, tmp_path, in_step):
    in_step(3, lambda: (press_ctrl_c(), press_ctrl_c()))
    with pytest.raises(KeyboardInterrupt):
        corefnmn.train(data, tmp_path, config=tiny, device="cpu")
    assert saved_step(tmp_path) == 2


def test_a_sigterm_to_the_batch_makers_too_still_saves(tiny, data, tmp_path, in_step, monkeypatch):
    def terminate_all():
        for process in torch.multiprocessing.active_children():
            process.terminate()
        time.sleep(0.3)
        signal.raise_signal(signal.SIGTERM)

    heard, earlier = [], signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(loader, "workers_for", lambda device: 2)
    in_step(3, terminate_all)
    signal.signal(signal.SIGTERM, lambda number, _: heard.append(saved_step(tmp_path)))
    try:
        with pytest.raises(SystemExit, match="143"):
            corefnmn.train(data, tmp_path, config=tiny, device="cpu")
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert (heard, torch.multiprocessing.active_children()) == ([3], [])


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_the_command_holds_its_folder_and_saves_on_sigterm(tiny, data, tmp_path, nmn, processes):
    endless = changed(tiny, steps=10**6, validate_every=10**6)
    (tmp_path / "config.json").write_text(json.dumps(endless))
    out = tmp_path / "run"
    arguments = ["train", data, "--out", out, "--config", tmp_path / "config.json", "--resume"]
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launcher = [*torchrun, "--nproc-per-node=2"] * (processes > 1)
    command = [sys.executable, *launcher, "-m", "corefnmn", *arguments, "--device", "cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        try:
            log = out / "metrics.jsonl"
            while running.poll() is None and not (log.exists() and log.stat().st_size):
                time.sleep(0.1)
            second = nmn(*arguments)
        finally:
            running.terminate()
        said = running.communicate(timeout=120)[1]
    assert (second.status, "another run is training" in second.err) == (1, True)
    assert saved_step(out) == len(log.read_text().splitlines())
    assert said.count(f"stopped and saved at step {saved_step(out)};") == 1
    assert processes > 1 or (running.returncode, "Traceback" in said) == (143, False)


@pytest.mark.slow
@pytest.mark.parametrize(("minutes", "step"), [(0, 3), (10, 2)])
def test_a_timer_saves_between_validations(tiny, data, tmp_path, in_step, minutes, step):
    in_step(4, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        corefnmn.train(data, tmp_path, config=changed(tiny, save_minutes=minutes), device="cpu")
    assert saved_step(tmp_path) == step


def test_the_best_and_the_last_are_both_models(tiny, data, tmp_path, monkeypatch):
    scores = iter([0.2, 0.5, 0.3])
    monkeypatch.setattr("corefnmn.training.loop.Trainer._validate", lambda _: next(scores))
    save, seen = TrainingFolder.save, {}

    def remember(self, model, optimizer, state):
        seen[state.step] = {name: t.clone() for name, t in model.state_dict().items()}
        save(self, model, optimizer, state)

    monkeypatch.setattr(TrainingFolder, "save", remember)
    best = corefnmn.train(data, tmp_path, config=tiny, device="cpu")
    last = corefnmn.load(tmp_path / "last", "cpu")
    assert_close([best.state_dict(), last.state_dict()], [seen[4], seen[6]], rtol=0, atol=0)


def test_validation_leaves_each_layer_in_its_mode(tiny, data, tmp_path, monkeypatch):
    modes, update = [], Updates._update

    def noting(self, batch):
        modes.append([layer.training for layer in self._objective.network.modules()])
        return update(self, batch)

    monkeypatch.setattr(Updates, "_update", noting)
    corefnmn.train(data, tmp_path, config=tiny, device="cpu")
    assert (len(modes), all(map(all, modes))) == (6, True)


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_checkpoint(tiny, data, tmp_path, in_step, disk):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    corefnmn.train(data, whole, config=tiny, device="cpu")
    room, before = (whole / "checkpoint.safetensors").stat().st_size - 1000, {}

    def fill_the_disk():
        before.update({path: path.read_bytes() for path in broken.rglob("*.safetensors")})
        disk.fill(room)

    in_step(3, fill_the_disk)
    with disk, pytest.raises(NmnError, match=r"cannot write .*checkpoint.*\n.*checkpoint is kept"):
        corefnmn.train(data, broken, config=tiny, device="cpu")
    assert before == {path: path.read_bytes() for path in broken.rglob("*.safetensors*")}
    with (broken / "metrics.jsonl").open("a") as file:
        file.write('\0\0\0\n{"step": 5, "lo')
    corefnmn.train(data, broken, config=tiny, device="cpu", resume=True)
    assert_same_run(whole, broken)


@pytest.mark.parametrize("settings", [{}, {"log_every": 100, "save_minutes": 0}], ids=str)
def test_a_nan_keeps_the_last_checkpoint(tiny, data, tmp_path, monkeypatch, settings):
    monkeypatch.setattr(updates, "learning_rate", lambda _, step: 1e-3 if step < 2 else torch.nan)
    with pytest.raises(NmnError, match="not finite at step 3"):
        corefnmn.train(data, tmp_path, config=changed(tiny, **settings))
    assert saved_step(tmp_path) == 2
    assert all(t.isfinite().all() for t in load_file(tmp_path / "checkpoint.safetensors").values())


def test_resume_refuses_other_settings_lines_and_images(tiny, write_lines, tmp_path):
    def write(word):
        rounds = [{"program": f"Exist(Find[{word}])", "answer": "yes"}]
        return write_lines(rounds, {"split": "valid", "rounds": rounds})

    def resume(path, config=tiny, **options):
        return corefnmn.train(path, tmp_path / "run", config=config, resume=True, **options)

    resume(path := write("cat"))
    resume(path, changed(tiny, log_every=3, save_minutes=1))
    with pytest.raises(NmnError, match="seed was 0 and is now 1"):
        resume(path, seed=1)
    corefnmn.register("And")(Forgetful)
    with pytest.raises(NmnError, match=r"modules was \{\} and is now .*Forgetful"):
        resume(path, modules={"And": "Forgetful"})
    Image.new("RGB", (9, 9)).save(tmp_path / "1.png")
    with pytest.raises(NmnError, match="the data has changed"):
        resume(path)
    with pytest.raises(NmnError, match="the data has changed"):
        resume(write("dog"))


def test_a_broken_image_is_named_before_training_starts(tiny, write_lines, tmp_path):
    path = write_lines(*[[{"program": "Exist(Find[cat])", "answer": "yes"}]] * 40)
    image = tmp_path / "38.png"
    image.write_bytes(image.read_bytes()[:200])
    with pytest.raises(NmnError, match=r"data.jsonl:39: cannot read the image .*38.png"):
        corefnmn.train(path, tmp_path / "run", config=tiny)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["notes.txt", "training.json"])
def test_a_folder_of_other_files_is_left_alone(tiny, data, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for resume in (False, True):
        with pytest.raises(NmnError, match="not empty"):
            corefnmn.train(data, tmp_path, config=tiny, resume=resume)
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_gets_a_warning(tmp_path, monkeypatch, caplog, number):
    def refuse(*_):
        raise OSError(number, "no locks")

    monkeypatch.setattr("fcntl.flock", refuse)
    with lock.locked(tmp_path), lock.locked(tmp_path):
        assert caplog.text.count("cannot be locked") == 2


def test_batch_makers_end_with_a_failure_of_theirs():
    with pytest.raises(ZeroDivisionError) as kept:
        list(loader.feed(lambda *_: 1 / 0, range(9), UNPADDED, workers=1))
    assert (bool(kept.traceback), torch.multiprocessing.active_children()) == (True, [])


def test_finite_weights_whose_output_is_not_are_never_saved_or_shown(tiny, data, tmp_path, grid1):
    with pytest.raises(NmnError, match="output is not finite"):
        corefnmn.train(data, tmp_path, config=changed(tiny, learning_rate=1e30, validate_every=1))
    assert list(tmp_path.rglob("*.safetensors")) == []
    model = corefnmn.load("digits", "cpu")
    for weight in model.encoder.parameters():
        weight.data *= 1e30
    with pytest.raises(NmnError, match="output is not finite"):
        model.run("Count(Find[red])", grid1)
