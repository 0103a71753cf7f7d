"""`nmn data mnist-dialog` and `nmn data show`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from corefnmn.cli import options
from nmn_lang.errors import printable

app = typer.Typer(help="Make and look at data sets.", no_args_is_help=True, rich_markup_mode=None)


@app.command("mnist-dialog")
def mnist_dialog(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")],
    digits: Annotated[
        Path | None,
        typer.Option(
            "--mnist", metavar="DIR", help="MNIST's four IDX files; else it is downloaded."
        ),
    ] = None,
    seed: options.Seed = 0,
    sizes: Annotated[
        tuple[int, int, int],
        typer.Option("--sizes", metavar="TRAIN VALID TEST", help="Images in each split."),
    ] = (30_000, 10_000, 10_000),
    force: options.Force = False,
) -> None:
    """Regenerate MNIST Dialog: three 10-round dialogs about each grid of digits."""
    from corefnmn.data.mnist_dialog.generate import generate

    path = generate(out, digits, seed=seed, sizes=sizes, force=force, show_progress=True)
    print(printable(f"{path}: {sum(sizes):,} images, {path.stat().st_size / 1e6:.1f} MB"))


@app.command()
def show(
    data: options.Data,
    index: Annotated[int, typer.Option("--index", metavar="N", help="Which image, from 0.")] = 0,
    split: options.SplitName = "train",
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="FILE", help="Write the image, as X.png.")
    ] = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Print one example with its truth and its gold programs."""
    from corefnmn.data.mnist_dialog.split import MnistDialog
    from corefnmn.images import write_image
    from corefnmn.views import example

    examples = MnistDialog(data, split)
    scene = examples.scene(index)
    records = list(examples.dialogs([index]).records([index]))
    if out is not None:
        write_image(examples.pixels([index])[0].numpy(), out, force)
        print(printable(f"wrote {out}"), file=sys.stderr)
    if as_json:
        print(json.dumps({"split": split, "image": index, "cells": scene.cells, "rounds": records}))
    else:
        print(example.as_text(f"{split} image {index}", scene, records))
