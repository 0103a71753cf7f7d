"""`nmn check`, `fmt`, `graph`, `modules` and `lsp`. None imports torch, unless a plugin does."""

import importlib.util
import json
import os
import sys
from collections.abc import Callable, Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import nmn_lang
from corefnmn.cli import options
from corefnmn.io import files
from nmn_lang.errors import Diagnostic, NmnError, Source, printable
from nmn_lang.views import drawings, graphs

_GRAPH_FORMATS = {".svg": drawings.as_svg, ".dot": drawings.as_dot, ".json": graphs.as_json}


WordsOf = Annotated[
    str | None,
    typer.Option("--model", metavar="NAME|DIR", help="Check this model's modules and words too."),
]


class Form(StrEnum):
    INFIX = "infix"
    RPN = "rpn"


def check(
    paths: options.Files = None,
    inline: options.Inline = None,
    model: WordsOf = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON for each error and warning.")
    ] = False,
    plugins: options.Plugins = None,
) -> None:
    """Parse and type-check programs, and report every error."""
    paths, dialect = options.program_paths(paths, inline), None
    if model is not None:
        from corefnmn.authoring.dialect import Dialect

        dialect = Dialect(model)
    report = _print_json if as_json else _print_messages

    def check_one(source: Source) -> bool:
        found = dialect.check(source) if dialect else nmn_lang.check(source.text, name=source.name)
        report(source.name, found)
        if not as_json:
            print(f"{printable(source.name)}: ok")
        return True

    _for_each(paths, inline, check_one, report)


def fmt(
    paths: options.Files = None,
    inline: options.Inline = None,
    to: Annotated[
        Form | None,
        typer.Option("--to", help="The form to print; else each statement keeps its own."),
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Rewrite the files, in UTF-8.")] = False,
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
    """Print a program's DAG, or write it to a file.

    The JSON is networkx's node-link form. The pictures leave out pools that no Refer reads.
    """
    source = options.one_source(path, inline)
    dag = nmn_lang.compile(source.text, name=source.name)
    if out is None:
        print(graphs.as_text(dag))
        return
    view = _GRAPH_FORMATS.get(out.suffix.lower())
    if view is None:
        raise NmnError(f"cannot tell the format of {out}", hint="end it in .svg, .dot or .json")
    files.refuse_to_overwrite(out, force)
    files.write(out, view(dag) + "\n")


def modules(
    model: options.ModelName = "digits",
    as_json: options.Json = False,
    prompt: Annotated[
        bool, typer.Option("--prompt", help="Print instructions for a language model.")
    ] = False,
    grammar: Annotated[
        bool, typer.Option("--grammar", help="Print a GBNF grammar, for constrained decoding.")
    ] = False,
    plugins: options.Plugins = None,
) -> None:
    """List the modules and a model's words, for people or for a language model."""
    from corefnmn.authoring.dialect import Dialect
    from corefnmn.authoring.grammar import as_gbnf
    from corefnmn.authoring.prompt import as_prompt
    from corefnmn.views import module_list

    if as_json + prompt + grammar > 1:
        raise typer.BadParameter("give only one of --json, --prompt and --grammar")
    dialect = Dialect(model)
    if prompt:
        print(as_prompt(dialect))
    elif grammar:
        print(as_gbnf(dialect))
    elif as_json:
        print(json.dumps(module_list.as_json(model, dialect.vocabulary, dialect.modules)))
    else:
        print(module_list.as_text(model, dialect.vocabulary, dialect.modules))


def lsp(
    model: WordsOf = None,
    plugins: options.Plugins = None,
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # some editors add it
) -> None:
    """Start a language server for an editor, on standard input and output."""
    if importlib.util.find_spec("pygls") is None:
        hint = "run: pip install 'corefnmn[lsp]'"
        raise NmnError("the language server needs the package pygls", hint=hint)
    from corefnmn.authoring.lsp.server import Server

    server = Server(model)
    # pygls closes its output at the end, and `main` has yet to flush sys.stdout.
    with open(os.dup(sys.stdout.fileno()), "wb") as output:
        server.start_io(stdout=output)


def _print_messages(file: str, diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        print(diagnostic, file=sys.stderr)


def _print_json(file: str, diagnostics: Iterable[Diagnostic]) -> None:
    for found in diagnostics:
        line, column = (found.span.line, found.span.column) if found.span else (None, None)
        text = {"severity": found.severity, "message": found.message, "hint": found.hint}
        print(json.dumps({"file": file, "line": line, "column": column, **text}))


def _for_each(
    paths: list[str],
    inline: list[str] | None,
    action: Callable[[Source], bool],
    report: Callable[[str, Iterable[Diagnostic]], None] = _print_messages,
) -> None:
    """Run `action` on each program. A bad one does not stop the rest, but the exit status is 1."""
    passed = True
    for path in paths:
        try:
            passed &= action(options.read_source(path, inline))
        except NmnError as error:
            report(options.source_name(path), error.diagnostics)
            passed = False
    if not passed:
        raise typer.Exit(1)
