"""`nmn run`."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from corefnmn.cli import options
from nmn_lang.errors import NmnError, printable


def run(
    images: Annotated[
        list[str],
        typer.Option("--image", metavar="PATH", help="An image or a folder of them; may repeat."),
    ],
    paths: options.Files = None,
    inline: options.Inline = None,
    model: options.ModelName = "digits",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Run a program on images, and show every step."""
    from corefnmn.folder import open_folder
    from corefnmn.images import Picture, image_files, read_image
    from corefnmn.script import prepare

    if len(paths or []) + bool(inline) > 1:
        raise typer.BadParameter(
            "give one FILE or -e PROGRAM; for several images, repeat --image or give their folder"
        )
    source = options.one_source(paths[0] if paths else None, inline)
    script = prepare(source.text, open_folder(model).vocabulary, name=source.name)
    images = image_files(images)
    for warning in script.warnings:
        print(warning, file=sys.stderr)

    # torch is imported only now, so that a slip in the program is reported at once.
    from corefnmn.dialog import run_script
    from corefnmn.model import load
    from corefnmn.views.terminal import show

    unread = []

    def pictures() -> Iterator[Picture]:
        for image in images:
            try:
                yield read_image(image)
            except NmnError as error:
                print(error, file=sys.stderr)
                unread.append(image)

    for index, result in enumerate(run_script(load(model, device), script, pictures())):
        if as_json:
            print(json.dumps(result.to_json()))
        else:
            show(result, first=index == 0)
        for doubt in result.warnings[len(script.warnings) :]:
            sys.stdout.flush()
            print(printable(f"{result.image}: warning: {doubt}"), file=sys.stderr)
    if unread:
        raise typer.Exit(1)
