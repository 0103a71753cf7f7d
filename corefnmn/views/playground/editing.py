"""A dialog whose earlier rounds can be changed: their programs edited, and their maps replaced.

A `Dialog` only grows at its end. So the user's lines and maps are kept beside it, and after a
change it is taken back to the first line that differs and run on from there.
"""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from corefnmn.core.results import Result, Round, Step
from corefnmn.inference.dialog import Dialog
from corefnmn.inference.typed_lines import english_caption, english_lines, is_program
from corefnmn.views import boxes, page
from nmn_lang.errors import Diagnostic, NmnError
from nmn_lang.syntax.printers import infix

MOST_LINES, MOST_CHARACTERS, MOST_CELLS, MOST_UNDONE = 100, 10_000, 100_000, 200
_PLACE = re.compile(r"^(<\w+>:\d+:\d+|round \d+|a peek): ")  # a warning is shown at its place

# By a step's key, which says what the step computes, and so outlasts edits that renumber it.
GivenMaps = Mapping[str, tuple[float, ...]]


@dataclass(frozen=True)
class Line:
    """What the user has given for one statement: English, a program, or both after an edit."""

    id: int
    english: str | None = None
    program: str | None = None  # if there is one, it runs in the place of the English


@dataclass(frozen=True)
class Entry:
    """A line, and what came of it."""

    line: Line
    statements: tuple[str, ...] = ()  # in infix; none if it failed, or was declined
    turn: Round | None = None  # None for a let, and if it failed
    warnings: tuple[str, ...] = ()
    errors: tuple[Diagnostic, ...] = ()  # if an edit of an earlier line has broken it
    keys: Mapping[int, str] = field(default_factory=dict)  # of its steps, by id
    given: GivenMaps = field(default_factory=dict)  # the maps that its steps were run with
    changes: int = 0  # how many calls of `Dialog.undo` take it back

    @property
    def answer(self) -> str | None:
        return self.turn.answer if self.turn else None


@dataclass(frozen=True)
class Transcript:
    """All that there is to show of a dialog at one moment."""

    result: Result
    entries: tuple[Entry, ...] = ()
    former_answers: Mapping[int, str] = field(default_factory=dict)  # by line, if just altered


@dataclass(frozen=True)
class _Version:
    lines: tuple[Line, ...] = ()
    maps: GivenMaps = field(default_factory=dict)


class EditableDialog:
    """Each method makes one change that `undo` takes back, or raises and changes nothing."""

    def __init__(self, new_dialog: Callable[[], Dialog]) -> None:
        """`new_dialog` starts one about an image that has been encoded already."""
        self._new_dialog, dialog = new_dialog, new_dialog()
        self.transcript = Transcript(dialog.result)
        self.image_warnings = tuple(dialog.result.warnings)
        self._dialog, self._entries, self._ids = dialog, list[Entry](), count()
        self._version, self._earlier = _Version(), deque[_Version](maxlen=MOST_UNDONE)

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier)

    def enter(self, text: str) -> None:
        """Add a program, or a question or caption for each line. A declined one is kept too."""
        text = _checked(text)
        if is_program(text, self._dialog.program):
            new = [Line(next(self._ids), program=text)]
        else:
            new = [Line(next(self._ids), english=line) for line in english_lines(text) or [text]]
        _refuse_too_many(len(self._version.lines) + len(new))
        self._change(_Version((*self._version.lines, *new), self._version.maps), typed=new)

    def edit(self, line_id: int, program: str) -> None:
        """Give a line another program. Later questions are read again, as they may rest on it."""
        entry = next((entry for entry in self._entries if entry.line.id == line_id), None)
        if entry is None:
            raise NmnError("that round is no longer in the dialog")
        if (_checked(program),) != entry.statements:
            edited = replace(entry.line, program=_checked(program))
            lines = tuple(edited if line.id == line_id else line for line in self._version.lines)
            self._change(_Version(lines, self._version.maps), typed=[edited])

    def toggle(self, step_id: int, position: int) -> None:
        """Turn one cell or region of a step's map off, or on. The others keep their values."""
        key, step = self._map_step(step_id)
        assert step.membership is not None
        values = list(self._version.maps.get(key) or step.membership.ravel().clip(0, 1).tolist())
        if not 0 <= position < len(values):
            raise NmnError(f"the map has no position {position}")
        values[position] = float(values[position] <= boxes.MEMBER)
        self._change(_Version(self._version.lines, {**self._version.maps, key: tuple(values)}))

    def restore(self, step_id: int) -> None:
        """Give a step its own map again."""
        own = self._map_step(step_id)[0]
        maps = {key: values for key, values in self._version.maps.items() if key != own}
        self._change(_Version(self._version.lines, maps))

    def start_again(self) -> None:
        self._change(_Version())

    def undo(self) -> None:
        if not self._earlier:
            raise NmnError("there is nothing to undo")
        self._replay(self._earlier[-1])
        self._publish(self._earlier.pop())

    def _change(self, version: _Version, typed: Collection[Line] = ()) -> None:
        """Make `version` the present one, unless a line that was just `typed` fails."""
        if version == self._version:
            return
        try:
            self._replay(version, typed)
            version = _Version(tuple(self._split_lines()), version.maps)
            _refuse_too_many(len(version.lines))
            if page.count_cells(self._dialog.result) > MOST_CELLS:
                message = f"the dialog's maps would be over the limit of {MOST_CELLS:,} cells"
                raise NmnError(message, hint="start again, or use nmn run --json")
            self._replay(version)
        except Exception:
            self._replay(self._version)
            raise
        self._earlier.append(self._version)
        in_use = {key: values for entry in self._entries for key, values in entry.given.items()}
        self._publish(_Version(version.lines, in_use))

    def _split_lines(self) -> Iterable[Line]:
        """A line for each statement, so that each round of a pasted program can be edited."""
        for entry in self._entries:
            if len(entry.statements) > 1:
                yield from (Line(next(self._ids), program=text) for text in entry.statements[:-1])
                yield replace(entry.line, program=entry.statements[-1])
            else:
                yield entry.line

    def _replay(self, version: _Version, typed: Collection[Line] = ()) -> None:
        """Bring the dialog to `version`, running only what comes after the first difference."""
        kept = 0
        for entry, line in zip(self._entries, version.lines, strict=False):
            if entry.line != line or entry.given != _among(version.maps, entry.keys.values()):
                break
            kept += 1
        if 2 * kept < len(self._entries):  # a `Dialog` is slow to undo far
            self._dialog, self._entries, kept = self._new_dialog(), [], 0
        while len(self._entries) > kept:
            for _ in range(self._entries.pop().changes):
                self._dialog.undo()
        for line in version.lines[kept:]:
            try:
                self._entries.append(self._run(line, version.maps))
            except NmnError as error:
                if line in typed:
                    raise
                self._entries.append(Entry(line, errors=error.diagnostics))

    def _run(self, line: Line, maps: GivenMaps) -> Entry:
        dialog = self._dialog
        first, warned = len(dialog.program.statements), dialog.result.warnings
        if line.program is not None:
            result = dialog.run(line.program)
        elif (caption := english_caption(line.english or "")) is not None:
            result = dialog.caption(caption)
        else:
            result = dialog.ask(line.english or "")
        statements = tuple(map(infix, dialog.program.statements[first:]))
        turn, changes = next(reversed(result.turns), None), int(bool(statements))
        known = {index: key for entry in self._entries for index, key in entry.keys.items()}
        keys = _step_keys(turn.steps if turn else (), line.id, known)
        warnings = [warning for warning in result.warnings if warning not in self.image_warnings]
        if new := {i: maps[key] for i, key in keys.items() if key in maps and i not in known}:
            try:
                whole = dialog.intervene(new)
            except Exception:
                dialog.undo()
                raise
            warnings, changes = [w for w in whole.warnings if w not in warned], changes + 1
        return Entry(
            line=line,
            statements=statements,
            turn=turn,
            warnings=tuple(_PLACE.sub("", warning) for warning in warnings),
            keys=keys,
            given=_among(maps, keys.values()),
            changes=changes,
        )

    def _publish(self, version: _Version) -> None:
        """Turns are taken from the whole result, since a given map has changed them."""
        result, entries = self._dialog.result, []
        rounds = iter(result.rounds)
        for entry in self._entries:
            if entry.turn is not None and entry.statements:
                is_caption = entry.turn.kind == "caption"
                entry = replace(entry, turn=result.caption if is_caption else next(rounds))
            entries.append(entry)
        before = {entry.line.id: entry.answer for entry in self.transcript.entries}
        former = {
            entry.line.id: answer
            for entry in entries
            if (answer := before.get(entry.line.id)) is not None and answer != entry.answer
        }
        self._version, self.transcript = version, Transcript(result, tuple(entries), former)

    def _map_step(self, step_id: int) -> tuple[str, Step]:
        for entry in self.transcript.entries:
            for step in entry.turn.steps if entry.turn else ():
                if step.id == step_id and step.membership is not None:
                    return entry.keys[step_id], step
        raise NmnError("that map is no longer in the dialog")


def _checked(text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        message = f"this is over the limit of {MOST_CHARACTERS:,} characters"
        raise NmnError(message, hint="nmn run takes longer programs")
    return text.removeprefix("\ufeff").strip()


def _refuse_too_many(lines: int) -> None:
    if lines > MOST_LINES:
        message = f"the dialog would be over the limit of {MOST_LINES} lines"
        raise NmnError(message, hint="download it, and start again")


def _among(maps: GivenMaps, keys: Iterable[str]) -> GivenMaps:
    return {key: maps[key] for key in keys if key in maps}


def _step_keys(steps: Iterable[Step], line_id: int, known: Mapping[int, str]) -> dict[int, str]:
    """A hash of each step's module, text and inputs; and for a Refer, of its line."""
    keys: dict[int, str] = {}
    for step in steps:
        place = None if step.weights is None else line_id
        meaning = step.module, step.text, [keys[index] for index in step.inputs], place
        keys[step.id] = known.get(step.id) or hashlib.sha256(ascii(meaning).encode()).hexdigest()
    return keys
