"""`nmn run`, `nmn ask` and `nmn repl`."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corefnmn.cli import options
from nmn_lang.errors import NmnError

if TYPE_CHECKING:
    from corefnmn.api.model import Model
    from corefnmn.core.results import Result
    from corefnmn.io.images import Picture

Images = Annotated[
    list[str],
    typer.Option(
        "--image",
        metavar="PATH",
        help="An image, or a folder of them, which run in order of name; may repeat.",
    ),
]
Trace = Annotated[
    Path | None,
    typer.Option(
        "--trace", metavar="FILE", help="Draw every step: a .html page, or a .png, .pdf or .svg."
    ),
]
Caption = Annotated[
    str | None,
    typer.Option("--caption", metavar="TEXT", help="Fills the pool first; English or a program."),
]


def run(
    images: Images,
    paths: options.Files = None,
    inline: options.Inline = None,
    model: options.ModelName = "digits",
    device: options.Device = "auto",
    as_json: options.Json = False,
    trace: Trace = None,
    force: options.Force = False,
    plugins: options.Plugins = None,
    modules: options.Modules = None,
) -> None:
    """Run a program on images, and show every step.

    Rounds run in turn, and each enters the pool with the model's own answer.
    """
    from corefnmn.core.bound_program import bind
    from corefnmn.families.registry import find_model

    if len(paths or []) + bool(inline) > 1:
        raise typer.BadParameter(
            "give one FILE or -e PROGRAM; for several images, repeat --image or give their folder"
        )
    source = options.one_source(paths[0] if paths else None, inline)
    family, folder = find_model(model)
    program = bind(source.text, *family.read_folder(folder), name=source.name)
    images, replacements = _image_files(images, trace, force), options.pairs(modules)
    for warning in program.warnings:
        print(warning, file=sys.stderr)

    # torch is imported only now, so that a mistake in the program is reported at once.
    from corefnmn.api.model import load

    loaded = load(model, device, modules=replacements)
    _show(
        loaded,
        images,
        partial(loaded.run_many, program),
        as_json=as_json,
        trace=trace,
        warnings_shown=len(program.warnings),
    )


def ask(
    questions: Annotated[
        list[str],
        typer.Argument(metavar="QUESTION...", help="One dialog; put each question in quotes."),
    ],
    images: Images,
    caption: Caption = None,
    top: Annotated[
        int,
        typer.Option(
            "--top",
            metavar="N",
            min=1,
            help="Also show the runners-up among N programs, up to 20. They differ in their "
            "modules, and change nothing in the dialog.",
        ),
    ] = 1,
    answer_beams: options.AnswerBeams = None,
    model: options.ModelName = "digits",
    device: options.Device = "auto",
    as_json: options.Json = False,
    trace: Trace = None,
    force: options.Force = False,
    plugins: options.Plugins = None,
    modules: options.Modules = None,
) -> None:
    """Ask questions in English: predict each one's program, run it, and show every step."""
    from corefnmn.io.image_formats import SUFFIXES
    from corefnmn.text.lexicon import checked_words

    if any(q.lower().endswith(SUFFIXES) and os.path.isfile(q) for q in questions):
        raise typer.BadParameter("for several images, repeat --image or give their folder")
    lengths = [len(checked_words(question)) for question in questions]
    if len(lengths) > 2 and max(lengths) == 1:
        raise typer.BadParameter('put each question in quotes, as in "how many 4\'s are there?"')
    images, replacements = _image_files(images, trace, force), options.pairs(modules)

    from corefnmn.api.model import load

    loaded = load(model, device, modules=replacements, answer_beams=answer_beams)
    _show(
        loaded,
        images,
        partial(loaded.ask_many, questions, caption=caption, top=top),
        as_json=as_json,
        trace=trace,
    )


def repl(
    image: Annotated[
        str | None, typer.Option("--image", metavar="FILE", help="The image; :image changes it.")
    ] = None,
    model: options.ModelName = "digits",
    device: options.Device = "auto",
    as_json: options.Json = False,
    plugins: options.Plugins = None,
    modules: options.Modules = None,
) -> None:
    """Programs and questions, line by line, over one pool. :help lists its commands.

    A line is a program if it has a [, parses, or starts as one does; otherwise it is a question. A
    statement runs on if its line ends in (, a comma or an operator, inside parentheses. The history
    is in corefnmn/history under XDG_STATE_HOME, by default ~/.local/state.
    """
    replacements = options.pairs(modules)

    from corefnmn.api.model import load
    from corefnmn.cli.repl import lines
    from corefnmn.cli.repl.session import Session

    if not lines.converse(Session(load(model, device, modules=replacements), image, as_json)):
        raise typer.Exit(1)


def _image_files(images: list[str], trace: Path | None, force: bool) -> list[str]:
    """Expand folders into image files, and check that the trace can be written."""
    from corefnmn.io.image_formats import image_files
    from corefnmn.views import traces

    images = image_files(images)
    if trace is not None:
        traces.check(trace, len(images), force)
    return images


def _show(
    loaded: "Model",
    images: list[str],
    results: "Callable[[Iterable[Picture]], Iterable[Result]]",
    as_json: bool,
    trace: Path | None,
    warnings_shown: int = 0,
) -> None:
    """Print each image's result, and write the trace.

    An image that cannot be read is named, the others still run, and the exit status is 1.
    """
    from corefnmn.io.images import read_image
    from corefnmn.views import terminal, traces

    unread, traced = [], []

    def pictures() -> "Iterator[Picture]":
        for image in images:
            try:
                yield read_image(image, loaded.network.image_size)
            except NmnError as error:
                print(error, file=sys.stderr)
                unread.append(image)

    for index, result in enumerate(results(pictures())):
        if as_json:
            terminal.show_json(result)
        else:
            terminal.show(result, first=index == 0)
        terminal.warn(result.warnings[warnings_shown:], f"{result.image}: ")
        traced += [result] if trace else []
    if trace and traced:
        traces.write(traced, trace, force=True)
    if unread:
        raise typer.Exit(1)
