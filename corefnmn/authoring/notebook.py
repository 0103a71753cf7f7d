"""The `%%nmn` cell of IPython and Jupyter, which `%load_ext corefnmn` adds."""

import argparse
import shlex
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic_arguments import MagicArgumentParser

import nmn_lang
from corefnmn.api.model import Model, load
from corefnmn.authoring.dialect import Dialect
from corefnmn.core.bound_program import bind
from corefnmn.core.model_folder import files_in
from corefnmn.core.results import Result
from corefnmn.families.registry import find_model
from corefnmn.inference.dialog import Dialog
from nmn_lang.errors import NmnError, Source
from nmn_lang.syntax.program import Program


def register(shell: InteractiveShell) -> None:
    def nmn(line: str, cell: str) -> Result | Program:
        """Run a program and show its trace. With no image and no dialog, show its graph.

        %%nmn --image FILE|VARIABLE [--model NAME|DIR|VARIABLE]
        %%nmn --dialog VARIABLE    continues a dialog from `model.dialog(image)`
        --out VARIABLE             also keeps the cell's value
        """
        try:
            options = _options(line)
            # The added line is that of %%nmn, so that a message's line is the cell's.
            value = _run(options, f"\n{cell}", shell.user_ns)
        except NmnError as error:
            raise UsageError(str(error)) from None  # which is shown without a traceback
        if options.out:
            shell.user_ns[options.out] = value
        return value

    shell.register_magic_function(nmn, "cell")


def _options(line: str) -> argparse.Namespace:
    parser = MagicArgumentParser(prog="%%nmn")  # type: ignore[no-untyped-call]
    for option in ("--image", "--model", "--dialog", "--out"):
        parser.add_argument(option)
    words = shlex.shlex(line, posix=True)
    words.whitespace_split = True
    words.escape = words.commenters = ""  # a path may have a backslash or a #
    try:
        options: argparse.Namespace = parser.parse_args(list(words))
    except ValueError:
        raise NmnError("a quotation mark after %%nmn is not closed") from None
    if options.dialog and (options.image or options.model):
        raise NmnError("a dialog has its own image and model", hint="give --dialog alone")
    if options.out and not options.out.isidentifier():
        raise NmnError(f"--out takes the name of a variable, not {options.out}")
    return options


def _run(options: argparse.Namespace, source: str, variables: dict[str, Any]) -> Result | Program:
    if options.dialog:
        dialog = variables.get(options.dialog)
        if not isinstance(dialog, Dialog):
            hint = f"first run {options.dialog} = corefnmn.load().dialog(image)"
            raise NmnError(f"{options.dialog} is not a variable that holds a dialog", hint=hint)
        return dialog.run(source)
    held = variables.get(options.model)
    if options.image:
        model = held if isinstance(held, Model) else _loaded(options.model or "digits")
        return model.run(source, variables.get(options.image, options.image))
    if isinstance(held, Model):
        warnings = list(bind(source, held.config, held.vocabulary).warnings)
    else:
        dialect = Dialect(options.model) if options.model else None
        warnings = dialect.check(Source(source)) if dialect else nmn_lang.check(source)
    for warning in warnings:
        print(warning, file=sys.stderr)
    return nmn_lang.parse(source)


def _loaded(model: str) -> Model:
    """The model of an earlier cell, unless training has since written its folder anew."""
    _, folder = find_model(model)
    paths = filter(Path.exists, files_in(folder.path.resolve()))
    return _load_once(model, tuple((path, path.stat().st_mtime_ns) for path in paths))


@lru_cache(maxsize=2)
def _load_once(model: str, versions: object) -> Model:
    return load(model)
