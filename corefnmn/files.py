"""Writing files so that an interruption loses nothing, and reading JSON with named faults."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nmn_lang.errors import NmnError


def cannot(verb: str, path: Path | str, error: OSError, hint: str | None = None) -> NmnError:
    reason = os.strerror(error.errno) if error.errno else str(error)
    return NmnError(f"cannot {verb} {path}: {reason[:1].lower()}{reason[1:]}", hint=hint)


def refuse_to_overwrite(path: Path, force: bool) -> None:
    if os.path.isdir(path):
        raise NmnError(f"cannot write {path}: it is a folder")
    if os.path.isfile(path) and not force:
        raise NmnError(f"{path} already exists", hint="--force replaces it")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once it is written whole."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name[:100]}.{os.getpid()}.partial")
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
            yield path
            return
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if target.is_file():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise cannot("write", path, error) from None


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "corefnmn" / name


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: object) -> None:
    write(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return parse_json(path.read_bytes(), path)
    except OSError as error:
        raise cannot("read", path, error) from None


def parse_json(text: str | bytes, origin: Path | str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NmnError(f"{origin} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise NmnError(f"{origin} must hold a JSON object")
    return value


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
