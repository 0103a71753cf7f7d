"""`nmn check`, `fmt`, `graph` and `modules`. None imports torch, unless a plugin does."""

import json
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import nmn_lang
from corefnmn.cli import options
from corefnmn.io import files
from nmn_lang.errors import NmnError, Source, printable
from nmn_lang.views import drawings, graphs

_GRAPH_FORMATS = {".svg": drawings.as_svg, ".dot": drawings.as_dot, ".json": graphs.as_json}


class Form(StrEnum):
    INFIX = "infix"
    RPN = "rpn"


def check(
    paths: options.Files = None, inline: options.Inline = None, plugins: options.Plugins = None
) -> None:
    """Parse and type-check programs, and report every error."""

    def check_one(source: Source) -> bool:
        for warning in nmn_lang.check(source.text, name=source.name):
            print(warning, file=sys.stderr)
        print(f"{printable(source.name)}: ok")
        return True

    _for_each(options.program_paths(paths, inline), inline, check_one)


def fmt(
    paths: options.Files = None,
    inline: options.Inline = None,
    to: Annotated[
        Form | None,
        typer.Option("--to", help="The form to print; else each statement keeps its own."),
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Rewrite the files in place.")] = False,
    verify: Annotated[
        bool, typer.Option("--check", help="Change nothing; exit with 1 if a file would change.")
    ] = False,
    plugins: options.Plugins = None,
) -> None:
    """Print a program in infix or RPN, keeping its comments."""
    paths = options.program_paths(paths, inline)
    if write and (verify or inline is not None or "-" in paths):
        raise typer.BadParameter("--write needs files, and does not go with --check")
    if len(paths) > 1 and not (write or verify):
        raise typer.BadParameter("several files need --write or --check")

    def format_one(source: Source) -> bool:
        text = nmn_lang.format_source(source.text, to.value if to else None, name=source.name)
        original = source.text.replace("\r\n", "\n")
        if inline is not None:
            original += "\n"
        same = text == original
        if verify and not same:
            print(f"{printable(source.name)}: would be reformatted", file=sys.stderr)
        elif write and not same:
            files.write(Path(source.name), text)
        elif not (write or verify):  # a pipe gets the program exactly; a terminal, only text
            lines = text.split("\n")
            sys.stdout.write("\n".join(map(printable, lines)) if sys.stdout.isatty() else text)
        return same or not verify

    _for_each(paths, inline, format_one)


def graph(
    path: options.File = None,
    inline: options.Inline = None,
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="FILE", help="Write .svg, .dot or .json.")
    ] = None,
    force: options.Force = False,
    plugins: options.Plugins = None,
) -> None:
    """Print a program's DAG, or write it to a file."""
    source = options.one_source(path, inline)
    dag = nmn_lang.compile(source.text, name=source.name)
    if out is None:
        print(graphs.as_text(dag))
        return
    view = _GRAPH_FORMATS.get(out.suffix.lower())
    if view is None:
        raise NmnError(f"cannot tell the format of {out}", hint="end it in .svg, .dot or .json")
    files.refuse_as_output(out, [source.name])
    files.refuse_to_overwrite(out, force)
    files.write(out, view(dag) + "\n")


def modules(
    model: options.ModelName = "digits",
    as_json: options.Json = False,
    plugins: options.Plugins = None,
) -> None:
    """List the modules and a model's words."""
    from corefnmn.core.bound_program import available_modules
    from corefnmn.families.registry import find_model
    from corefnmn.views import module_list

    family, folder = find_model(model)
    config, vocabulary = family.read_folder(folder)
    known = available_modules(config, vocabulary)
    if as_json:
        print(json.dumps(module_list.as_json(model, vocabulary, known)))
    else:
        print(module_list.as_text(model, vocabulary, known))


def _for_each(paths: list[str], inline: list[str] | None, action: Callable[[Source], bool]) -> None:
    """Run `action` on each program. A bad one does not stop the rest, but the exit status is 1."""
    passed = True
    for path in paths:
        try:
            passed &= action(options.read_source(path, inline))
        except NmnError as error:
            print(error, file=sys.stderr)
            passed = False
    if not passed:
        raise typer.Exit(1)
