"""`nmn features`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from corefnmn.backbones.hub import ALIASES, DEFAULT_BACKBONE
from corefnmn.cli import options
from nmn_lang.errors import NmnError, first_few, printable


def features(
    images: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGES...",
            help="Images, or folders of them, without their subfolders. An id is the last run of "
            "digits in a file's name.",
        ),
    ],
    out: Annotated[
        Path,
        typer.Option("--out", metavar="FILE", help="The HDF5 file to write.", readable=False),
    ],
    backbone: Annotated[
        str,
        typer.Option(
            "--backbone",
            metavar="NAME|DIR",
            help=f"A hub name, a folder, or one of {', '.join(ALIASES)}.",
        ),
    ] = DEFAULT_BACKBONE,
    size: Annotated[
        int | None,
        typer.Option(
            "--size", metavar="N", min=1, help="Scale to N by N pixels; else the backbone's choice."
        ),
    ] = None,
    batch_size: Annotated[
        int, typer.Option("--batch-size", metavar="N", min=1, help="Images at a time.")
    ] = 16,
    shard: Annotated[
        str,
        typer.Option(
            "--shard", metavar="I/N", help="Take the Ith of N parts; give each its own --out."
        ),
    ] = "1/1",
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Write grids of image features from a pretrained backbone.

    Each whole picture is scaled to a square, with no crop. --size is a multiple of a cell's side.
    A shard is every Nth image in order of id, counted from 0 or from 1: 8/8 is 0/8.

    After an interruption, the same command goes on where it stopped, and it adds images that could
    not be read before. Only --batch-size and --device may change. On a finished file, it computes
    any damaged rows again.
    """
    part = _shard(shard)
    from corefnmn.backbones.extract import extract
    from corefnmn.io.features.writer import byte_size

    result = extract(
        images,
        out,
        backbone,
        image_size=size,
        batch_size=batch_size,
        shard=part,
        device=device,
        force=force,
        show_progress=True,
    )
    counts = f"{result.images:,} images ({result.added:,} new)"
    print(printable(f"{out}: {counts}, {byte_size(out.stat().st_size)}"))
    if result.unreadable:
        raise NmnError(
            f"{out} lacks {len(result.unreadable):,} of the images, which could not be read: "
            f"{first_few(result.unreadable)}",
            hint="replace them, and the same command adds them; or use it as it is, "
            "and give nmn data visdial --skip-missing",
        )


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not match or not int(match[2]) or int(match[1]) > int(match[2]):
        raise typer.BadParameter("--shard takes a part and the number of parts, as in 2/8")
    return int(match[1]), int(match[2])
