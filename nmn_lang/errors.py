"""The one error type, and how a message is drawn under the user's own text."""

import difflib
import re
import traceback
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal
from unicodedata import combining, east_asian_width

_SHOWN_AROUND_CARET = 100  # characters of a long line shown on each side of the caret
_LONGEST_GUESS = 24  # comparing words costs the square of their length


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def nearest(word: str, known: Iterable[str], count: int = 1, cutoff: float = 0.6) -> list[str]:
    """The known words that look most like `word`, best first."""
    if len(word) > _LONGEST_GUESS:
        return []
    folded = {k.casefold(): k for k in known}
    return [folded[k] for k in difflib.get_close_matches(word.casefold(), folded, count, cutoff)]


def shortened(text: str, length: int = 60) -> str:
    """Cut `text` to `length` characters for a message, ending it in `...` if it was longer."""
    return text if len(text) <= length else text[: length - 3] + "..."


def first_few(items: Sequence[object], count: int = 5) -> str:
    """Items for a message, as in `a, b, c, d, e and 12 more`."""
    named = ", ".join(shortened(str(item), 200) for item in items[:count])
    return f"{named} and {len(items) - count:,} more" if len(items) > count else named


@dataclass(frozen=True)
class Source:
    """A program's text, and the name that messages give it."""

    text: str = field(repr=False)
    name: str = "<program>"

    @cached_property
    def line_starts(self) -> list[int]:
        """The offset of each line's first character."""
        return [0, *(m.end() for m in re.finditer(r"\r\n|\r|\n", self.text))]


@dataclass(frozen=True)
class Span:
    """The characters `start:end` of a source. Lines and columns count from 1."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.start)

    @property
    def column(self) -> int:
        return self.start - self.source.line_starts[self.line - 1] + 1

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def to(self, other: "Span") -> "Span":
        """The span from the start of this one to the end of `other`."""
        return Span(self.source, self.start, other.end)

    def underlined(self) -> list[str]:
        """The span's first line, and carets that stand under it in a terminal."""
        text, first = self.source.text, self.start - self.column + 1
        before = text[max(first, self.start - _SHOWN_AROUND_CARET) : self.start]
        rest = re.split(r"[\r\n]", text[self.start : self.start + _SHOWN_AROUND_CARET + 1])[0]
        before = "..." + before if self.start - first > _SHOWN_AROUND_CARET else before
        rest = shortened(rest, _SHOWN_AROUND_CARET)
        before, inside, rest = (
            printable(re.sub(r"\s", " ", part))
            for part in (before, rest[: self.end - self.start], rest)
        )
        return [before + rest, " " * _columns(before) + "^" * max(1, _columns(inside))]


def _columns(text: str) -> int:
    """The number of terminal columns that `text` takes up."""
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


@dataclass(frozen=True)
class Diagnostic:
    """One error or warning: its cause, its place if it has one, and the likely fix."""

    message: str
    span: Span | None = None
    hint: str | None = None
    severity: Literal["error", "warning"] = "error"

    @property
    def place(self) -> str:
        """The `file:line:column: ` that starts the message, or nothing if it has no span."""
        span = self.span
        return f"{span.source.name}:{span.line}:{span.column}: " if span else ""

    def __str__(self) -> str:
        lines = [printable(f"{self.place}{self.severity}: {self.message}")]
        if self.span:
            lines += [f"    {line}" for line in self.span.underlined()]
        if self.hint:
            lines.append(printable(f"hint: {self.hint}"))
        return "\n".join(lines)


class NmnError(Exception):
    """The error raised for bad input. `diagnostics` lists every fault, and `str()` prints all."""

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.span, self.hint = message, span, hint
        self.diagnostics: tuple[Diagnostic, ...] = (Diagnostic(message, span, hint),)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def raise_errors(diagnostics: Iterable[Diagnostic]) -> None:
    """Raise one `NmnError` for all the errors among `diagnostics`, if there are any."""
    errors = tuple(d for d in diagnostics if d.severity == "error")
    if errors:
        error = NmnError(errors[0].message, errors[0].span, errors[0].hint)
        error.diagnostics = errors
        raise error


def user_code_error(what: str, file: str, error: BaseException) -> NmnError:
    """Report an exception from a user's code, at the last line of `file` that it came through."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    place = f" at {Path(file).name}:{lines[-1]}" if lines else ""
    if isinstance(error, NmnError):
        return NmnError(f"{what} failed{place}: {error.message}", hint=error.hint)
    return NmnError(f"{what} failed{place}: {type(error).__name__}: {error}")
