"""The runs of the results table: both libraries, the paper's ablations, and its baselines.

    python benchmarks/ablations.py data/mnist --out runs/ablations [NAME...] [--seeds 0 1 2]

Each run is of the paper-release preset, on the shipped model's CNN, which stays fixed. All else is
trained from scratch.
With --from-scratch the CNN is trained too, for the preset's full length: that is for a GPU.
Runs resume, so the command can be repeated, or split over processes by name.

Compare an ablation with the `paper` run of equal steps. Unlike the paper, the runs supervise word
attention and then harden it, except the one that says otherwise. None has practice dialogs or other
wordings. The release equations fall short where a Find has many cells: in a sample of the valid
split, two in five of their errors were a Count or an Exist of `flat` or `stroke`.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import corefnmn
from corefnmn.io import formats
from corefnmn.views import scores

_SHORT = {"steps": 1_200, "batch_size": 16, "warp": 0, "degrade": 0, "init_encoder_only": True}
_VALIDATION = {"validation_images": 300, "validate_every": 600}

# name: changes to the paper-release preset's model, and to its training
RUNS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "paper-long": ({}, {"steps": 7_200}),
    "paper": ({}, {}),
    "no-recency": ({"recency": False}, {}),
    "no-refer": ({"refer": False}, {}),
    "no-word-supervision": ({}, {"word_supervision": False, "written": 0}),
    "memory": ({"memory": True}, {}),
    "sets": ({"library": "sets", "hidden_size": 64}, {}),
    "question-only": ({"baseline": "question"}, {}),
    "image-only": ({"baseline": "image"}, {}),
}


def run(name: str, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    model, training = RUNS[name]
    folder = options.out / f"{name}-{seed}"
    start: dict[str, Any] = {}
    if options.from_scratch:
        training = {key: value for key, value in training.items() if key != "steps"}
    else:
        training = _SHORT | _VALIDATION | training
        parts = ["baseline"] if "baseline" in model else ["library", "generator"]
        start = {"init": "digits", "train_only": parts}
    trained = corefnmn.train(
        options.data,
        folder,
        preset="paper-release",
        config={"model": model, "training": training},
        seed=seed,
        max_steps=options.max_steps,
        resume=True,
        show_progress=True,
        **start,
    )
    # Attention that was never drawn to the words is run as it is, as in the paper.
    programs = None if training.get("word_supervision", True) else "soft"
    result = corefnmn.evaluate(
        options.data, trained, split=options.split, programs=programs, max_images=options.images
    )
    assert isinstance(result, corefnmn.Evaluation)
    record = formats.read_json(folder / "training.json")
    budget = {"name": name, "seed": seed, "steps": record["step"], "seconds": record["seconds"]}
    return budget | scores.as_json(str(folder), options.split, result)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(RUNS)}")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--split", default="test")
    parser.add_argument("--images", type=int, help="score only the first so many")
    parser.add_argument("--max-steps", type=int)
    parser.add_argument("--from-scratch", action="store_true")
    options = parser.parse_intermixed_args(arguments)
    if unknown := set(options.names) - set(RUNS):
        parser.error(f"no run is named {', '.join(sorted(unknown))}")
    for name in options.names or RUNS:
        for seed in options.seeds:
            print(json.dumps(run(name, seed, options)), flush=True)


if __name__ == "__main__":
    main()
