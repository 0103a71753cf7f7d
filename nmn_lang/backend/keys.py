"""Which entries of a batch's pools get a key, and where it stands in the table of keys."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmn_lang.backend.arrays import Index, first_equal, maxima
from nmn_lang.backend.join import Joined
from nmn_lang.backend.table import StepColumn


class KeyRows(NamedTuple):
    """Each field has a value for each entry."""

    is_made: NDArray[np.bool_]  # whether a key is made from it
    row: Index  # of the table, for an entry that is read


def key_for_each(batch: Joined) -> KeyRows:
    """As a dialog needs them if it is to be continued."""
    return KeyRows(np.ones(len(batch.entries), bool), np.arange(len(batch.entries)))


def shared_keys(batch: Joined, alike: Index | None, is_padded: bool) -> KeyRows:
    """One key for all equal entries that Refers read. `alike` is as in `schedule`."""
    number, step, is_subject = batch.entries.T
    dialogs, dialog, entries = np.arange(len(batch.image)), batch.dialog[step], np.arange(len(step))
    sizes = maxima(batch.steps[:, StepColumn.POOL], batch.dialog, len(dialogs))
    is_read = entries < (np.searchsorted(dialog, dialogs) + sizes)[dialog]
    is_read[:1] |= is_padded  # a Refer that is padding may read it

    own = np.where(is_subject, entries, batch.steps[step, StepColumn.ARGUMENT])
    kind = is_subject.copy()
    if alike is not None:
        asked = np.flatnonzero(is_subject * number)
        first_round = np.searchsorted(batch.dialog[batch.rounds], dialogs)
        own[asked], kind[asked] = alike[first_round[dialog[asked]] + number[asked] - 1], 2
    read, first = np.flatnonzero(is_read), np.zeros_like(entries)
    first[read] = read[first_equal((3 * own + kind)[read])]
    is_made = is_read & (first == entries)
    return KeyRows(is_made, (np.cumsum(is_made) - 1)[first])
