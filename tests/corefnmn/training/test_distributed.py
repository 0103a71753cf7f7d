"""Two gloo processes under torchrun, against one process on the joined batch."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

import corefnmn
from corefnmn import NmnError
from corefnmn.training.checkpoints import TrainingFolder
from corefnmn.training.errors import ReportedByMainRankError

pytestmark = pytest.mark.slow

# Each process names a folder of its own, as if on a machine of its own.
SCRIPT = """
import json, os, sys
import corefnmn
from corefnmn.training import initialization

rank, build = os.environ["RANK"], initialization.build
initialization.build = lambda *given, **options: build(*given, **options).double()
for name, options in json.loads(sys.argv[1]).items():
    try:
        model = corefnmn.train(out=f"{name}-{rank}", device="cpu", **options)
        model.save(f"{name}-returned-{rank}")
    except corefnmn.NmnError as error:
        open(f"{name}-error-{rank}", "w").write(f"{type(error).__name__} {error}")
"""


def torchrun(folder, *arguments):
    launcher = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    return subprocess.run(
        [sys.executable, *launcher, "--nproc-per-node=2", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        timeout=280,
    )


def lopsided_data(folder, root):
    """Two images, and a Relocate in the dialog about just one."""
    count = {"question": "how many 4's are there?", "answer": "one", "metaInfo": ["Qb"]}
    question = "what is the color of the digit above it?"
    above = {"question": question, "answer": "red", "metaInfo": ["Qd"]}
    dialogs = [{"img": 0, "qa": [count]}, {"img": 1, "qa": [count, above, count]}]
    for split in ("train", "valid"):
        (folder / "imgs" / split).mkdir(parents=True)
        for n in range(2):
            image = root / "examples" / "images" / f"grid{n + 1}.png"
            shutil.copy(image, folder / "imgs" / split / f"{n:05d}.jpg")
    contents = {"trainExamples": dialogs, "validExamples": dialogs}
    (folder / "dataset.json").write_text(json.dumps(contents))
    return str(folder)


@pytest.fixture(scope="module")
def runs(in_float64, data, root, tiny, tmp_path_factory):
    """The folder of the two processes' runs, and each run's options."""
    folder = tmp_path_factory.mktemp("distributed")
    lopsided = lopsided_data(folder / "lopsided", root)

    def options(data, model=(), **training):
        # Unclipped, so that a gradient of the wrong scale shows.
        training = {"steps": 2, "validate_every": 1, "max_gradient_norm": 1e9} | training
        config = {"model": tiny["model"] | dict(model), "training": tiny["training"] | training}
        return {"data": str(data), "config": config}

    cases = {
        "uneven": options(data, batch_size=3, validation_images=1),
        "paper": options(data, {"library": "paper", "memory": True}),
        "unused": options(lopsided),
        "nothing_used": options(lopsided) | {"train_only": "Relocate"},
        "resumed": options(data) | {"resume": True},
        "taken": options(data),
        "unwritable": options(data, {"max_modules": 2}),
        "too_small": options(data, batch_size=1),
    }
    save = TrainingFolder.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:  # one process leaves a checkpoint of step 1
        in_float64(patch)
        patch.setattr(TrainingFolder, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            corefnmn.train(out=folder / "resumed-0", device="cpu", **cases["resumed"])
    (folder / "taken-0").write_text("mine")
    (folder / "script.py").write_text(SCRIPT)
    result = torchrun(folder, "script.py", json.dumps(cases))
    assert result.returncode == 0, result.stderr
    return folder, cases


@pytest.mark.parametrize("name", ["uneven", "paper", "unused", "nothing_used", "resumed"])
def test_two_processes_make_the_update_of_one(runs, tmp_path, in_float64, monkeypatch, name):
    in_float64(monkeypatch)
    folder, cases = runs
    corefnmn.train(out=tmp_path, device="cpu", **cases[name])
    one, two = (load_file(f / "checkpoint.safetensors") for f in (tmp_path, folder / f"{name}-0"))
    assert any(one[key].any() for key in one if key.endswith("exp_avg"))
    assert_close(two, one, rtol=1e-5, atol=1e-7)  # the weights, statistics and gradients' moments

    logs = (
        (f / "metrics.jsonl").read_text().splitlines() for f in (tmp_path, folder / f"{name}-0")
    )
    for alone, shared in zip(*(map(json.loads, log) for log in logs), strict=True):
        for key in ("step", "loss", "accuracy", "valid_accuracy"):
            assert shared[key] == pytest.approx(alone[key], rel=1e-4)


def test_only_the_first_process_saves_and_both_return_its_model(runs):
    folder, cases = runs
    assert [name for name in cases if (folder / f"{name}-1").exists()] == []
    saved, *returned = (
        corefnmn.load(folder / f"uneven-{x}", "cpu").state_dict()
        for x in (0, "returned-0", "returned-1")
    )
    assert_close(returned, [saved, saved], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("taken", "already exists"),
        ("too_small", "cannot share a batch of 1"),
        ("unwritable", "cannot write"),
    ],
)
def test_an_error_stops_every_process(runs, name, message):
    first, second = ((runs[0] / f"{name}-error-{rank}").read_text() for rank in (0, 1))
    assert (first.split()[0], second.split()[0]) == (
        NmnError.__name__,
        ReportedByMainRankError.__name__,
    )
    assert message in first


def test_the_command_prints_plain_lines_once(data, tiny, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(tiny))
    arguments = "train", data, "--out", "run", "--config", "config.json", "--device", "cpu"
    result = torchrun(tmp_path, "-m", "corefnmn", *arguments)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count(b"on the validation images") == 1
    assert result.stderr.count(b"training 6/6") == 1
    assert len(list((tmp_path / "run").glob("events.out.tfevents.*"))) == 1
    assert not set(b"\x1b\r") & set(result.stderr)
