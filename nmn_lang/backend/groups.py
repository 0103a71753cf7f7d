"""From a batch's sorted calls to the tensors of a plan's groups, padded if need be."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import TypeVar

import numpy as np
import torch

from nmn_lang.backend.arrays import Index, maxima, numbered, ranks, starts
from nmn_lang.backend.join import Joined
from nmn_lang.backend.padding import Padding
from nmn_lang.backend.plan import Group, Pools
from nmn_lang.backend.table import EntryColumn, StepColumn
from nmn_lang.backend.waves import Part, SortedCalls, Wave

T = TypeVar("T")


def make_groups(
    batch: Joined,
    calls: SortedCalls,
    *,
    key_row: Index,
    steps: int,
    rounds: int,
    in_turn: bool,
    padding: Padding,
) -> Iterator[tuple[Group, list[Wave]]]:
    """Each group with its waves. `steps` and `rounds` are the plan's, and `key_row` each entry's.

    The columns are made for all calls at once, and each group gets slices of them.
    """
    rows, step = _Rows(calls.parts, calls.counts, padding), calls.step
    waves, wave_of = _runs([part.wave for part in calls.parts])
    groups, group_of = _runs([(p.wave.stage * in_turn, p.wave.signature) for p in calls.parts])
    image = batch.image[batch.dialog[step]]
    slot, slots = rows.slots(image, group_of, [signature.name for _, signature in groups])
    wave_slot, wave_slots = rows.slots(image, wave_of, waves)
    ends_round = np.array([part.ends_round for part in calls.parts], bool)
    first_input = batch.steps[:, StepColumn.FIRST_INPUT][step]
    every_input = np.append(batch.inputs, 0)
    columns = [
        rows.filled(calls.output, np.where(ends_round, rounds - 1, steps + 1)),
        rows.filled(image, 0),
        rows.filled(batch.steps[:, StepColumn.ARGUMENT][step], 0),
        slot,
        wave_slot,
    ]
    for place in range(max((signature.arity for _, signature in groups), default=0)):
        # A call with fewer inputs gets another's here, which its group leaves out.
        columns.append(rows.filled(every_input.take(first_input + place, mode="clip"), steps))

    def totals(of_part: Sequence[int] | Index, owner: Index) -> list[int]:
        return list(map(int, np.bincount(owner, of_part)))

    sizes, ending = totals(rows.sizes, wave_of), totals(rows.sizes * ends_round, wave_of)
    lengths = totals(rows.sizes, group_of)
    first_part = np.searchsorted(group_of, np.arange(len(groups) + 1)).tolist()
    first_call = list(accumulate(calls.counts, initial=0))
    slices = zip(*(column.split_with_sizes(lengths) for column in columns), strict=True)
    for number, (output, own_image, argument, slot, wave_slot, *inputs) in enumerate(slices):
        start, end = first_part[number : number + 2]
        signature, own = groups[number][1], slice(wave_of[start], wave_of[end - 1] + 1)
        pools = None
        if signature.reads_pool:
            refers = _Rows(calls.parts[start:end], calls.counts[start:end], padding)
            pools = _pools(batch, step[first_call[start] : first_call[end]], refers, key_row)
        group = Group(
            signature=signature,
            sizes=tuple(sizes[own]),
            rounds=tuple(ending[own]),
            output=output,
            inputs=tuple(inputs[: signature.arity]),
            image=own_image,
            argument=argument,
            own_texts=None if padding.spare else _covering(argument.numpy()),
            slot=slot,
            slots=slots[number],
            wave_slot=wave_slot,
            wave_slots=tuple(wave_slots[own]),
            pools=pools,
        )
        yield group, waves[own]


def _runs(items: list[T]) -> tuple[list[T], Index]:
    """One item for each run of equal ones, and each item's run."""
    runs = [list(run) for _, run in groupby(items)]
    return [run[0] for run in runs], np.repeat(np.arange(len(runs)), [*map(len, runs)] or 0)


def _covering(rows: Index) -> range:
    return range(rows.min(), rows.max() + 1)


def _pools(batch: Joined, steps: Index, rows: "_Rows", key_row: Index) -> Pools:
    """A Refer that is padding sees the first entry of the first pool."""
    padding = rows.padding
    first, dialog = numbered(batch.dialog[steps])
    size, slot = batch.steps[:, StepColumn.POOL][steps], ranks(dialog)
    needed = maxima(size, rows.part, len(rows.parts)).tolist()
    # Never narrower than before, so that a late wave that few samples had is wide enough.
    widths = tuple(accumulate(map(padding.size, (("width", p) for p in rows.parts), needed), max))
    last = maxima(size, dialog, len(first))[:, None] - 1
    entry_dialog = batch.dialog[batch.entries[:, EntryColumn.STEP]]
    start = np.searchsorted(entry_dialog, batch.dialog[steps[first]])[:, None]
    entry = padding.rows("pools", start + np.minimum(np.arange(max(widths)), last)).numpy()
    round_ = batch.entries[:, EntryColumn.ROUND][entry]
    slots = padding.size("refers", slot.max(initial=-1) + 1 + padding.spare)
    return Pools(
        entry=torch.from_numpy(key_row[entry]),
        step=torch.from_numpy(batch.entries[:, EntryColumn.STEP][entry]),
        round=torch.from_numpy(round_),
        dialog=rows.filled(dialog, 0),
        size=rows.filled(size, 1),
        now=rows.filled(batch.steps[:, StepColumn.ROUND][steps], int(round_[0, 0]) + 1),
        slot=rows.filled(slot, slots - 1),
        slots=slots,
        widths=widths,
    )


class _Rows:
    """Where the calls of some parts stand, once each part is padded."""

    def __init__(self, parts: list[Part], counts: list[int], padding: Padding) -> None:
        self.parts, self.padding = parts, padding
        self.sizes = tuple(padding.size(p, max(1, n)) for p, n in zip(parts, counts, strict=True))
        self.part = np.repeat(np.arange(len(parts)), counts or 0)  # each call's

    def filled(self, column: Index, fill: int | Index) -> torch.Tensor:
        """A value for each call, with `fill`, or each part's own, in the rows that are padding."""
        if len(column) == sum(self.sizes):
            return torch.from_numpy(column)
        result = np.broadcast_to(fill, len(self.sizes)).repeat(self.sizes)
        result[starts(np.array(self.sizes))[self.part] + ranks(self.part)] = column
        return torch.from_numpy(result)

    def slots(
        self, image: Index, owner_of: Index, owners: Sequence[Hashable]
    ) -> tuple[torch.Tensor, list[int]]:
        """Number the calls that share an image and an owner, such as their parts' wave.

        Also returns how many numbers each owner needs. Padding gets a spare one.
        """
        owner, padding = owner_of[self.part], self.padding
        slot = ranks(owner * (image.max(initial=0) + 1) + image)
        needed = (maxima(slot + 1, owner, len(owners)) + padding.spare).tolist()
        slots = list(map(padding.size, (("slots", name) for name in owners), needed))
        return self.filled(slot, np.array(slots, np.int64)[owner_of] - 1), slots
