"""Reading JSON and lines of text as editors save them, and checking a file's version."""

import codecs
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import Any

from corefnmn.io.files import os_errors
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError, shortened

RESTORE = "restore it from a copy, or make it again"  # the remedy for a damaged file
_STREAMED_BYTES = 2**16  # that ijson reads at a time
_ARCHIVES = b"PK\x03\x04", b"\x1f\x8b"  # how zip and gzip files start


def read_json(path: Path) -> dict[str, Any]:
    note_inputs(path)
    with os_errors("read", path):
        return parse_json(path.read_bytes(), path)


def parse_json(text: str | bytes, origin: Path | str) -> dict[str, Any]:
    """Parse a JSON object. `origin` is what error messages call the text."""
    try:
        with errors_at(str(origin)):
            value = json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        if isinstance(text, bytes):
            _refuse_zeros(text, origin)
        hint = "JSON Lines are read from a .jsonl file" if "Extra data" in str(error) else None
        raise _not_json(origin, str(error), hint) from None
    if not isinstance(value, dict):
        raise NmnError(f"{origin} must hold a JSON object")
    return value


def without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object's members as a dict. `json` itself would keep the last of two equal keys."""
    if len(found := dict(members)) < len(members):
        ((key, _),) = Counter(key for key, _ in members).most_common(1)
        raise NmnError(f"the key '{shortened(key)}' is given twice", hint="join them, or keep one")
    return found


def json_items(path: Path, prefix: str) -> Iterator[tuple[Any, int]]:
    """Stream the values under an ijson `prefix`, each with the number of bytes read so far."""
    return _streamed(path, "items", prefix)


def json_members(path: Path) -> Iterator[tuple[tuple[str, Any], int]]:
    """Stream the (key, value) pairs of the file's one object, each with the bytes read so far."""
    return _streamed(path, "kvitems", "")


def _streamed(path: Path, ijson_function: str, prefix: str) -> Iterator[tuple[Any, int]]:
    import ijson

    with _opened(path) as file:
        try:
            for item in getattr(ijson, ijson_function)(file, prefix, use_float=True):
                yield item, file.tell()
        except (ijson.JSONError, UnicodeError) as error:
            if file.seekable():
                file.seek(max(file.tell() - _STREAMED_BYTES, 0))
                _refuse_zeros(file.read(_STREAMED_BYTES), path)
            raise _stream_error(path, error) from None


def _stream_error(path: Path, error: Exception) -> NmnError:
    """ijson gives the reason, and then a line with the text around the fault and an arrow to it."""
    said = error.args[0]
    text = said.decode(errors="replace") if isinstance(said, bytes) else str(error)
    reason, _, around = text.partition("\n")
    around = " ".join(around.partition("(right here)")[0].split())
    hint = f"the fault is within: {around}" if around else None
    if "trailing garbage" in reason:
        hint = "it must be one JSON value, and not JSON Lines or several files joined"
    return _not_json(path, shortened(reason), hint)


def _refuse_zeros(text: bytes, origin: Path | str) -> None:
    """A crash or a failed copy leaves zeros in a file. No JSON in UTF-8 has any."""
    if b"\0" in text and not text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        message = f"{origin} is damaged, or is not JSON in UTF-8: it holds zero bytes"
        raise NmnError(message, hint=RESTORE) from None


def _not_json(origin: Path | str, reason: str, hint: str | None = None) -> NmnError:
    return NmnError(f"{origin} is truncated, or is not valid JSON: {reason}", hint=hint)


def numbered_lines(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield ("path:number", stripped line) for each line that is not blank."""
    with _opened(path) as file:
        for number, line in enumerate(file, 1):
            if line := line.removeprefix(codecs.BOM_UTF8).strip():  # files may have been joined
                yield f"{path}:{number}", line


@contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    """Open a UTF-8 file as bytes, past its byte order mark if it has one."""
    note_inputs(path)
    with os_errors("read", path), path.open("rb") as file:
        start = file.peek(4)
        if start.startswith(_ARCHIVES):
            raise NmnError(f"{path} is compressed", hint="unpack it first")
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise NmnError(f"{path} is UTF-16", hint="save it as UTF-8")
        if start.startswith(codecs.BOM_UTF8):
            file.read(len(codecs.BOM_UTF8))
        yield file


@contextmanager
def errors_at(place: str) -> Iterator[None]:
    """Add `place`, such as "file:line", to any `NmnError` that the block raises."""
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
