"""A batch's joined tables to one plan, by array operations."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch

from nmn_lang.backend.arrays import Index, maxima, numbered, order_of, places_in_runs, ranks, starts
from nmn_lang.backend.join import Joined
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.backend.plan import Group, NewEntries, Plan, Pools, Stage
from nmn_lang.backend.table import EntryColumn, StepColumn, Table
from nmn_lang.signatures import lookup


class _Wave(NamedTuple):
    """Calls of one module that can run at once. Waves run in this order."""

    is_context: bool
    stage: int
    has_inputs: bool
    depth: int  # minus the height
    module: str


def schedule(
    batch: Joined, *, in_turn: bool = False, done: Table | None = None, padding: Padding = UNPADDED
) -> Plan:
    """Plan a batch of dialogs, on the host.

    If the answers are known beforehand, the plan is a single stage, and may be padded. With
    `in_turn` each round is a stage, so that the model's own answer can enter the pool before the
    next. `done` is the start of a lone dialog that has been run already, and is left out.
    """
    if done is not None and len(batch.image) != 1:
        raise ValueError("only a batch of one dialog can be continued")
    if in_turn and padding.spare:
        raise ValueError("a plan that runs in turn cannot be padded")
    scheduler = _Scheduler(batch, padding)
    first_step, first_round, first_entry = (
        (len(done.steps), len(done.rounds), len(done.entries)) if done else (0, 0, 0)
    )
    waves: dict[int, list[tuple[_Wave, Index, Index]]] = defaultdict(list)
    for wave, steps, outputs in scheduler.waves(first_step, first_round, in_turn):
        waves[wave.stage * in_turn].append((wave, steps, outputs))
    entry_stage = batch.entries[:, EntryColumn.ROUND] * in_turn
    entries = np.arange(first_entry, len(batch.entries))
    mentions = np.flatnonzero(batch.mentions[:, 0] >= first_entry)
    entries_of = dict(_split(entries, entry_stage[entries]))
    mentions_of = dict(_split(mentions, entry_stage[batch.mentions[mentions, 0]]))

    stages = []
    for number in sorted({*waves, *entries_of}):
        modules: dict[str, list[tuple[_Wave, Index, Index]]] = defaultdict(list)
        for calls in waves[number]:
            modules[calls[0].module].append(calls)
        places = {module: place for place, module in enumerate(modules)}
        order = tuple(places[wave.module] for wave, _, _ in waves[number])
        new = entries_of.get(number, entries[:0]), mentions_of.get(number, mentions[:0])
        groups = tuple(map(scheduler.group, modules.values()))
        stages.append(Stage(groups, order, scheduler.new_entries(*new)))
    return Plan(tuple(stages), in_turn, scheduler.steps, scheduler.rounds, scheduler.entries)


def _likely(waves: list[_Wave]) -> Iterator[_Wave]:
    """Each kind of wave that follows a Refer, in every stage, and in one more."""
    kinds = {wave._replace(stage=0) for wave in waves if wave.stage}
    for stage in range(1, max((wave.stage for wave in waves), default=0) + 2):
        yield from (kind._replace(stage=stage) for kind in kinds)


def _split(items: Index, keys: Index) -> Iterator[tuple[int, Index]]:
    """Each distinct key with its items, both in order."""
    order = order_of(keys)
    first = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return zip(keys[order[first]].tolist(), np.split(items[order], first)[1:], strict=True)


class _Scheduler:
    def __init__(self, batch: Joined, padding: Padding) -> None:
        self._batch, self._padding = batch, padding
        self.steps = padding.size("steps", len(batch.steps))
        self.rounds = padding.size("rounds", len(batch.rounds) + padding.spare)
        self.entries = padding.size("entries", len(batch.entries) + padding.spare)
        self._step = dict(zip(StepColumn, np.ascontiguousarray(batch.steps.T), strict=True))
        self._signatures = list({a.signature.name: a.signature for a in batch.arguments}.values())
        places = {signature.name: place for place, signature in enumerate(self._signatures)}
        modules = np.array([places[argument.signature.name] for argument in batch.arguments])
        self._module = modules[self._step[StepColumn.ARGUMENT]]
        self._find = places.get("Find", -1)

        dialogs = np.arange(len(batch.image))
        self._entry_dialog = batch.dialog[batch.entries[:, EntryColumn.STEP]]
        self._first_entry = np.searchsorted(self._entry_dialog, dialogs)
        self._first_round = np.searchsorted(batch.dialog[batch.rounds], dialogs)

    def waves(
        self, first_step: int, first_round: int, in_turn: bool
    ) -> Iterator[tuple[_Wave, Index, Index]]:
        """Each wave in order, with its steps and the rows that they write."""
        batch, signatures = self._batch, self._signatures
        # A call is a step that gives a map, or a round's last step. Equal rounds each get a call.
        is_context = np.array([signature.output == "context" for signature in signatures])
        maps = first_step + np.flatnonzero(~is_context[self._module[first_step:]])
        rounds = np.arange(first_round, len(batch.rounds))
        last = batch.rounds[rounds]
        number = (rounds - self._first_round[batch.dialog[last]] + 1) * in_turn
        step, output = np.concatenate([maps, last]), np.concatenate([maps, rounds])
        stage = self._step[StepColumn.STAGE][maps]
        if not in_turn:  # rounds without a Refer then hold nothing up
            first, which = numbered(batch.dialog[maps] * (stage.max(initial=0) + 1) + stage)
            stage = places_in_runs(batch.dialog[maps[first]])[which]
        stage = np.concatenate([stage, number])
        module = self._module[step]
        has_inputs = np.array([signature.arity > 0 for signature in signatures])
        height = self._step[StepColumn.HEIGHT][step] * has_inputs[module]
        key = (stage * (height.max(initial=0) + 1) + height) * len(signatures) + module

        found: dict[_Wave, Index] = {}
        for _, calls in _split(np.arange(len(step)), key):
            call, signature = calls[0], signatures[module[calls[0]]]
            when = int(stage[call]), signature.arity > 0, -int(height[call])
            found[_Wave(signature.output == "context", *when, signature.name)] = calls
        for name in self._padding.expected(_likely(list(found))):
            if isinstance(name, _Wave):
                found.setdefault(name, step[:0])
        return ((wave, step[found[wave]], output[found[wave]]) for wave in sorted(found))

    def group(self, calls: list[tuple[_Wave, Index, Index]]) -> Group:
        batch, padding = self._batch, self._padding
        waves, steps, outputs = zip(*calls, strict=True)
        name = waves[0].module  # of a module that this batch lacks, if its waves are all padding
        signature = next((s for s in self._signatures if s.name == name), None) or lookup(name)
        assert signature is not None
        rows = _Rows(waves, list(map(len, steps)), padding)
        step = np.concatenate(steps)
        first_input = self._step[StepColumn.FIRST_INPUT][step, None]
        image = batch.image[batch.dialog[step]]

        slot, wave_slot = ranks(image), ranks(rows.wave * (image.max(initial=0) + 1) + image)
        slots = padding.size(("slots", signature.name), slot.max(initial=-1) + 1 + padding.spare)
        wave_slots = rows.sizes_for("slots", rows.largest(wave_slot + 1) + padding.spare)
        junk = self.rounds - 1 if signature.output == "context" else self.steps + 1
        return Group(
            signature,
            rows.sizes,
            rows.filled(np.concatenate(outputs), junk),
            rows.filled(batch.inputs[first_input + np.arange(signature.arity)], self.steps),
            rows.filled(image, 0),
            rows.filled(self._step[StepColumn.ARGUMENT][step], 0),
            rows.filled(slot, slots - 1),
            slots,
            rows.filled(wave_slot, np.repeat(wave_slots, rows.sizes) - 1),
            wave_slots,
            self._pools(step, rows) if signature.reads_pool else None,
        )

    def new_entries(self, entries: Index, mentions: Index) -> NewEntries:
        batch, padding = self._batch, self._padding
        number, _, is_subject = batch.entries.take(entries, 0).T
        answered = self._first_round[self._entry_dialog[entries]] + number - 1
        by, steps = batch.mentions.take(mentions, 0).T
        place = places_in_runs(by)
        count = padding.size("new entries", len(entries) + padding.spare)
        return NewEntries(
            lengthened(entries, count, self.entries - 1),
            lengthened(is_subject == 1, count),
            lengthened(np.where(is_subject * number > 0, answered, -1), count, -1),
            padding.rows("mentions", self._step[StepColumn.ARGUMENT][steps]),
            padding.rows("mentions", self._module[steps] == self._find),
            padding.rows("mentions", np.searchsorted(entries, by), count - 1),
            padding.rows("mentions", place),
            padding.size("places", place.max(initial=-1) + 1),
        )

    def _pools(self, steps: Index, rows: "_Rows") -> Pools:
        """A Refer that is padding sees the first entry of the first pool."""
        batch, padding = self._batch, self._padding
        first, dialog = numbered(batch.dialog[steps])
        size, slot = self._step[StepColumn.POOL][steps], ranks(dialog)
        # Never narrower than before, so that a late wave that few samples had is wide enough.
        widths = tuple(accumulate(rows.sizes_for("width", rows.largest(size)), max))
        last = maxima(size, dialog, len(first))[:, None] - 1
        start = self._first_entry[batch.dialog[steps[first]], None]
        entry = padding.rows("pools", start + np.minimum(np.arange(max(widths)), last))
        step, round_ = (
            torch.from_numpy(batch.entries[:, column][entry.numpy()])
            for column in (EntryColumn.STEP, EntryColumn.ROUND)
        )
        slots = padding.size("refers", slot.max(initial=-1) + 1 + padding.spare)
        return Pools(
            entry,
            step,
            round_,
            rows.filled(dialog, 0),
            rows.filled(size, 1),
            rows.filled(self._step[StepColumn.ROUND][steps], int(round_[0, 0]) + 1),
            rows.filled(slot, slots - 1),
            slots,
            widths,
        )


class _Rows:
    """Where the calls of one module stand, once each of its waves is padded."""

    def __init__(self, waves: tuple[_Wave, ...], counts: list[int], padding: Padding) -> None:
        self._waves, self._padding = waves, padding
        self.sizes = tuple(padding.size(w, max(1, n)) for w, n in zip(waves, counts, strict=True))
        self.wave = np.repeat(np.arange(len(waves)), counts)
        gaps = starts(np.subtract(self.sizes, counts))
        self._row = np.arange(len(self.wave)) + gaps[self.wave]

    def largest(self, values: Index) -> Index:
        return maxima(values, self.wave, len(self._waves))

    def sizes_for(self, name: str, needed: Index) -> tuple[int, ...]:
        return tuple(map(self._padding.size, ((name, w) for w in self._waves), needed.tolist()))

    def filled(self, column: Index, fill: int | Index) -> torch.Tensor:
        if len(column) == sum(self.sizes):
            return torch.from_numpy(column)
        result = np.full((sum(self.sizes), *column.shape[1:]), fill)
        result[self._row] = column
        return torch.from_numpy(result)
