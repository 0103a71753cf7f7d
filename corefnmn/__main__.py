"""The entry point of `nmn` and `python -m corefnmn`."""

import atexit
import gc
import signal
import sys


def start() -> None:
    # Imports make many objects and little garbage. Searching them for cycles, while they are made
    # and again at exit, would be a large share of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # As an exception, so that half-written files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        from corefnmn.cli.app import main

        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    start()
