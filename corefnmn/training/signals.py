"""Defers Ctrl-C, SIGTERM and SIGHUP until the current step has finished and been saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOPS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def deferred() -> Iterator[list[int]]:
    """Defer the stop signals, yielding a list of those received. The first is raised on exit.

    A second Ctrl-C acts at once. A second SIGTERM does not: a scheduler and torchrun each send one.
    """
    received: list[int] = []
    handlers = {number: signal.getsignal(number) for number in STOPS}
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {n: h for n, h in handlers.items() if is_main and h not in (None, signal.SIG_IGN)}

    def note(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    try:
        for number in earlier:
            signal.signal(number, note)
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
        raise SystemExit(128 + received[0])  # the caller's handler has returned
