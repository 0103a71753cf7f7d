"""Runs the REPL's programs, questions and commands. Results go to stdout, all else to stderr."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from corefnmn.api.model import Model
from corefnmn.core.results import Result
from corefnmn.inference.dialog import Dialog
from corefnmn.inference.typed_lines import english_caption, is_program
from corefnmn.io import files
from corefnmn.io.protection import note_inputs, note_output, protecting_inputs
from corefnmn.views import module_list, terminal
from nmn_lang.errors import NmnError, nearest, printable, shortened
from nmn_lang.syntax.printers import infix, spelled

COMMANDS = {
    ":pool": ("", "list what a Refer can refer to"),
    ":undo": ("", "take back the last line that changed the dialog or the image"),
    ":image": ("FILE", "start a new dialog about another image"),
    ":caption": ("TEXT", "fill the pool before the first round"),
    ":trace": ("FILE", "draw the dialog, as .html, .png, .pdf or .svg"),
    ":save": ("FILE", "write a program that replays the dialog"),
    ":modules": ("", "list the modules and the model's words"),
    ":help": ("", "show this"),
    ":quit": ("", "leave, as Ctrl-D does"),
}


@dataclass(frozen=True)
class _Change:
    """One entry of the undo stack."""

    dialog: Dialog
    lines: tuple[str, ...] = ()  # for :save; none if it opened the dialog


class Session:
    """The state of one `nmn repl`: its model, its dialog, and the changes that can be undone."""

    def __init__(self, model: Model, image: str | None, as_json: bool = False) -> None:
        self.model, self.is_over, self._as_json = model, False, as_json
        self.has_failed = False  # whether any line has
        self.is_scripted = False  # whether its lines were written before any error could be seen
        self._failed_image: str | None = None  # a script's later lines are about this one
        self._changes: list[_Change] = []
        self._written: set[Path] = set()
        self._warned: set[str] = set()  # warnings about images, shown only as one is opened
        if image is not None:
            self._image(image)

    @property
    def dialog(self) -> Dialog | None:
        return self._changes[-1].dialog if self._changes else None

    def enter(self, line: str) -> None:
        """Run one line. If it fails, the error is printed and nothing changes."""
        try:
            with protecting_inputs():
                self._line(line)
        except NmnError as error:
            self.has_failed = True
            sys.stdout.flush()
            print(error, file=sys.stderr)
        sys.stdout.flush()

    def _line(self, line: str) -> None:
        if (text := line.strip()).startswith(":"):
            self._command(*[*text.split(maxsplit=1), ""][:2])
        elif text.casefold() in ("exit", "quit", "help"):
            self._command(f":{text}", "")
        elif not all(part.strip()[:1] in ("", "#") for part in text.split("\n")):
            self._statement(line)

    def _statement(self, line: str) -> None:
        dialog = self._open()
        if is_program(line, dialog.program):
            self._change(lambda: dialog.run(line), None)
        elif (caption := english_caption(line)) is not None:
            self._caption(caption)
        else:
            self._change(lambda: dialog.ask(line), line)

    def _change(self, act: Callable[[], Result], english: str | None) -> None:
        """Run `act` on the dialog, record it for :undo and :save, and show its result."""
        dialog = self._open()
        before = len(dialog.program.statements)
        result = act()
        if new := dialog.program.statements[before:]:
            comments = [] if english is None else [f"# {printable(english.strip())}"]
            self._changes.append(_Change(dialog, (*comments, *map(infix, new))))
        if self._as_json:
            terminal.show_json(result)
        elif result.turns:
            terminal.show(result, titled=False)
        terminal.warn(warning for warning in result.warnings if warning not in self._warned)

    def _image(self, path: str) -> None:
        note_inputs(path)
        dialog = self.model.dialog(path)
        self._failed_image = None
        self._changes.append(_Change(dialog))
        self._warned.update(dialog.result.warnings)
        terminal.warn(dialog.result.warnings)

    def _open(self) -> Dialog:
        if self._failed_image is not None:
            hint = "give another with :image FILE, or go back to the last one with :undo"
            raise NmnError(f"there is no image, as '{self._failed_image}' failed", hint=hint)
        if self.dialog is None:
            raise NmnError("there is no image yet", hint="give one with :image FILE")
        return self.dialog

    def _command(self, word: str, argument: str) -> None:
        name, force = word.casefold().removesuffix("!"), word.endswith("!")
        name = {":q": ":quit", ":exit": ":quit", ":h": ":help", ":?": ":help"}.get(name, name)
        if self.is_scripted and nearest(name, COMMANDS) == [":image"]:  # until it has worked
            self._failed_image = shortened(f"{word} {argument}".strip(), 200)
        if name not in COMMANDS:
            close = nearest(name, COMMANDS)
            hint = f"did you mean {close[0]}?" if close else ":help lists them"
            raise NmnError(f"unknown command {shortened(word)}", hint=hint)
        if bool(argument) != bool(wanted := COMMANDS[name][0]):
            raise NmnError(f"{name} takes {'a ' + wanted if wanted else 'nothing after it'}")
        match name:
            case ":pool":
                self._pool()
            case ":undo":
                self._undo()
            case ":image":
                self._image(str(_path(argument)))
                _say(f"a new dialog about {argument}")
            case ":caption":
                self._caption(argument)
            case ":trace":
                result = self._open().result
                self._write(word, argument, force, lambda to: result.save_trace(to, force=True))
            case ":save":
                self._write(word, argument, force, lambda to: files.write(to, self._script()))
            case ":modules":
                model = self.model
                self._tell(
                    module_list.as_text(model.name, model.vocabulary, model.network.module_names)
                )
            case ":help":
                self._tell(_help())
            case ":quit":
                self.is_over = True

    def _tell(self, text: str) -> None:
        """Print a command's output: to stderr under --json, so that stdout holds only JSON."""
        print(text, file=sys.stderr if self._as_json else sys.stdout)

    def _caption(self, text: str) -> None:
        self._change(lambda: self._open().caption(text), None if "[" in text else text)

    def _pool(self) -> None:
        pool = self._open().result.pool
        unit = "cell" if self._open().result.regions is None else "region"
        for entry in pool:
            count = entry.size
            text = (
                spelled("Find", entry.text) if entry.kind == "find" else f"subject of {entry.text}"
            )
            place = f"round {entry.round:<2} #{entry.step:<3}"
            self._tell(printable(f"{place} {count:>2} {unit}{' ' if count == 1 else 's'}  {text}"))
        if not pool:
            self._tell("the pool is empty")

    def _undo(self) -> None:
        if self._failed_image is not None:
            _say(f"took back {self._failed_image}")
            self._failed_image = None
            return
        if not self._changes or not (self._changes[-1].lines or self._changes[1:]):
            raise NmnError("there is nothing to undo")
        change = self._changes.pop()
        if change.lines:
            change.dialog.undo()
        undone = change.lines[-1] if change.lines else f":image {change.dialog.result.image}"
        _say(f"took back {undone}")

    def _script(self) -> str:
        """The dialog as a program that replays it, for :save."""
        dialog = self._open()
        image, model = dialog.result.image, self.model.name
        lines = [line for c in self._changes if c.dialog is dialog for line in c.lines]
        return "\n".join(
            [printable(f"# A dialog about {image}, with the model {model}."), *lines, ""]
        )

    def _write(self, word: str, argument: str, force: bool, write: Callable[[Path], None]) -> None:
        """Write a command's file. Replacing one needs `force`, unless this session wrote it."""
        path = _path(argument)
        if not self._open().program.statements:
            raise NmnError("nothing has been run yet")
        note_output(path)
        if os.path.isfile(path) and not force and path.absolute() not in self._written:
            raise NmnError(f"{path} already exists", hint=f"{word}! {argument} replaces it")
        write(path)
        self._written.add(path.absolute())
        _say(f"wrote {path}")


def _path(argument: str) -> Path:
    """A command's argument as a path, with or without quotes."""
    is_quoted = len(argument) > 1 and argument[0] == argument[-1] in "'\""
    if "\0" in argument:
        raise NmnError("a file's name cannot hold a null character")
    return Path(os.path.expanduser(argument[1:-1] if is_quoted else argument))


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _help() -> str:
    lines = [f"{f'{name} {takes}':<15}{does}" for name, (takes, does) in COMMANDS.items()]
    start = "Type a program, such as Count(Find[red]), or a question in English. Tab completes."
    return "\n".join([start, *lines, ":trace! and :save! replace a file that exists."])
