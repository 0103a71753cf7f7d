"""Checks every family on a GPU against the CPU, and measures the GPU's column of performance.md.

    pip install '.[photo,bench]'
    python benchmarks/gpu.py [data/mnist] [--device cuda]

It makes MNIST Dialog if that is not there, and downloads the pretrained networks (2.3 GB). It exits
with 1 if anything disagrees or fails, or if a fast path had to fall back. To rehearse it without a
GPU: --device cpu --small.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks import hardware
from benchmarks.gpu_checks import CHECKS, Run, Setup, differences, found_on
from corefnmn.core.devices import choose_device
from corefnmn.datasets.locations import is_mnist_dialog
from corefnmn.datasets.mnist_dialog.generate import generate
from nmn_lang import NmnError

_FALLBACKS = {
    "corefnmn.training.loader",
    "corefnmn.training.checked_replay",
    "nmn_lang.backend.replay",
}
_TARGETS = "The targets on an H100 are 100x against torchfold, and 20 s to 99.3%."
_MOST_SECONDS = {"executor.py": 180, "training.py": 240}  # on a GPU


def faults_of(check: Callable[[Run], Any], setup: Setup, device: torch.device) -> list[str]:
    """How a check fails on the device. A fallback is safe for users, but is a fault here."""
    fallbacks = BufferingHandler(capacity=sys.maxsize)
    fallbacks.addFilter(lambda record: record.name in _FALLBACKS)
    logging.root.addHandler(fallbacks)
    try:
        expected, found = found_on(check, setup), found_on(check, setup, device)
    except Exception:  # the other checks are still worth running
        return [traceback.format_exc()]
    finally:
        logging.root.removeHandler(fallbacks)
    faults = islice(differences(found, expected, CHECKS[check]), 5)
    return [*(record.getMessage() for record in fallbacks.buffer), *faults]


def check_all(data: Path, device: torch.device, names: Sequence[str]) -> bool:
    torch.backends.cudnn.allow_tf32 = False  # so that float32 means the same on both
    have_passed = True
    with tempfile.TemporaryDirectory() as folder:
        for check in (check for check in CHECKS if check.__name__ in names):
            start, faults = time.perf_counter(), faults_of(check, Setup(Path(folder), data), device)
            outcome, seconds = "FAILED" if faults else "agrees", time.perf_counter() - start
            print(f"{check.__name__:<24}{outcome}{seconds:6.0f} s", *faults, sep="\n  ", flush=True)
            have_passed &= not faults
    return have_passed


def measured(script: str, device: torch.device, *options: object) -> dict[str, Any]:
    """The figures of another benchmark, in a process of its own; none if it fails."""
    command = [sys.executable, Path(__file__).with_name(script), "--json", "--device", device]
    try:
        ran = subprocess.run(
            [*map(str, [*command, *options])],
            stdout=subprocess.PIPE,
            check=True,
            timeout=None if device.type == "cpu" else _MOST_SECONDS[script],
        )
    except subprocess.SubprocessError as error:
        print(f"FAILED: {error}", flush=True)
        return {}
    return dict(json.loads(ran.stdout.splitlines()[-1]))


def column(executor: dict[str, Any], training: dict[str, Any]) -> list[tuple[str, str]]:
    """The rows of the first table in performance.md, for the benchmarks that have run."""
    rows = []
    if executor:
        rows += [
            ("executor against torchfold", f"{executor['vs_torchfold']:.1f}x"),
            ("executor against one call per node", f"{executor['vs_loop']:.0f}x"),
        ]
    if training:
        seconds, accuracy = training["seconds_to_target"], training["valid_accuracy"]
        reached = f"not reached: {accuracy:.2%}" if seconds is None else f"{seconds} s"
        evaluating = f"evaluating the {training['evaluation_questions']:,} test questions"
        rows += [
            ("training to 99.3%, with predicted programs", reached),
            ("throughput of that run", f"{training['questions_per_second']:,} questions/s"),
            (f"{evaluating}, on both histories", f"{training['evaluation_seconds']} s"),
        ]
    return rows


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add, parts = parser.add_argument, [*(check.__name__ for check in CHECKS), "speed"]
    add("data", nargs="?", type=Path, default="data/mnist", help="MNIST Dialog (data/mnist)")
    add("--device", default="cuda", help="cuda (the default), cuda:N, or cpu to rehearse")
    add("--small", action="store_true", help="measure only a few dialogs and steps, to rehearse")
    add("--only", choices=parts, action="append", metavar="PART", help=", ".join(parts))
    options = parser.parse_args(arguments)
    device, parts = choose_device(options.device, training=True), options.only or parts
    if not is_mnist_dialog(options.data):
        generate(options.data, show_progress=True)
    print(hardware.describe(device), flush=True)
    have_passed = check_all(options.data, device, parts)
    if "speed" in parts:
        executor = measured("executor.py", device, "--quick", *["--dialogs=4"] * options.small)
        only = "--only=target", "--only=evaluation"
        training = measured(
            "training.py", device, options.data, *only, *["--max-steps=2"] * options.small
        )
        have_passed &= bool(executor and training)
        rows = [("", hardware.describe(device)), ("---", "---"), *column(executor, training)]
        print("", *(f"| {name} | {figure} |" for name, figure in rows), "", sep="\n")
        print("With --small these figures mean nothing." if options.small else _TARGETS)
    if not have_passed:
        sys.exit("not all passed")
    print(f"all passed on {device}")


if __name__ == "__main__":
    try:
        main()
    except NmnError as error:
        sys.exit(str(error))
