"""Reading JSON and lines of text as editors save them, and checking a file's version."""

import codecs
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import Any

from corefnmn.io.files import cannot
from nmn_lang.errors import NmnError, shortened


def read_json(path: Path) -> dict[str, Any]:
    try:
        return parse_json(path.read_bytes(), path)
    except OSError as error:
        raise cannot("read", path, error) from None


def parse_json(text: str | bytes, origin: Path | str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        is_cut = isinstance(error, json.JSONDecodeError) and _is_cut(error)
        hint = "JSON Lines are read from a .jsonl file" if "Extra data" in str(error) else None
        raise _not_json(origin, str(error), is_cut, hint) from None
    if not isinstance(value, dict):
        raise NmnError(f"{origin} must hold a JSON object")
    return value


def _is_cut(error: json.JSONDecodeError) -> bool:
    """Whether the text ends at the fault, or inside the word or number that starts there."""
    rest = error.doc[error.pos :].strip()
    is_start = any(word.startswith(rest) for word in ("true", "false", "null", "-", "."))
    return is_start or error.msg.startswith("Unterminated")


def json_items(path: Path, prefix: str) -> Iterator[tuple[Any, int]]:
    """The values at one of ijson's prefixes, each with the bytes read so far. It streams."""
    import ijson

    with _opened(path) as file:
        try:
            for item in ijson.items(file, prefix, use_float=True):
                yield item, file.tell()
        except (ijson.JSONError, UnicodeError) as error:
            said = error.args[0]
            reason = said.decode(errors="replace") if isinstance(said, bytes) else str(error)
            is_cut = "premature EOF" in reason or not _is_closed(file)
            raise _not_json(path, shortened(reason.partition("\n")[0]), is_cut) from None


def _is_closed(file: BufferedReader) -> bool:
    """Whether it ends as an object or a list does."""
    if file.seekable():
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1000))
    return file.read().rstrip().endswith((b"}", b"]"))


def _not_json(origin: Path | str, reason: str, is_cut: bool, hint: str | None = None) -> NmnError:
    message = f"{origin} {'is truncated, or ' * is_cut}is not valid JSON: {reason}"
    return NmnError(message, hint=hint)


def numbered_lines(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each line that is not blank, stripped, after its name for messages."""
    with _opened(path) as file:
        for number, line in enumerate(file, 1):
            if line := line.removeprefix(codecs.BOM_UTF8).strip():  # files may have been joined
                yield f"{path}:{number}", line


@contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    try:
        with path.open("rb") as file:
            start = file.peek(3)
            if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise NmnError(f"{path} is UTF-16", hint="save it as UTF-8")
            file.read(3 * start.startswith(codecs.BOM_UTF8))
            yield file
    except OSError as error:
        raise cannot("read", path, error) from None


@contextmanager
def at(place: str) -> Iterator[None]:
    """An error in here is said to be at `place`."""
    try:
        yield
    except NmnError as error:
        name = f"{place}, program"
        span = error.span and replace(error.span, source=replace(error.span.source, name=name))
        message = error.message if span else f"{place}: {error.message}"
        raise NmnError(message, span, error.hint) from None


def check_format(path: Path | str, found: tuple[object, object], kind: str, newest: int) -> None:
    """Refuse a file whose (format, version) this release cannot read."""
    name, version = found
    if name != kind or not isinstance(version, int) or version < 1:
        raise NmnError(f"{path} is not in the format {kind}")
    if version > newest:
        raise NmnError(
            f"{path} has format version {version}, and this release reads up to {newest}",
            hint="upgrade corefnmn",
        )
