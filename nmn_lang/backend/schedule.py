"""A batch's joined tables to one plan, by array operations."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch

from nmn_lang.backend.arrays import Index, places_in_runs, split_by
from nmn_lang.backend.groups import make_groups
from nmn_lang.backend.join import Joined
from nmn_lang.backend.keys import KeyRows, key_for_each, shared_keys
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.backend.plan import SPARE_MAPS, Group, NewEntries, Plan, Stage
from nmn_lang.backend.table import EntryColumn, StepColumn, Table, answer_enters_key, names_things
from nmn_lang.backend.timing import turn_of
from nmn_lang.backend.waves import Wave, sort_calls


def schedule(
    batch: Joined,
    *,
    in_turn: bool = False,
    done: Table | None = None,
    padding: Padding = UNPADDED,
    every_key: bool = True,
    alike: Index | None = None,
    mixed: bool = False,
) -> Plan:
    """Plan a batch of dialogs, on the host.

    If the answers are known beforehand, the plan is a single stage, and may be padded. With
    `in_turn` each round is a stage, so that the model's own answer can enter the pool before the
    next. `done` is the start of a lone dialog that has been run already, and is left out.

    Without `every_key`, the table of keys has rows only for the entries that a Refer reads. Equal
    Finds then share one, and so do the subjects of rounds that have the same number in `alike`.

    If `mixed`, a module's calls that end rounds may share a wave with those that other steps read.
    """
    if done is not None and len(batch.image) != 1:
        raise ValueError("only a batch of one dialog can be continued")
    if in_turn and padding.spare:
        raise ValueError("a plan that runs in turn cannot be padded")
    keys = key_for_each(batch) if every_key else shared_keys(batch, alike, bool(padding.spare))
    scheduler = _Scheduler(batch, keys, padding)
    groups: dict[int, list[Group]] = defaultdict(list)  # by stage
    waves: dict[int, list[tuple[Wave, int]]] = defaultdict(list)  # with their groups' places
    for group, own in scheduler.groups(in_turn=in_turn, done=done, mixed=mixed and not in_turn):
        number = own[0].stage * in_turn
        waves[number] += ((wave, len(groups[number])) for wave in own)
        groups[number].append(group)
    entry_stage = batch.entries[:, EntryColumn.ROUND] * in_turn
    needs_key = keys.is_made.copy()
    needs_key[: len(done.entries) if done else 0] = False
    entries, mentions = np.flatnonzero(needs_key), np.flatnonzero(needs_key[batch.mentions[:, 0]])
    entries_of = dict(split_by(entries, entry_stage[entries]))
    mentions_of = dict(split_by(mentions, entry_stage[batch.mentions[mentions, 0]]))

    stages = []
    for number in sorted({*groups, *entries_of}):
        order = tuple(place for _, place in sorted(waves[number], key=lambda w: w[0].order()))
        new = entries_of.get(number, entries[:0]), mentions_of.get(number, mentions[:0])
        stages.append(Stage(tuple(groups[number]), order, scheduler.new_entries(*new)))
    values, value_row = scheduler.value_rows()
    return Plan(
        stages=tuple(stages),
        in_turn=in_turn,
        steps=scheduler.steps,
        rounds=scheduler.rounds,
        entries=scheduler.entries,
        values=values,
        value_row=value_row,
        numbers=scheduler.numbers(),
        largest_number=scheduler.largest_number,
    )


class _Scheduler:
    def __init__(self, batch: Joined, keys: KeyRows, padding: Padding) -> None:
        self._batch, self._key_row, self._padding = batch, keys.row, padding
        self.steps = padding.size("steps", len(batch.steps))
        self.rounds = padding.size("rounds", len(batch.rounds) + padding.spare)
        self.entries = padding.size("entries", keys.is_made.sum() + padding.spare)
        self._argument = batch.steps[:, StepColumn.ARGUMENT]
        # Equal signatures are nearly always one object, and hashing them takes longer.
        distinct = {id(argument.signature): argument.signature for argument in batch.arguments}
        self._signatures = sorted(dict.fromkeys(distinct.values()), key=turn_of)
        numbers = {signature: place for place, signature in enumerate(self._signatures)}
        places = {key: numbers[signature] for key, signature in distinct.items()}
        modules = np.array([places[id(argument.signature)] for argument in batch.arguments])
        self._module = modules[self._argument]
        self._names_things = np.array([*map(names_things, self._signatures)])
        self._is_heard = np.array([*map(answer_enters_key, self._signatures)])
        self._numbers = np.array([-1 if s.number is None else s.number for s in self._signatures])
        self.largest_number = padding.size("largest number", self._numbers.max(initial=0))

    def groups(
        self, *, in_turn: bool, done: Table | None, mixed: bool
    ) -> Iterator[tuple[Group, list[Wave]]]:
        """Each group of the plan, with its waves."""
        batch, padding = self._batch, self._padding
        calls = sort_calls(
            batch,
            self._signatures,
            self._module,
            in_turn=in_turn,
            done=done,
            padding=padding,
            mixed=mixed,
        )
        return make_groups(
            batch,
            calls,
            key_row=self._key_row,
            steps=self.steps,
            rounds=self.rounds,
            in_turn=in_turn,
            padding=padding,
        )

    def numbers(self) -> torch.Tensor:
        """`Plan.numbers`."""
        steps = np.flatnonzero((self._numbers >= 0).take(self._module))
        written = self._numbers[self._module[steps]]
        columns = (
            self._padding.rows("numbers", steps, self.steps + 1),
            self._padding.rows("numbers", written),
        )
        return torch.stack(columns, 1)

    def value_rows(self) -> tuple[int, torch.Tensor]:
        """`Plan.values` and `Plan.value_row`."""
        is_context = np.array([s.output == "context" for s in self._signatures]).take(self._module)
        values = self._padding.size("values", is_context.sum())
        rows = np.zeros(self.steps + SPARE_MAPS, np.int64)
        rows[np.flatnonzero(is_context)] = np.arange(is_context.sum())
        rows[self.steps :] = values + np.arange(SPARE_MAPS)
        return values, torch.from_numpy(rows)

    def new_entries(self, entries: Index, mentions: Index) -> NewEntries:
        batch, padding = self._batch, self._padding
        number, step, is_subject = batch.entries.take(entries, 0).T
        answered = np.searchsorted(batch.dialog[batch.rounds], batch.dialog[step]) + number - 1
        is_heard = is_subject * number > 0
        is_heard[is_heard] = self._is_heard[self._module[batch.rounds[answered[is_heard]]]]
        by, steps = batch.mentions.take(mentions, 0).T
        place = places_in_runs(by)
        count = padding.size("new entries", len(entries) + padding.spare)
        return NewEntries(
            lengthened(self._key_row[entries], count, self.entries - 1),
            lengthened(is_subject == 1, count),
            lengthened(np.where(is_heard, answered, -1), count, -1),
            padding.rows("mentions", self._argument[steps]),
            padding.rows("mentions", self._names_things[self._module[steps]]),
            padding.rows("mentions", np.searchsorted(entries, by), count - 1),
            padding.rows("mentions", place),
            padding.size("places", place.max(initial=-1) + 1),
        )
