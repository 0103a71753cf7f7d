"""`nmn train`, `nmn eval` and `nmn probe`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import corefnmn
from corefnmn.cli import options
from corefnmn.io import formats
from nmn_lang.errors import printable

_FAIR_ACCURACY = 0.9  # under this, a run that ends at its best is told that it may go on
_FEW_STEPS = 500

FeatureFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--features", metavar="F.h5", help="Read the images' features from a file; may repeat."
    ),
]


def train(
    data: options.Data,
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The folder to train in; it is the model.")
    ],
    preset: Annotated[
        str | None,
        typer.Option(
            "--preset",
            metavar="NAME",
            help="digits, small, fast, faster, paper, paper-release, own (the default for .jsonl) "
            "or pretrained (that for boxes, --backbone and --features). VisDial has small (its "
            "default), paper and dense.",
        ),
    ] = None,
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="JSON to lay over the preset.")
    ] = None,
    seed: options.Seed = 0,
    steps: Annotated[
        int | None,
        typer.Option(
            "--steps", metavar="N", min=1, help="In all; with --resume, extends a finished run."
        ),
    ] = None,
    max_steps: Annotated[
        int | None,
        typer.Option("--max-steps", metavar="N", min=1, help="Shorten the run and its schedule."),
    ] = None,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="With the first run's options, go on from its checkpoint."),
    ] = False,
    init: Annotated[
        str | None, typer.Option("--init", metavar="MODEL", help="Start from this model.")
    ] = None,
    train_only: Annotated[
        list[str] | None,
        typer.Option(
            "--train-only",
            metavar="NAME",
            help="Train just this module, or library, generator, encoder or baseline; may repeat.",
        ),
    ] = None,
    plugins: options.Plugins = None,
    modules: options.Modules = None,
    grid: Annotated[
        str | None,
        typer.Option("--grid", metavar="RxC", help="Rows and columns of the maps; default 4x4."),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(
            "--encoder", metavar="NAME", help="cells (the default) sees each cell alone; or whole."
        ),
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            "--backbone",
            metavar="NAME|DIR",
            help="Learn on a frozen network's features: dinov2, siglip, resnet50, vgg16, "
            "a hub name or a folder.",
        ),
    ] = None,
    features: FeatureFiles = None,
    skip_missing: options.SkipMissing = False,
    device: options.Device = "auto",
) -> None:
    """Train a model from a data set's questions, gold programs and answers.

    --init adds a generator to a model that lacks one, unless --train-only leaves it out. The
    vectors of new words learn whatever --train-only says. --resume starts afresh if there is no
    checkpoint, and refuses other data or settings. The data's hash covers its image files, but of
    VisDial's features only a sample.
    """
    from corefnmn.core.model_card import Validation
    from corefnmn.training import world
    from corefnmn.training.checkpoints import RECORD

    corefnmn.train(
        data,
        out,
        preset=preset,
        config=config,
        seed=seed,
        steps=steps,
        max_steps=max_steps,
        resume=resume,
        init=init,
        train_only=train_only or (),
        modules=options.pairs(modules),
        grid=options.grid(grid),
        encoder=encoder,
        backbone=backbone,
        features=features or (),
        skip_missing=skip_missing,
        device=device,
        show_progress=True,
    )
    if not world.current().is_main:
        return
    record = formats.read_json(out / RECORD)
    score = Validation(record["metric"], record["best_accuracy"]).as_text()
    print(printable(f"{out}: {score}, at step {record['best_step']:,}"))
    is_poor = record["metric"] == "accuracy" and record["best_accuracy"] < _FAIR_ACCURACY
    if is_poor and record["best_step"] == record["step"]:
        more = f"--resume --steps {max(4 * record['step'], _FEW_STEPS)}"
        if max_steps:
            more += " in the place of --max-steps"
        print(f"hint: its last step was its best; to train longer, give {more}", file=sys.stderr)


def evaluate(
    data: options.Data,
    model: options.ModelName = "digits",
    split: options.SplitName = "test",
    programs: Annotated[
        str | None,
        typer.Option(
            "--programs",
            metavar="KIND",
            help="predicted (the default), soft (on word attention, as in the paper) or gold.",
        ),
    ] = None,
    own_history: Annotated[
        bool,
        typer.Option("--own-history", help="Put the model's own answers as history first."),
    ] = False,
    no_mask: Annotated[
        bool,
        typer.Option("--no-mask", help="Let the generator write invalid programs; count them."),
    ] = False,
    max_images: Annotated[
        int | None, typer.Option("--max-images", metavar="N", min=1, help="Score only the first N.")
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option("--predictions", metavar="OUT.jsonl", help="Write a line for each round."),
    ] = None,
    ranks_out: Annotated[
        Path | None,
        typer.Option("--ranks-out", metavar="OUT.json", help="Write VisDial's ranks, for EvalAI."),
    ] = None,
    scores_out: Annotated[
        Path | None,
        typer.Option("--scores-out", metavar="OUT.h5", help="Write its scores, for ensembles."),
    ] = None,
    answers_out: Annotated[
        Path | None,
        typer.Option(
            "--answers-out", metavar="OUT.jsonl", help="Write a generative decoder's own answers."
        ),
    ] = None,
    answer_beams: options.AnswerBeams = None,
    features: FeatureFiles = None,
    skip_missing: options.SkipMissing = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
    force: options.Force = False,
    plugins: options.Plugins = None,
    modules: options.Modules = None,
) -> None:
    """Score a model's answers and programs, with true and with its own answers as history.

    VisDial is ranked on its true history, and --max-images counts its dialogs. Its layouts are
    scored against the weak labels, and one with a module that the model never saw counts as missed.
    """
    from corefnmn.api.experiments import load_for
    from corefnmn.views import scores

    result = corefnmn.evaluate(
        data,
        load_for("scored", model, device, options.pairs(modules), answer_beams),
        split=split,
        programs=programs,
        own_history=own_history,
        mask=not no_mask,
        max_images=max_images,
        predictions=predictions,
        ranks_out=ranks_out,
        scores_out=scores_out,
        answers_out=answers_out,
        features=features or (),
        skip_missing=skip_missing,
        force=force,
        show_progress=True,
    )
    if isinstance(result, corefnmn.Ranking):
        named = {"model": model, "split": split} | result.to_json()
        print(json.dumps(named) if as_json else result.as_text(printable(f"{model} on {split}")))
    elif as_json:
        print(json.dumps(scores.as_json(model, split, result)))
    else:
        print(scores.as_text(f"{model} on {split}", result))


def probe(
    data: options.Data,
    model: options.ModelName = "digits",
    split: options.SplitName = "valid",
    max_images: Annotated[
        int, typer.Option("--max-images", metavar="N", min=1, help="Probe only the first N.")
    ] = 500,
    threshold: Annotated[
        float,
        typer.Option(
            "--threshold", metavar="SHARE", min=0, max=1, help="Name a module that is under this."
        ),
    ] = 0.95,
    worst: Annotated[
        int, typer.Option("--worst", metavar="N", min=0, help="Wrong cases to list for a module.")
    ] = 3,
    traces: Annotated[
        Path | None,
        typer.Option("--traces", metavar="DIR", help="Write a page for each case that is listed."),
    ] = None,
    skip_missing: options.SkipMissing = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
    force: options.Force = False,
    plugins: options.Plugins = None,
    modules: options.Modules = None,
) -> None:
    """Test each module alone, on true inputs, against the truth.

    On MNIST Dialog it adds rounds that reach every word, Or and large counts. On JSON Lines it
    scores the steps whose inputs and result have true maps, so a Refer only if its whole pool has.
    Filter and Same share the faults of Find and Describe.
    """
    from corefnmn.api.experiments import load_for
    from corefnmn.views import probe_report

    result = corefnmn.probe(
        data,
        load_for("probed", model, device, options.pairs(modules)),
        split=split,
        max_images=max_images,
        threshold=threshold,
        worst=worst,
        traces=traces,
        skip_missing=skip_missing,
        force=force,
        show_progress=True,
    )
    if as_json:
        print(json.dumps({"model": model, "split": split} | result.to_json()))
    else:
        print(probe_report.as_text(f"{model} on {split}", result))
    if traces is not None and not any(score.worst for score in result.modules.values()):
        reason = "no case is wrong" if worst else "--worst is 0"
        print(printable(f"no page is written to {traces}, as {reason}"), file=sys.stderr)
