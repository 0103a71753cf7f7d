"""`nmn train` and `nmn eval`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import corefnmn
from corefnmn import files
from corefnmn.cli import options
from nmn_lang.errors import printable


def train(
    data: options.Data,
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The folder to train in; it is the model.")
    ],
    preset: Annotated[
        str, typer.Option("--preset", metavar="NAME", help="digits, or small for a first try.")
    ] = "digits",
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="JSON to lay over the preset.")
    ] = None,
    seed: options.Seed = 0,
    max_steps: Annotated[
        int | None,
        typer.Option("--max-steps", metavar="N", min=1, help="Shorten the run and its schedule."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the folder's checkpoint, if it has one.")
    ] = False,
    init: Annotated[
        str | None, typer.Option("--init", metavar="MODEL", help="Start from this model.")
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Train a model from a data set's gold programs and answers."""
    from corefnmn.checkpoints import RECORD

    corefnmn.train(
        data,
        out,
        preset=preset,
        config=config,
        seed=seed,
        max_steps=max_steps,
        resume=resume,
        init=init,
        device=device,
        show_progress=True,
    )
    record = files.read_json(out / RECORD)
    accuracy, step = record["best_accuracy"], record["best_step"]
    print(printable(f"{out}: {accuracy:.2%} on the validation images, at step {step:,}"))


def evaluate(
    data: options.Data,
    model: options.ModelName = "digits",
    split: options.SplitName = "test",
    own_history: Annotated[
        bool, typer.Option("--own-history", help="Let the pool hear the model's own answers.")
    ] = False,
    max_images: Annotated[
        int | None, typer.Option("--max-images", metavar="N", min=1, help="Score only the first N.")
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option("--predictions", metavar="OUT.jsonl", help="Write a line for each round."),
    ] = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Score a model's answers to a data set's gold programs."""
    result = corefnmn.evaluate(
        data,
        model,
        device=device,
        split=split,
        own_history=own_history,
        max_images=max_images,
        predictions=predictions,
        force=force,
        show_progress=True,
    )
    history = "own" if own_history else "true"
    if as_json:
        setting = {"model": model, "split": split, "programs": "gold", "history": history}
        print(json.dumps(setting | asdict(result)))
        return
    print(printable(f"{model} on {split}: gold programs, {history} answers as history"))
    print(f"accuracy  {result.accuracy:.2%} of {result.questions:,} questions")
    for kind, accuracy in result.by_type.items():
        print(printable(f"  {kind:<6}  {accuracy:.2%}"))
