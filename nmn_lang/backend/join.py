"""Many dialogs' tables as one, by array operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from nmn_lang.backend.arrays import Index, numbered, spans, starts
from nmn_lang.backend.table import Argument, EntryColumn, StepColumn, Table
from nmn_lang.errors import NmnError


@dataclass(frozen=True)
class Joined:
    """Tables end to end, with every index shifted to match. The fields are those of a `Table`."""

    arguments: tuple[Argument, ...]  # what each row of the table of text vectors must stand for
    steps: Index
    inputs: Index
    entries: Index
    mentions: Index
    rounds: Index
    dialog: Index  # [steps]
    image: Index  # [dialogs]


class Stacked(NamedTuple):
    """Tables end to end. Each numbers its own steps and entries, but they share the arguments."""

    arguments: tuple[Argument, ...]
    parts: Sequence[Index]  # the steps, inputs, entries, mentions and rounds, as in a `Table`
    lengths: Sequence[Index]  # for each of those, how many of its rows each table has


def join(tables: Sequence[Table]) -> Joined:
    """A batch of whole dialogs. Dialog i is about image i."""
    columns = [(t.steps, t.inputs, t.entries, t.mentions, t.rounds) for t in tables]
    parts = [np.concatenate(arrays, dtype=np.int64) for arrays in zip(*columns, strict=True)]
    lengths = [np.array(list(map(len, arrays))) for arrays in zip(*columns, strict=True)]
    arguments, rows, first_argument = _distinct_arguments(tables)
    argument = parts[0][:, StepColumn.ARGUMENT]
    argument[:] = rows[argument + first_argument.repeat(lengths[0])]
    which = np.arange(len(tables))
    return _laid_out(Stacked(arguments, parts, lengths), which, which)


def link(pieces: Stacked, which: Index, dialog: Index, images: Index) -> Joined:
    """A batch of dialogs from `lower_apart`: statement i is piece `which[i]`, in `dialog[i]`.

    It runs as the whole dialogs' tables would, though rounds share no steps. All uses of a piece
    share the rows of its open arguments.
    """
    apart = _laid_out(pieces, which, images)
    steps, statement, entries = apart.steps, apart.dialog, apart.entries
    opening = np.searchsorted(dialog, dialog)  # the first statement of each one's dialog
    is_round = np.bincount(statement[apart.rounds], minlength=len(which))
    number = starts(is_round) + is_round - starts(is_round)[opening]
    steps[:, StepColumn.ROUND] = number[statement]
    source = statement[entries[:, EntryColumn.STEP]]
    entries[:, EntryColumn.ROUND] = number[source]

    # A Find enters the pool at its first mention only. Open ones are never known to be the same.
    traits = np.array([(a.is_open, a.signature.reads_pool) for a in apart.arguments])
    argument = steps[entries[:, EntryColumn.STEP], StepColumn.ARGUMENT]
    kept = (entries[:, EntryColumn.IS_SUBJECT] == 1) | traits[argument, 0]
    finds = np.flatnonzero(~kept)
    kept[finds[numbered(dialog[source[finds]] * len(traits) + argument[finds])[0]]] = True
    mentions = apart.mentions[kept[apart.mentions[:, 0]]]
    mentions[:, 0] = (np.cumsum(kept) - 1)[mentions[:, 0]]

    before = starts(np.bincount(source[kept], minlength=len(which)))
    refers = np.flatnonzero(traits[steps[:, StepColumn.ARGUMENT], 1])
    steps[refers, StepColumn.POOL] = (before - before[opening])[statement[refers]]
    if not steps[refers, StepColumn.POOL].all():
        raise NmnError("a dialog starts with a Refer, which has nothing to refer to")
    parts = apart.inputs, entries[kept], mentions, apart.rounds
    return Joined(apart.arguments, steps, *parts, dialog[statement], images)


def _laid_out(tables: Stacked, which: Index, images: Index) -> Joined:
    """The tables `which`, each as a dialog."""

    def taken(part: Index, lengths: Index) -> tuple[Index, Index, Index]:
        """Their rows, the dialog that each row is of, and each dialog's first row."""
        rows, owner = spans(starts(lengths)[which], lengths[which])
        return part.take(rows, 0), owner, starts(lengths[which])

    parts = map(taken, tables.parts, tables.lengths)
    steps, dialog, first_step = next(parts)
    inputs, input_dialog, first_input = next(parts)
    entries, entry_dialog, first_entry = next(parts)
    mentions, mention_dialog, _ = next(parts)
    rounds, round_dialog, _ = next(parts)
    steps[:, StepColumn.FIRST_INPUT] += first_input[dialog]
    inputs += first_step[input_dialog]
    entries[:, EntryColumn.STEP] += first_step[entry_dialog]
    mentions[:, 0] += first_entry[mention_dialog]
    mentions[:, 1] += first_step[mention_dialog]
    rounds += first_step[round_dialog]
    return Joined(tables.arguments, steps, inputs, entries, mentions, rounds, dialog, images)


def _distinct_arguments(tables: Sequence[Table]) -> tuple[tuple[Argument, ...], Index, Index]:
    """The batch's arguments, the row of each table's, and where each table's start among those.

    An open argument keeps a row of its own, for a generator to fill.
    """
    given = list(chain.from_iterable(table.arguments for table in tables))
    # Equal arguments are nearly always one object, so Python need only look at the distinct ones.
    first, which = numbered(np.fromiter(map(id, given), np.int64, len(given)))
    rows, written = np.empty_like(first), dict[Argument, int]()
    for number in np.argsort(first).tolist():
        argument = given[first[number]]
        rows[number] = -1 if argument.is_open else written.setdefault(argument, len(written))
    rows = rows[which]
    opened = np.flatnonzero(rows < 0)
    rows[opened] = len(written) + np.arange(len(opened))
    lengths = np.array([len(table.arguments) for table in tables])
    return (*written, *map(given.__getitem__, opened.tolist())), rows, starts(lengths)
