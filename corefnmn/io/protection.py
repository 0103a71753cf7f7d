"""Keeps a command from writing over a file that it reads, under whatever name or link.

Readers note their files, and writers note theirs before the work starts. Whichever comes second
raises, so no command has to list its own inputs. Outside `protecting_inputs`, nothing is noted.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from nmn_lang.errors import NmnError

_FileId = tuple[int, int]  # a device and an inode, which all names of one file share


@dataclass(frozen=True)
class _Noted:
    inputs: set[str]  # absolute paths
    outputs: dict[_FileId, Path]  # the existing files that are about to be replaced


_noted: ContextVar[_Noted | None] = ContextVar("noted", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """The scope of one command or call; also a decorator. Inner scopes share the outer's inputs."""
    outer = _noted.get()
    token = _noted.set(_Noted(outer.inputs, dict(outer.outputs)) if outer else _Noted(set(), {}))
    try:
        yield
    finally:
        _noted.reset(token)


def note_inputs(*paths: str | Path) -> None:
    """Note files that are read. They need not exist. Raises if one is about to be replaced."""
    if (noted := _noted.get()) is None:
        return
    for path in paths:
        noted.inputs.add(os.path.abspath(path))
        if noted.outputs and (file := _file_id(path)) and file in noted.outputs:
            raise used_twice(noted.outputs[file])


def note_output(path: Path) -> None:
    """Note a file that is to be written. Raises if it is an input; --force does not allow that."""
    if (noted := _noted.get()) is None or (file := _file_id(path)) is None:
        return
    if file in map(_file_id, noted.inputs):
        raise used_twice(path)
    noted.outputs[file] = path


def used_twice(path: Path) -> NmnError:
    return NmnError(f"cannot write {path}: this command also uses it", hint="choose another name")


def _file_id(path: str | Path) -> _FileId | None:
    """None unless it is a regular file. A terminal, say, may be both read and written."""
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino
