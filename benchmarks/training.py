"""The time to train to 99.3% with predicted programs, questions per second, and evaluation time.

    python benchmarks/training.py [data/mnist] [--json] [--device cuda] [--seed 0]

target      Trains the `faster` preset from scratch, generator included, until 99.3% of all the
            valid split's questions are right. The clock counts opening, validating and saving.
throughput  Questions per second of `fast` on large batches, and of the `digits` preset.
host        For the same two: the milliseconds that one process takes to make a padded batch, and
            the share of batches that fit the padding.
evaluation  The shipped model on the test split, with true history and with its own.

The preset was chosen on the valid split, and is validated only at its last step, so another seed
may need more steps. A rate counts the data set's own questions, and not the practice dialogs and
other wordings that the same steps learn from.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

import corefnmn
from benchmarks import hardware
from corefnmn.core.config import ModelConfig
from corefnmn.core.devices import choose_device
from corefnmn.families.classifier.batches import Batches
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.families.classifier.presets import PRESETS
from corefnmn.families.classifier.splits import open_split
from corefnmn.training import initialization
from corefnmn.training.settings import configure
from nmn_lang.backend.packing import pack
from nmn_lang.backend.padding import Padding


def _trained(options: argparse.Namespace, preset: str, **training: Any) -> list[dict[str, float]]:
    """The lines of a run's log."""
    with tempfile.TemporaryDirectory() as folder:
        corefnmn.train(
            options.data,
            folder,
            preset=preset,
            config={"training": training},
            seed=options.seed,
            max_steps=options.max_steps,
            device=options.device,
            show_progress=True,
        )
        return list(map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines()))


def _rate(log: list[dict[str, float]]) -> int:
    """Past the first lines, in which caches fill and a graph is recorded."""
    return round(median(line["questions_per_second"] for line in log[len(log) // 3 :]))


def to_target(options: argparse.Namespace) -> dict[str, Any]:
    start = time.perf_counter()
    log = _trained(options, options.preset, stop_at=options.target, validation_images=10**9)
    seconds, accuracy = round(time.perf_counter() - start, 1), log[-1]["valid_accuracy"]
    return {
        "seconds_to_target": seconds if accuracy >= options.target else None,
        "valid_accuracy": accuracy,
        "steps": log[-1]["step"],
        "questions_per_second": _rate(log),
    }


def throughput(options: argparse.Namespace) -> dict[str, Any]:
    steps = 30 if options.device.type == "cpu" else 600
    short = {"steps": steps, "log_every": steps // 6, "validate_every": steps}
    short["validation_images"] = 1
    large = _trained(options, "fast", **short, batch_size=options.large)
    return {
        "questions_per_second_large": _rate(large),
        "questions_per_second_digits": _rate(_trained(options, "digits", **short)),
    }


def host(options: argparse.Namespace) -> dict[str, Any]:
    figures, examples = {}, open_split(options.data, "train", ModelConfig())
    large = configure(PRESETS, "fast", {"training": {"batch_size": options.large}})
    for name, settings in (("large", large), ("digits", configure(PRESETS, "digits"))):
        model = initialization.build(ClassifierNetwork, settings, examples.vocabulary)
        batches = Batches(model, examples, settings.training, options.seed)
        padding = Padding.covering(batches)
        layout, steps = pack(batches(0, padding)).layout, range(options.max_steps or 200)
        start = time.perf_counter()
        fits = sum(pack(batches(100 + step, padding)).layout == layout for step in steps)
        figures[f"host_ms_{name}"] = round(1000 * (time.perf_counter() - start) / len(steps), 1)
        figures[f"fit_padding_{name}"] = fits / len(steps)
    return figures


def evaluation(options: argparse.Namespace) -> dict[str, Any]:
    start = time.perf_counter()
    result = corefnmn.evaluate(options.data, device=options.device, show_progress=True)
    seconds = round(time.perf_counter() - start, 1)
    return {"evaluation_seconds": seconds, "evaluation_questions": result.questions}


PARTS = {"target": to_target, "throughput": throughput, "host": host, "evaluation": evaluation}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("data", nargs="?", default="data/mnist", help="of nmn data mnist-dialog (data/mnist)")
    add("--json", action="store_true", help="print one line of JSON")
    add("--device", default="auto", help="cpu, cuda, cuda:N, or auto (the default)")
    add("--seed", type=int, default=0, help="of every run (0)")
    add("--preset", choices=PRESETS, default="faster", help="trained to the target (faster)")
    add("--target", type=hardware.fraction, default=0.993, help="the accuracy to reach (0.993)")
    add("--large", type=hardware.positive, default=256, help="images in a large batch (256)")
    add("--max-steps", type=hardware.positive, help="shorten the runs, but not their validation")
    add("--only", choices=PARTS, action="append", help="run just this part; may repeat")
    options = parser.parse_args(arguments)
    options.device = choose_device(options.device)
    figures: dict[str, Any] = {}
    for name in options.only or PARTS:
        print(f"measuring: {name}", file=sys.stderr, flush=True)
        figures |= PARTS[name](options)
    figures["hardware"] = hardware.describe(options.device)
    hardware.show(figures, options.json)


if __name__ == "__main__":
    try:
        main()
    except corefnmn.NmnError as error:
        sys.exit(str(error))
