"""Defers Ctrl-C, SIGTERM and SIGHUP until the current step has finished and been saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOPS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_GRACE_SECONDS = 120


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


def survive_stop_signals(worker: int) -> None:
    """A DataLoader's `worker_init_fn`, which lets the worker survive the trainer's stop signal.

    If a worker died at once, the trainer would fail before it had saved.
    """
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_GRACE_SECONDS))
