"""A progress bar on stderr; plain lines where stderr is not a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

_SECONDS_BETWEEN_LINES = 30
_MEGABYTE = 1_000_000
Item = TypeVar("Item")


class Advance(Protocol):
    """Moves a progress bar on by `amount`. A `note` replaces the text beside it."""

    def __call__(self, amount: int = 1, note: str | None = None) -> None: ...


@contextmanager
def progress(title: str, total: int, *, done: int = 0, shown: bool = True) -> Iterator[Advance]:
    """Show a progress bar during the block, and yield the function that advances it."""
    if not shown:
        yield lambda amount=1, note=None: None
        return
    if not sys.stderr.isatty():
        lines = _PlainProgress(title, total, done)
        yield lines
        lines.show()
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    columns = (
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}"),
    )
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, completed=done, note="")

        def advance(amount: int = 1, note: str | None = None) -> None:
            bar.advance(task, amount)
            if note is not None:
                bar.update(task, note=note)

        yield advance


def reading(
    items: Iterable[tuple[Item, int]], path: Path, title: str, *, shown: bool
) -> Iterator[Item]:
    """Yield a file's streamed items under a progress bar. Each comes with the bytes read."""
    total, done = 1 + path.stat().st_size // _MEGABYTE, 0
    with progress(f"{title}, MB", total, shown=shown) as advance:
        for item, read in items:
            yield item
            if (megabytes := read // _MEGABYTE) > done:
                advance(megabytes - done)
                done = megabytes
        advance(total - done)


class _PlainProgress:
    """Progress for a log file: a line now and then, in place of a bar."""

    def __init__(self, title: str, total: int, done: int) -> None:
        self._title, self._total, self._done = title, total, done
        self._note, self._printed = "", time.monotonic()

    def __call__(self, amount: int = 1, note: str | None = None) -> None:
        self._done += amount
        self._note = self._note if note is None else note
        if self._done < self._total and time.monotonic() - self._printed > _SECONDS_BETWEEN_LINES:
            self.show()

    def show(self) -> None:
        self._printed = time.monotonic()
        line = f"{self._title} {self._done:,}/{self._total:,} {self._note}"
        print(line.rstrip(), file=sys.stderr, flush=True)
