"""Options that several commands share, and where a program's text comes from."""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import corefnmn
from corefnmn.io import files
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import Source
from nmn_lang.syntax.lexer import decode
from nmn_lang.syntax.limits import MAX_SOURCE_BYTES

_FILE = "A program file, or - for standard input."
File = Annotated[str | None, typer.Argument(metavar="FILE", help=_FILE, show_default=False)]
Files = Annotated[list[str] | None, typer.Argument(metavar="FILE", help=_FILE, show_default=False)]
Inline = Annotated[
    list[str] | None,
    typer.Option("-e", metavar="PROGRAM", help="The program itself, in place of FILE; may repeat."),
]
Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A data set's folder, or a .jsonl file.", readable=False),
]
ModelName = Annotated[
    str,
    typer.Option(
        "--model", metavar="NAME|DIR", help="A built-in model, a folder, or owner/name on the hub."
    ),
]
Device = Annotated[
    str, typer.Option("--device", metavar="NAME", help="cpu, cuda, cuda:N, mps or auto.")
]
SplitName = Annotated[str, typer.Option("--split", metavar="NAME", help="train, valid or test.")]
Seed = Annotated[
    int,
    typer.Option(
        "--seed", metavar="N", min=0, max=2**63 - 1, help="The same seed gives the same result."
    ),
]
AnswerBeams = Annotated[
    int | None,
    typer.Option(
        "--answer-beams",
        metavar="N",
        min=0,
        help="A generative VisDial model writes its answers with a beam of N; 0 picks stored ones.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an output that already exists.")]
SkipMissing = Annotated[
    bool,
    typer.Option("--skip-missing", help="Leave out what is about an absent or unreadable image."),
]


def _load_plugins(paths: list[str] | None) -> list[str] | None:
    with redirect_stdout(sys.stderr):  # what they print is no part of a command's results
        for path in paths or ():
            corefnmn.load_plugin(path)
    return paths


Plugins = Annotated[  # they are loaded as the option is read, so a command has only to declare it
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="FILE",
        callback=_load_plugins,
        help="Run this Python file first, for the modules that it registers; may repeat.",
    ),
]
Modules = Annotated[
    list[str] | None,
    typer.Option(
        "--module",
        metavar="NAME=OWN",
        help="Give a module a plugin's network, as in Find=MyFind; may repeat.",
    ),
]


def pairs(modules: list[str] | None) -> dict[str, str]:
    """Parse the `--module NAME=OWN` options into a dict."""
    found = [re.fullmatch(r"\s*(\w+)\s*=\s*(\w+)\s*", pair) for pair in modules or ()]
    if not all(found):
        raise typer.BadParameter("--module takes two names, as in Find=MyFind")
    networks: dict[str, str] = {}
    for module, network in (match.groups() for match in found if match):
        if networks.setdefault(module, network) != network:
            raise typer.BadParameter(f"--module gives {module} two networks")
    return networks


def grid(text: str | None) -> tuple[int, int] | None:
    """Parse `--grid` into rows and columns. One number stands for both."""
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,4})(?:[xX](\d{1,4}))?", text)):
        raise typer.BadParameter("--grid takes rows and columns, as in 3x3")
    return int(match[1]), int(match[2] or match[1])


def program_paths(paths: list[str] | str | None, inline: list[str] | None) -> list[str]:
    """The files to read, or one stand-in for the program of `-e`."""
    paths = [paths] if isinstance(paths, str) else paths or []
    if bool(paths) == (inline is not None):
        raise typer.BadParameter("give a FILE or -e PROGRAM" + (", not both" if paths else ""))
    return paths or ["<program>"]


def source_name(path: str) -> str:
    """What messages call the program at one of `program_paths`."""
    return "<stdin>" if path == "-" else path


def read_source(path: str, inline: list[str] | None) -> Source:
    """Read a program from the `-e` options if there are any, else from a file or stdin."""
    if inline is not None:
        return Source("\n".join(inline))
    name = source_name(path)
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_SOURCE_BYTES + 1) if sys.stdin else b""
        else:
            note_inputs(path)
            with open(path, "rb") as file:
                data = file.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        hint = "to give the program itself, put -e before it" if "[" in path else None
        raise files.cannot("read", name, error, hint) from None
    return Source(decode(data, name), name)


def one_source(path: str | None, inline: list[str] | None) -> Source:
    """The program of a command that takes one FILE or `-e`."""
    return read_source(program_paths(path, inline)[0], inline)
