"""A lock that allows one run in a folder. The system drops it however its process dies."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from corefnmn.io import files
from nmn_lang.errors import NmnError

LOCK = ".lock"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # as on some cluster file systems
_log = logging.getLogger(__name__)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create and lock `folder`. On a file system without locks, warn and go on."""
    lock = FileLock(folder / LOCK, fallback_to_soft=False)  # a soft lock would outlive a killed job
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        hint = "wait until it ends, or choose another --out"
        raise NmnError(f"another run is training in {folder}", hint=hint) from None
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise files.cannot("write", folder, error) from None
        _log.warning("%s cannot be locked, so nothing keeps a second run out of it", folder)
    try:
        yield
    finally:
        lock.release()
