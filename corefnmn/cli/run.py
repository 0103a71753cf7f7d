"""`nmn run` and `nmn ask`."""

import json
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from corefnmn.cli import options
from nmn_lang.errors import NmnError, printable

if TYPE_CHECKING:
    from corefnmn.images import Picture
    from corefnmn.results import Result

Images = Annotated[
    list[str],
    typer.Option("--image", metavar="PATH", help="An image or a folder of them; may repeat."),
]


def run(
    images: Images,
    paths: options.Files = None,
    inline: options.Inline = None,
    model: options.ModelName = "digits",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Run a program on images, and show every step."""
    from corefnmn.folder import open_folder
    from corefnmn.images import image_files
    from corefnmn.script import modules_of, prepare

    if len(paths or []) + bool(inline) > 1:
        raise typer.BadParameter(
            "give one FILE or -e PROGRAM; for several images, repeat --image or give their folder"
        )
    source, folder = options.one_source(paths[0] if paths else None, inline), open_folder(model)
    script = prepare(
        source.text, folder.vocabulary, name=source.name, modules=modules_of(folder.config)
    )
    images = image_files(images)
    for warning in script.warnings:
        print(warning, file=sys.stderr)

    # torch is imported only now, so that a slip in the program is reported at once.
    from corefnmn.model import load
    from corefnmn.running import run_script

    network = load(model, device)
    _show(images, lambda some: run_script(network, script, some), as_json, len(script.warnings))


def ask(
    questions: Annotated[
        list[str],
        typer.Argument(metavar="QUESTION...", help="One dialog; put each question in quotes."),
    ],
    images: Images,
    caption: Annotated[
        str | None,
        typer.Option(
            "--caption", metavar="TEXT", help="Fills the pool first; English or a program."
        ),
    ] = None,
    model: options.ModelName = "digits",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Ask questions in English: predict each one's program, run it, and show every step."""
    from corefnmn.images import image_files
    from corefnmn.lexicon import checked_words

    lengths = [len(checked_words(question)) for question in questions]
    if len(lengths) > 2 and max(lengths) == 1:
        raise typer.BadParameter('put each question in quotes, as in "how many 4\'s are there?"')
    images = image_files(images)

    from corefnmn.model import load
    from corefnmn.running import Interview

    _show(images, Interview(load(model, device), questions, caption).results, as_json)


def _show(
    images: list[str],
    results: "Callable[[Iterator[Picture]], Iterator[Result]]",
    as_json: bool,
    warnings_shown: int = 0,
) -> None:
    """An image that cannot be read is named, the others still run, and the status is 1."""
    from corefnmn.images import read_image
    from corefnmn.views.terminal import show

    unread = []

    def pictures() -> "Iterator[Picture]":
        for image in images:
            try:
                yield read_image(image)
            except NmnError as error:
                print(error, file=sys.stderr)
                unread.append(image)

    for index, result in enumerate(results(pictures())):
        if as_json:
            print(json.dumps(result.to_json()))
        else:
            show(result, first=index == 0)
        for doubt in result.warnings[warnings_shown:]:
            sys.stdout.flush()
            print(printable(f"{result.image}: warning: {doubt}"), file=sys.stderr)
    if unread:
        raise typer.Exit(1)
