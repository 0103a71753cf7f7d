"""Many dialogs' tables to one plan, by array operations."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from nmn_lang.backend.plan import Group, NewEntries, Plan, Stage
from nmn_lang.backend.table import Argument, EntryColumn, StepColumn, Table

Index = NDArray[np.int64]
_LAST_WAVE = np.iinfo(np.int32).max


def schedule(
    tables: Sequence[Table],
    images: Sequence[int] | Index | None = None,
    *,
    in_turn: bool = False,
    done: Table | None = None,
    device: torch.device | str = "cpu",
) -> Plan:
    """Plan a batch of dialogs. `images[i]` is the image of dialog i; by default it is image i.

    If the answers are known beforehand, the plan is a single stage. With `in_turn` each round is a
    stage, so that the model's own answer can enter the pool before the next. `done` is the start
    of a lone dialog that has been run already, and is left out.
    """
    if done is not None and len(tables) != 1:
        raise ValueError("only a batch of one dialog can be continued")
    batch = _Joined(tables, np.arange(len(tables)) if images is None else np.array(images), device)
    first_step, first_round, first_entry = (
        (len(done.steps), len(done.rounds), len(done.entries)) if done else (0, 0, 0)
    )

    # A call is a step that gives a map, or a round's last step. Equal rounds each get their call.
    maps = first_step + np.flatnonzero(~batch.is_context[first_step:])
    rounds = np.arange(first_round, len(batch.last_step))
    step = np.concatenate([maps, batch.last_step[rounds]])
    output = np.concatenate([maps, rounds])
    wave = batch.steps[maps, StepColumn.DEPTH if in_turn else StepColumn.WAVE]
    wave = np.concatenate([wave, np.full(len(rounds), _LAST_WAVE)])
    stage = np.concatenate([batch.steps[maps, StepColumn.STAGE], batch.round_number[rounds]])
    entries = np.arange(first_entry, len(batch.entries))
    mentions = np.flatnonzero(batch.mention_entry >= first_entry)

    entry_stage = batch.entries[:, EntryColumn.ROUND] * in_turn
    calls_of = dict(_split(np.arange(len(step)), stage * in_turn))
    entries_of = dict(_split(entries, entry_stage[entries]))
    mentions_of = dict(_split(mentions, entry_stage[batch.mention_entry[mentions]]))
    stages = []
    for number in sorted(calls_of | entries_of):
        groups: list[Group] = []
        waves: list[tuple[int, int]] = []
        calls = calls_of.get(number, step[:0])
        calls = calls[np.argsort(wave[calls], kind="stable")]
        for _, mine in _split(calls, batch.module[step[calls]]):
            levels, sizes = np.unique(wave[mine], return_counts=True)
            waves += [(level, len(groups)) for level in levels.tolist()]
            groups.append(batch.group(step[mine], output[mine], sizes.tolist()))
        new = batch.new_entries(entries_of.get(number, step[:0]), mentions_of.get(number, step[:0]))
        stages.append(Stage(groups, [group for _, group in sorted(waves)], new))
    counts = len(batch.steps), len(batch.last_step), len(batch.entries)
    return Plan(batch.arguments, stages, in_turn, *counts)


def _split(items: Index, keys: Index) -> Iterator[tuple[int, Index]]:
    """Each distinct key with its items, both in order."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(items[order], starts)[1:], strict=True)


def _join(arrays: Sequence[NDArray[np.int32]]) -> tuple[Index, Index, Index]:
    """The rows of all the arrays, the array that each came from, and each array's first row."""
    lengths = np.array([len(array) for array in arrays])
    owner = np.repeat(np.arange(len(arrays)), lengths)
    return np.concatenate(arrays, dtype=np.int64), owner, np.cumsum(lengths) - lengths


def _rank_within(keys: Index) -> Index:
    """For each key, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return rank


class _Joined:
    """The tables laid end to end, with every index shifted to match."""

    def __init__(self, tables: Sequence[Table], images: Index, device: torch.device | str) -> None:
        self.device = device
        self.steps, dialog, first_step = _join([t.steps for t in tables])
        self.image = images[dialog]

        inputs, input_dialog, first_input = _join([t.inputs for t in tables])
        self.inputs = inputs + first_step[input_dialog]
        self.first_input = self.steps[:, StepColumn.FIRST_INPUT] + first_input[dialog]

        rounds, round_dialog, first_round = _join([t.rounds for t in tables])
        self.last_step = rounds + first_step[round_dialog]
        self.round_number = np.arange(len(rounds)) - first_round[round_dialog] + 1

        self.entries, entry_dialog, first_entry = _join([t.entries for t in tables])
        self.entries[:, EntryColumn.STEP] += first_step[entry_dialog]
        self.first_entry = first_entry[dialog]
        number = self.entries[:, EntryColumn.ROUND]
        answered = (self.entries[:, EntryColumn.IS_SUBJECT] == 1) & (number > 0)
        self.answered_by = np.where(answered, first_round[entry_dialog] + number - 1, -1)

        mentions, mention_dialog, _ = _join([t.mentions for t in tables])
        self.mention_entry = mentions[:, 0] + first_entry[mention_dialog]
        self.mention_step = mentions[:, 1] + first_step[mention_dialog]

        self.arguments, rows, first_argument = _distinct_arguments(tables)
        self.argument = rows[self.steps[:, StepColumn.ARGUMENT] + first_argument[dialog]]
        names = [a.signature.name for a in self.arguments]
        contexts = [a.signature.output == "context" for a in self.arguments]
        self.module = np.unique(names, return_inverse=True)[1][self.argument]
        self.is_find = (np.array(names) == "Find")[self.argument]
        self.is_context = np.array(contexts)[self.argument]

    def group(self, steps: Index, output: Index, sizes: list[int]) -> Group:
        signature = self.arguments[self.argument[steps[0]]].signature
        inputs = self.inputs[self.first_input[steps, None] + np.arange(signature.arity)]
        slot = _rank_within(self.image[steps])
        columns = output, inputs, self.image[steps], self.argument[steps], slot
        output_, inputs_, image, argument, slot_ = map(self._tensor, columns)
        pool = self._tensor(self._pool(steps)) if signature.reads_pool else None
        slots = int(slot.max()) + 1
        return Group(signature, sizes, output_, inputs_, image, argument, slot_, slots, pool)

    def new_entries(self, entries: Index, mentions: Index) -> NewEntries:
        steps = self.mention_step[mentions]
        place = _rank_within(self.mention_entry[mentions])
        columns = (
            entries,
            self.entries[entries, EntryColumn.IS_SUBJECT] == 1,
            self.answered_by[entries],
            self.argument[steps],
            self.is_find[steps],
            np.searchsorted(entries, self.mention_entry[mentions]),
        )
        entry, is_subject, round_, argument, in_find, by = map(self._tensor, columns)
        places = int(place.max(initial=-1)) + 1
        return NewEntries(
            entry, is_subject, round_, argument, in_find, by, self._tensor(place), places
        )

    def _pool(self, steps: Index) -> Index:
        size = self.steps[steps, StepColumn.POOL, None]
        place = np.arange(size.max())
        valid = place < size
        entry = self.first_entry[steps, None] + place * valid  # padding repeats the first entry
        now = self.steps[steps, StepColumn.ROUND, None]
        distance = (now - self.entries[entry, EntryColumn.ROUND]) * valid
        return np.stack([entry, self.entries[entry, EntryColumn.STEP], distance], axis=1)

    def _tensor(self, array: NDArray[np.generic]) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)


def _distinct_arguments(tables: Sequence[Table]) -> tuple[tuple[Argument, ...], Index, Index]:
    """The batch's arguments, the row of each table's, and where each table's start among those.

    An open argument keeps a row of its own, for a generator to fill.
    """
    arguments: list[Argument] = []
    seen: dict[tuple[str, str | None], int] = {}
    rows: list[int] = []
    starts: list[int] = []
    for table in tables:
        starts.append(len(rows))
        for argument in table.arguments:
            row = len(arguments)
            if not argument.is_open:
                row = seen.setdefault((argument.signature.name, argument.text), row)
            if row == len(arguments):
                arguments.append(argument)
            rows.append(row)
    return tuple(arguments), np.array(rows), np.array(starts)
