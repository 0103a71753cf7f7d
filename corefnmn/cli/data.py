"""`nmn data`: one command for each data set, and `show`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from corefnmn.cli import options
from corefnmn.io.command_line import Command
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError, printable

app = typer.Typer(help="Make and look at data sets.", no_args_is_help=True, rich_markup_mode=None)
_LONGEST_SIDE = 2048  # of a photo that `show` writes


@app.command("mnist-dialog", cls=Command)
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
    """Regenerate MNIST Dialog: three 10-round dialogs about each grid of digits.

    MNIST's files may be gzipped, and their checksums are verified. A download is kept in
    corefnmn/mnist under XDG_CACHE_HOME, by default ~/.cache.
    """
    from corefnmn.datasets.locations import warn_of_others_beside
    from corefnmn.datasets.mnist_dialog.generate import generate

    path = generate(out, digits, seed=seed, sizes=sizes, force=force, show_progress=True)
    warn_of_others_beside(path)
    print(printable(f"{path}: {sum(sizes):,} images, {path.stat().st_size / 1e6:.1f} MB"))


def _file(name: str, help_text: str) -> Any:
    return typer.Option(name, metavar="FILE", help=help_text)


def _images(help_text: str) -> Any:
    return typer.Option("--images", metavar="DIR", help=help_text)


@app.command(cls=Command)
def visdial(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")],
    train: Annotated[
        list[Path] | None, _file("--train", "The official JSON, v0.9 or v1.0; may repeat.")
    ] = None,
    val: Annotated[list[Path] | None, _file("--val", "The same, to validate on.")] = None,
    test: Annotated[list[Path] | None, _file("--test", "The same, to rank.")] = None,
    dense: Annotated[
        list[Path] | None, _file("--dense", "The relevance labels of --val; may repeat.")
    ] = None,
    train_dense: Annotated[
        list[Path] | None, _file("--train-dense", "Those of --train, to fine-tune on; may repeat.")
    ] = None,
    features: Annotated[
        list[Path] | None, _file("--features", "HDF5; may repeat. With none, images are blank.")
    ] = None,
    images: Annotated[
        list[Path] | None, _images("The photos, for the photo model; may repeat.")
    ] = None,
    labels: Annotated[
        list[Path] | None, _file("--labels", "From nmn label --json, for each file in turn.")
    ] = None,
    glove: Annotated[Path | None, _file("--glove", "Word vectors, in GloVe's text format.")] = None,
    skip_missing: options.SkipMissing = False,
    force: options.Force = False,
    plugins: options.Plugins = None,
) -> None:
    """Prepare VisDial's files: check them, label their programs, and number their words.

    All is checked before anything is written. A dialog may have any number of rounds, and a round
    may lack its options or its answer. Where gt_index is not the answer's place, gt_index counts.

    A photo's id is the last number in its name. With --images, and neither --train nor --features,
    spaCy is optional; without it the data has no programs, and only the photo model takes it.

    GloVe's vectors start the embedding and set model.text_size, except in a run with --init.
    """
    splits = _question_files(train, val, test)

    from corefnmn.datasets.locations import warn_of_others_beside
    from corefnmn.datasets.visdial.prepare import prepare
    from corefnmn.datasets.visdial.store import FILE_NAME
    from corefnmn.parsing.labelling.labeller import Labeller

    if not features and not images:
        print("warning: there is no --features, so every image is blank", file=sys.stderr)
    counts = prepare(
        out,
        splits,
        features=features or (),
        images=images or (),
        dense=dense,
        train_dense=train_dense or (),
        labels=labels or (),
        labeller=Labeller,
        glove=glove,
        skip_missing=skip_missing,
        force=force,
        show_progress=True,
    )
    warn_of_others_beside(out / FILE_NAME)
    print(printable(f"{out}: {', '.join(f'{n:,} {name}' for name, n in counts.items())} dialogs"))


@app.command(cls=Command)
def gqa(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")],
    images: Annotated[list[Path], _images("The photos, each as ID.jpg; may repeat.")],
    train: Annotated[list[Path] | None, _file("--train", "Official questions; may repeat.")] = None,
    val: Annotated[list[Path] | None, _file("--val", "The same, to validate on.")] = None,
    test: Annotated[list[Path] | None, _file("--test", "The same, to test on.")] = None,
    skip_missing: options.SkipMissing = False,
    force: options.Force = False,
) -> None:
    """Write GQA's questions as JSON Lines, with their programs where they have them.

    Each question is a dialog of one round.
    """
    splits = _question_files(train, val, test)

    from corefnmn.datasets.gqa.prepare import prepare

    counts = prepare(
        out, splits, images, skip_missing=skip_missing, force=force, show_progress=True
    )
    _print_questions(out, counts)


@app.command(cls=Command)
def clevr(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")],
    images: Annotated[list[Path], _images("The images, or a folder above them; may repeat.")],
    train: Annotated[list[Path] | None, _file("--train", "Official questions; may repeat.")] = None,
    val: Annotated[list[Path] | None, _file("--val", "The same, to validate on.")] = None,
    test: Annotated[list[Path] | None, _file("--test", "The same, to test on.")] = None,
    scenes: Annotated[
        list[Path] | None, _file("--scenes", "Scenes, to supervise training; may repeat.")
    ] = None,
    force: options.Force = False,
) -> None:
    """Write CLEVR's questions, programs and scenes as JSON Lines.

    Each question is a dialog of one round. CLEVR has no boxes, so an object gets the square that
    its size and distance give. A train question without its image teaches only the generator; any
    other is left out, with a warning.
    """
    splits = _question_files(train, val, test)

    from corefnmn.datasets.clevr.prepare import prepare

    counts = prepare(out, splits, scenes or (), images, force=force, show_progress=True)
    _print_questions(out, counts)


def _question_files(
    train: list[Path] | None, val: list[Path] | None, test: list[Path] | None
) -> dict[str, list[Path]]:
    given = {"train": train, "valid": val, "test": test}
    if not (splits := {name: paths for name, paths in given.items() if paths}):
        raise typer.BadParameter("give at least one of --train, --val and --test")
    return splits


def _print_questions(out: Path, counts: dict[str, int]) -> None:
    print(printable(f"{out}: {', '.join(f'{n:,} {name}' for name, n in counts.items())} questions"))


@app.command(cls=Command)
def show(
    data: options.Data,
    index: Annotated[int, typer.Option("--index", metavar="N", help="Which image, from 0.")] = 0,
    split: options.SplitName = "train",
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="FILE", help="Write the image, as X.png.")
    ] = None,
    as_json: options.Json = False,
    force: options.Force = False,
    plugins: options.Plugins = None,
) -> None:
    """Print one example with its truth and its gold programs."""
    from corefnmn.datasets.jsonl import example as line
    from corefnmn.datasets.locations import files_of, json_lines_file
    from corefnmn.datasets.mnist_dialog.split import MnistDialog
    from corefnmn.datasets.visdial import example as dialog
    from corefnmn.datasets.visdial import store
    from corefnmn.datasets.visdial.split import VisDial
    from corefnmn.io.images import read_image, write_image
    from corefnmn.views import example

    def write(pixels: Any, path: Path) -> None:
        write_image(pixels, path, force)
        print(printable(f"wrote {path}"), file=sys.stderr)

    note_inputs(*files_of(data))
    if store.is_at(data):
        if out is not None:
            raise NmnError("prepared VisDial holds no images to write")
        found = dialog.as_json(VisDial(data, split), index)
        print(json.dumps(found) if as_json else dialog.as_text(found))
        return
    if lines := json_lines_file(data):
        found = line.as_json(lines, split, index)
        if out is not None:
            write(read_image(found["file"], _LONGEST_SIDE).pixels, out)
        print(json.dumps(found) if as_json else line.as_text(found))
        return
    examples = MnistDialog(data, split)
    scene = examples.scene(index)
    records = list(examples.dialogs([index]).records([index]))
    if out is not None:
        write(examples.pixels([index])[0].numpy(), out)
    if as_json:
        print(json.dumps({"split": split, "image": index, "cells": scene.cells, "rounds": records}))
    else:
        print(example.as_text(f"{split} image {index}", scene, records))
