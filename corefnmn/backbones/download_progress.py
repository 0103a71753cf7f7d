"""Lets a caller show the progress of the hub's downloads elsewhere than in the terminal."""

import importlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

Watcher = Callable[[str, int, int], None]  # a network's name, its bytes so far, and in all
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching_downloads(watcher: Watcher) -> Iterator[None]:
    """During the block, downloads that it starts report to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def bar_class(name: str) -> Any:
    """The hub's `tqdm_class` for the download of this network. None gives its own bars."""
    if (watcher := _watcher.get()) is None:
        return None
    report, context = partial(watcher, name), copy_context()  # the hub has threads of its own
    counted: dict[int, tuple[int, int]] = {}  # by bar: it counts bytes received and bytes written

    class Bar(importlib.import_module("tqdm").tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO()})

        def display(self, *arguments: Any, **options: Any) -> None:
            if self.unit == "B" and self.total:
                counted[id(self)] = self.n, self.total
                done, totals = zip(*counted.values(), strict=True)
                context.copy().run(report, min(max(done), *totals), min(totals))

    return Bar
