"""Writing files so that an interruption loses nothing."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from corefnmn.io.protection import note_output
from nmn_lang.errors import NmnError

OneOrMore = str | Path | Sequence[str | Path]  # files
PARTIAL = ".*.partial"  # the names of files that are being written, or that a kill left behind


def cannot(verb: str, path: Path | str, error: OSError, hint: str | None = None) -> NmnError:
    """An `OSError` as an error for the user, such as `cannot read x: permission denied`."""
    reason = os.strerror(error.errno) if error.errno else str(error)
    return NmnError(f"cannot {verb} {path}: {reason[:1].lower()}{reason[1:]}", hint=hint)


@contextmanager
def os_errors(verb: str, path: Path | str, hint: str | None = None) -> Iterator[None]:
    """Turn an `OSError` in the block into the error that `cannot` makes of it."""
    try:
        yield
    except OSError as error:
        raise cannot(verb, path, error, hint) from None


def refuse_to_overwrite(path: Path, force: bool) -> None:
    """Raise if `path` is a folder, an input, or an existing file while `force` is off."""
    note_output(path)
    if os.path.isdir(path):
        raise NmnError(f"cannot write {path}: it is a folder")
    if os.path.isfile(path) and not force:
        raise NmnError(f"{path} already exists", hint="--force replaces it")


def as_paths(given: OneOrMore | None) -> list[Path]:
    return list(map(Path, [given] if isinstance(given, str | Path) else given or ()))


def relative_path(path: Path, folder: Path) -> str:
    """`path` as seen from `folder`; or whole, if it is on another of Windows' drives."""
    try:
        return os.path.relpath(path, folder)
    except ValueError:
        return os.path.abspath(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once it is written whole."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name[:100]}.{os.getpid()}.partial")
    with os_errors("write", path):
        if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
            yield path
            return
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.touch()
            yield partial
            _sync(partial, os.O_RDWR)
            if target.is_file():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        with suppress(OSError):  # not every system can sync a folder
            _sync(target.parent, os.O_RDONLY)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write(path: Path, content: str | bytes) -> None:
    write_all({path: content})


def write_all(contents: Mapping[Path, str | bytes]) -> None:
    """Write several files, and replace none until all are on disk. They are renamed in order."""
    with ExitStack() as stack:
        for path, content in reversed([*contents.items()]):
            partial = stack.enter_context(replacing(path))
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
            if partial != path:
                _sync(partial, os.O_RDWR)


@contextmanager
def text_file(path: str | Path | None) -> Iterator[TextIO | None]:
    """Open a text file that replaces `path` when the block ends. Yields None if `path` is None."""
    if path is None:
        yield None
        return
    with replacing(Path(path)) as partial, partial.open("w", encoding="utf-8") as file:
        yield file


def as_json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def cache_folder(name: str) -> Path:
    """The folder `name` in corefnmn's part of the user's cache. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "corefnmn" / name
