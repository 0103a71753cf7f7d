"""A batch's joined tables to one plan, by array operations."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch

from nmn_lang.backend.arrays import Index, maxima, numbered, places_in_runs, ranks, split_by, starts
from nmn_lang.backend.join import Joined
from nmn_lang.backend.keys import KeyRows, key_for_each, shared_keys
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.backend.plan import Group, NewEntries, Plan, Pools, Stage
from nmn_lang.backend.table import EntryColumn, StepColumn, Table, answer_enters_key, names_things
from nmn_lang.backend.timing import Phase, timing
from nmn_lang.signatures import Signature


class _Wave(NamedTuple):
    """Calls of one module that can run at once. Waves run in this order."""

    phase: int
    stage: int
    has_inputs: bool
    depth: int
    signature: Signature

    def order(self) -> tuple[object, ...]:
        signature = self.signature
        return *self[:-1], signature.name, signature.network, signature.inputs


def schedule(
    batch: Joined,
    *,
    in_turn: bool = False,
    done: Table | None = None,
    padding: Padding = UNPADDED,
    every_key: bool = True,
    alike: Index | None = None,
) -> Plan:
    """Plan a batch of dialogs, on the host.

    If the answers are known beforehand, the plan is a single stage, and may be padded. With
    `in_turn` each round is a stage, so that the model's own answer can enter the pool before the
    next. `done` is the start of a lone dialog that has been run already, and is left out.

    Without `every_key`, the table of keys has rows only for the entries that a Refer reads. Equal
    Finds then share one, and so do the subjects of rounds that have the same number in `alike`.
    """
    if done is not None and len(batch.image) != 1:
        raise ValueError("only a batch of one dialog can be continued")
    if in_turn and padding.spare:
        raise ValueError("a plan that runs in turn cannot be padded")
    keys = key_for_each(batch) if every_key else shared_keys(batch, alike, bool(padding.spare))
    scheduler = _Scheduler(batch, keys, padding)
    waves: dict[int, list[tuple[_Wave, Index, Index]]] = defaultdict(list)
    for wave, steps, outputs in scheduler.waves(done, in_turn):
        waves[wave.stage * in_turn].append((wave, steps, outputs))
    entry_stage = batch.entries[:, EntryColumn.ROUND] * in_turn
    needs_key = keys.is_made.copy()
    needs_key[: len(done.entries) if done else 0] = False
    entries, mentions = np.flatnonzero(needs_key), np.flatnonzero(needs_key[batch.mentions[:, 0]])
    entries_of = dict(split_by(entries, entry_stage[entries]))
    mentions_of = dict(split_by(mentions, entry_stage[batch.mentions[mentions, 0]]))

    stages = []
    for number in sorted({*waves, *entries_of}):
        modules: dict[Signature, list[tuple[_Wave, Index, Index]]] = defaultdict(list)
        for calls in waves[number]:
            modules[calls[0].signature].append(calls)
        places = {module: place for place, module in enumerate(modules)}
        order = tuple(places[wave.signature] for wave, _, _ in waves[number])
        new = entries_of.get(number, entries[:0]), mentions_of.get(number, mentions[:0])
        groups = tuple(map(scheduler.group, modules.values()))
        stages.append(Stage(groups, order, scheduler.new_entries(*new)))
    return Plan(
        stages=tuple(stages),
        in_turn=in_turn,
        steps=scheduler.steps,
        rounds=scheduler.rounds,
        entries=scheduler.entries,
        largest_number=scheduler.largest_number,
    )


def _likely(waves: list[_Wave]) -> Iterator[_Wave]:
    """Each kind of wave that follows a Refer, in every stage, and in one more."""
    kinds = {wave._replace(stage=0) for wave in waves if wave.stage}
    for stage in range(1, max((wave.stage for wave in waves), default=0) + 2):
        yield from (kind._replace(stage=stage) for kind in kinds)


class _Scheduler:
    def __init__(self, batch: Joined, keys: KeyRows, padding: Padding) -> None:
        self._batch, self._key_row, self._padding = batch, keys.row, padding
        self.steps = padding.size("steps", len(batch.steps))
        self.rounds = padding.size("rounds", len(batch.rounds) + padding.spare)
        self.entries = padding.size("entries", keys.is_made.sum() + padding.spare)
        self._step = dict(zip(StepColumn, np.ascontiguousarray(batch.steps.T), strict=True))
        # Equal signatures are nearly always one object, and hashing them takes longer.
        distinct = {id(argument.signature): argument.signature for argument in batch.arguments}
        self._signatures = list(dict.fromkeys(distinct.values()))
        places = {key: self._signatures.index(signature) for key, signature in distinct.items()}
        modules = np.array([places[id(argument.signature)] for argument in batch.arguments])
        self._module = modules[self._step[StepColumn.ARGUMENT]]
        self._names_things = np.array([*map(names_things, self._signatures)])
        self._is_heard = np.array([*map(answer_enters_key, self._signatures)])
        self._numbers = np.array([-1 if s.number is None else s.number for s in self._signatures])
        self.largest_number = padding.size("largest number", self._numbers.max(initial=0))

        dialogs = np.arange(len(batch.image))
        self._entry_dialog = batch.dialog[batch.entries[:, EntryColumn.STEP]]
        self._first_entry = np.searchsorted(self._entry_dialog, dialogs)
        self._first_round = np.searchsorted(batch.dialog[batch.rounds], dialogs)

    def waves(self, done: Table | None, in_turn: bool) -> Iterator[tuple[_Wave, Index, Index]]:
        """Each wave in order, with its steps and the rows that they write."""
        batch, signatures = self._batch, self._signatures
        # A call is a step whose result is kept, or a round's last step. Equal rounds each get one.
        when = timing(batch, signatures, self._module, done)
        kept = np.flatnonzero(when.is_due)
        rounds = np.arange(len(done.rounds) if done else 0, len(batch.rounds))
        last = batch.rounds[rounds]
        number = (rounds - self._first_round[batch.dialog[last]] + 1) * in_turn
        step, output = np.concatenate([kept, last]), np.concatenate([kept, rounds])
        phase, stage = when.phase[kept], when.stage[kept]
        if not in_turn:  # rounds without a Refer then hold nothing up
            first, which = numbered(batch.dialog[kept] * (stage.max(initial=0) + 1) + stage)
            stage = places_in_runs(batch.dialog[kept[first]])[which] * (phase == Phase.MAPS)
        phase = np.concatenate([phase, np.full_like(rounds, Phase.ROUNDS)])
        stage = np.concatenate([stage, number])
        module = self._module[step]
        has_inputs = np.array([signature.arity > 0 for signature in signatures])
        depth = when.depth[step] * has_inputs[module]
        depth[len(kept) :] = 0
        least, most = depth.min(initial=0), depth.max(initial=0)
        key = (stage * (most - least + 1) + depth - least) * len(signatures) + module

        found: dict[_Wave, Index] = {}
        for _, calls in split_by(np.arange(len(step)), key * len(Phase) + phase):
            call, signature = calls[0], signatures[module[calls[0]]]
            fields = int(phase[call]), int(stage[call]), signature.arity > 0, int(depth[call])
            found[_Wave(*fields, signature)] = calls
        for name in self._padding.expected(_likely(list(found))):
            if isinstance(name, _Wave):
                found.setdefault(name, step[:0])
        in_order = sorted(found.items(), key=lambda item: item[0].order())
        return ((wave, step[calls], output[calls]) for wave, calls in in_order)

    def group(self, calls: list[tuple[_Wave, Index, Index]]) -> Group:
        batch, padding = self._batch, self._padding
        waves, steps, outputs = zip(*calls, strict=True)
        signature = waves[0].signature
        rows = _Rows(waves, list(map(len, steps)), padding)
        step = np.concatenate(steps)
        first_input = self._step[StepColumn.FIRST_INPUT][step, None]
        inputs = batch.inputs[first_input + np.arange(signature.arity)]
        image = batch.image[batch.dialog[step]]

        slot, wave_slot = ranks(image), ranks(rows.wave * (image.max(initial=0) + 1) + image)
        slots = padding.size(("slots", signature.name), slot.max(initial=-1) + 1 + padding.spare)
        wave_slots = rows.sizes_for("slots", rows.largest(wave_slot + 1) + padding.spare)
        ends_round = tuple(wave.phase == Phase.ROUNDS for wave in waves)
        junk: int | Index = self.steps + 1
        if padding.spare:
            junk = np.repeat(np.where(ends_round, self.rounds - 1, junk), rows.sizes)
        numbers = None
        if signature.takes_context:
            numbers = rows.filled(self._numbers[self._module[inputs]], -1)
        return Group(
            signature=signature,
            sizes=rows.sizes,
            ends_round=ends_round,
            output=rows.filled(np.concatenate(outputs), junk),
            inputs=rows.filled(inputs, self.steps),
            numbers=numbers,
            image=rows.filled(image, 0),
            argument=rows.filled(self._step[StepColumn.ARGUMENT][step], 0),
            slot=rows.filled(slot, slots - 1),
            slots=slots,
            wave_slot=rows.filled(wave_slot, np.repeat(wave_slots, rows.sizes) - 1),
            wave_slots=wave_slots,
            pools=self._pools(step, rows) if signature.reads_pool else None,
        )

    def new_entries(self, entries: Index, mentions: Index) -> NewEntries:
        batch, padding = self._batch, self._padding
        number, _, is_subject = batch.entries.take(entries, 0).T
        answered = self._first_round[self._entry_dialog[entries]] + number - 1
        is_heard = is_subject * number > 0
        is_heard[is_heard] = self._is_heard[self._module[batch.rounds[answered[is_heard]]]]
        by, steps = batch.mentions.take(mentions, 0).T
        place = places_in_runs(by)
        count = padding.size("new entries", len(entries) + padding.spare)
        return NewEntries(
            lengthened(self._key_row[entries], count, self.entries - 1),
            lengthened(is_subject == 1, count),
            lengthened(np.where(is_heard, answered, -1), count, -1),
            padding.rows("mentions", self._step[StepColumn.ARGUMENT][steps]),
            padding.rows("mentions", self._names_things[self._module[steps]]),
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
            torch.from_numpy(self._key_row[entry.numpy()]),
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
