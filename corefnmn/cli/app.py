"""The table of commands, and the one place where an error becomes a message and an exit status."""

import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import corefnmn
from corefnmn.cli import data, experiments, features, label, language, run, score, serve
from corefnmn.io import files
from corefnmn.io.command_line import Command
from corefnmn.io.protection import note_inputs, protecting_inputs
from corefnmn.training.errors import ReportedByMainRankError
from nmn_lang.errors import NmnError

app = typer.Typer(
    name="nmn",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # help texts hold [brackets]
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.run,
    "ask": run.ask,
    "repl": run.repl,
    "serve": serve.serve,
    "check": language.check,
    "fmt": language.fmt,
    "graph": language.graph,
    "modules": language.modules,
    "lsp": language.lsp,
    "train": experiments.train,
    "eval": experiments.evaluate,
    "probe": experiments.probe,
    "label": label.label,
    "features": features.features,
    "score": score.score,
}
for name, command in _COMMANDS.items():
    app.command(name, cls=Command)(command)
app.add_typer(data.app, name="data")


def _version(asked: bool) -> None:
    if asked:
        print(f"nmn {corefnmn.__version__}")
        raise typer.Exit


@app.callback()
def _nmn(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Write programs of neural modules, or ask in English, and run them on images.

    \b
    nmn run -e 'Count(Find[red] & ~Find[stroke])' --image grid.png
    nmn ask 'how many red digits are there?' 'is there a 4 among them?' --image grid.png
    """


class _Messages(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        return prefix + record.getMessage()


def main(arguments: list[str] | None = None) -> None:
    """Run `nmn`. It exits with 0 on success, 1 on bad input and 2 on bad usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_Messages())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("corefnmn").setLevel(logging.INFO)
    try:
        try:
            with protecting_inputs():
                note_inputs("/dev/stdin")  # it may be a file, as in nmn repl < dialog.txt
                app(arguments, prog_name="nmn")
        finally:
            sys.stdout.flush()
    except ReportedByMainRankError:
        sys.exit(1)
    except NmnError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
    except OSError as error:  # a folder that may not be entered, a full disk under stdout
        if not isinstance(error, BrokenPipeError):
            print(files.cannot("use", error.filename or "the output", error), file=sys.stderr)
        if not error.filename:  # or Python would flush, and fail, once more on its way out
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
