"""What the speed benchmarks share: the machine in words, their output, and checks of options."""

import argparse
import json
import platform
import re
from pathlib import Path

import torch


def describe(device: torch.device) -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.is_file() else None
    cpu = f"{named[1] if named else platform.machine()}, threads: {torch.get_num_threads()}"
    gpu = f"{torch.cuda.get_device_name(device)}, " if device.type == "cuda" else ""
    return f"{gpu}{cpu}, torch {torch.__version__}"


def show(figures: dict[str, object], as_json: bool) -> None:
    """Print a line for each figure, or one of JSON. None is a target that was missed."""
    lines = (f"{key:<30}{'not reached' if x is None else x}" for key, x in figures.items())
    print(json.dumps(figures) if as_json else "\n".join(lines))


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number of at least 1")
    return int(text)


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be a fraction from 0 to 1, such as 0.993")
    return float(text)
