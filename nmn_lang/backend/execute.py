"""Runs a plan: hoisted work once, then waves of cheap algebra on maps, then the contexts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from nmn_lang.backend.calls import (
    Calls,
    Entries,
    Images,
    Pool,
    PoolKeys,
    Trace,
    projection,
    projection_of_some,
    projector,
    read_pool,
)
from nmn_lang.backend.fuzzy.algebra import as_algebra
from nmn_lang.backend.plan import Group, NewEntries, Plan, Pools, Stage
from nmn_lang.backend.reader import Reader, is_large
from nmn_lang.backend.store import Store
from nmn_lang.backend.values import Candidates, ContextFormat, ValueStore, aligned, certain
from nmn_lang.signatures import Signature

_NO_NETWORK = nn.Module()  # a number's


class AnswerHistory(NamedTuple):
    """The rounds' answers, from a fixed list, for the keys of the pool's entries."""

    vectors: Tensor  # [a, T] a text vector for each answer of the list
    # Each round's row of `vectors`: [rounds] if the answers are known beforehand, or for a plan
    # that runs in turn a function from contexts [n, C] to rows [n].
    chosen: Tensor | Callable[[Tensor], Tensor]
    questions: Tensor | None = None  # [rounds, Q] encoded, if the keys read them too


# In place of an `AnswerHistory` where answers come from no list, for a plan that runs in turn. From
# new entries' contexts [e, C] and rounds [e] (-1 for none) to their answers' vectors [e, T].
AnswerEncoder = Callable[[Tensor, Tensor], Tensor]


class _Wave(NamedTuple):
    """The calls of one module that run at once."""

    calls: Calls
    output: Tensor  # [n] as in `Group`
    inputs: list[Tensor]  # each [n] steps
    rounds: int  # as in `Group`


class PlanRun:
    """The state of one plan while it runs. `Executor.run_plan` explains the arguments."""

    def __init__(
        self,
        plan: Plan,
        *,
        nets: Mapping[str, nn.Module],
        pool_keys: PoolKeys | None,
        key_size: int,
        context_size: int,
        context_format: ContextFormat,
        candidates: Candidates | None,
        images: Images,
        texts: Tensor,
        strings: Sequence[str | None],
        earlier: Trace | None,
        replaced: Tensor | None,
    ) -> None:
        self._plan, self._nets, self._pool_keys = plan, nets, pool_keys
        self._images, self._texts, self._strings = images, texts, strings
        self._projected: dict[nn.Module, tuple[Tensor, ...]] = {}
        self._reader = Reader()
        positions = images.features.shape[1]
        self._store = Store(plan.steps, positions, texts, earlier.maps if earlier else None)
        self._contexts = texts.new_zeros(plan.rounds, context_size)
        self._format, self._candidates = context_format, candidates
        self._numbers = max(positions, plan.largest_number) + 1  # a number's columns
        self._values = ValueStore(plan, self._numbers, texts, earlier.values if earlier else {})
        self._keys = texts.new_zeros(plan.entries, key_size)
        self._referred = list(earlier.referred) if earlier else []
        self._replaced = replaced
        self._computed = None if replaced is None else torch.zeros_like(replaced)
        if earlier is not None:
            self._contexts[: len(earlier.contexts)] = earlier.contexts
            self._keys[: len(earlier.keys)] = earlier.keys

    def run(self, history: AnswerHistory | AnswerEncoder | None) -> Trace:
        plan = self._plan
        is_live = callable(history.chosen if isinstance(history, AnswerHistory) else history)
        if history is not None and is_live != plan.in_turn:
            raise ValueError("a plan runs in turn exactly when its answers come from a function")
        for stage in plan.stages:
            if not plan.in_turn:
                self._add_keys(stage.entries, history)
            self._run_waves(stage)
            if plan.in_turn:
                self._add_keys(stage.entries, history)
        return Trace(
            maps=self._store.rows(),
            contexts=self._contexts,
            keys=self._keys,
            referred=self._referred,
            computed=self._computed,
            values=self._values.tables(),
            value_row=plan.value_row[: plan.steps],
        )

    def _add_keys(self, new: NewEntries, history: AnswerHistory | AnswerEncoder | None) -> None:
        if self._pool_keys is None or not len(new.entry):
            return

        def of_round(table: Tensor) -> Tensor:
            """Each entry's row of a table over rounds; 0 for an entry that no round answered."""
            return _after_zeros(table).index_select(0, new.round + 1)

        questions = None
        if history is None:
            vectors, row = self._texts[:0], torch.full_like(new.round, -1)
        elif isinstance(history, AnswerHistory):
            vectors, chosen, questions = history
            row = chosen(of_round(self._contexts)) if callable(chosen) else of_round(chosen)
        else:
            vectors = history(of_round(self._contexts), new.round)
            row = torch.arange(len(vectors), device=vectors.device)
        entries = Entries(
            is_subject=new.is_subject,
            answers=_after_zeros(vectors),
            answer=(row + 1) * (new.round >= 0),
            texts=self._texts,
            argument=new.argument,
            in_find=new.in_find,
            entry=new.mentioned_by,
            place=new.place,
            places=new.places,
            question=None if questions is None else of_round(questions),
            all_strings=self._strings,
        )
        keys = self._pool_keys(entries)
        table = self._keys if keys.is_floating_point() else self._keys.to(keys.dtype)
        self._keys = _put(table, new.entry, keys)

    def _run_waves(self, stage: Stage) -> None:
        waves = [self._waves_of(group) for group in stage.groups]
        ended = []  # rounds and their contexts
        for place in stage.order:
            signature = stage.groups[place].signature
            if signature.output == "attention":
                self._make_maps(signature, next(waves[place]))
            else:
                ended += self._make_contexts(signature, next(waves[place]))
        if ended:
            rounds, contexts = zip(*ended, strict=True)
            width = max(context.shape[1] for context in contexts)
            joined = torch.cat([_padded(context, width) for context in contexts])
            self._contexts = _put(self._contexts, torch.cat(rounds), joined)

    def _make_maps(self, signature: Signature, wave: _Wave) -> None:
        net, calls, output = self._nets[signature.network], wave.calls, wave.output
        if self._images.valid is None and self._replaced is None and (algebra := as_algebra(net)):
            self._store.combine(algebra, output, wave.inputs)
            return
        result = self._call(signature, wave)
        if calls.pool is not None:  # eq. 3
            self._referred.append((output, result))
            result = getattr(net, "read_pool", read_pool)(calls, result)
        if self._images.valid is not None:
            result = result * self._images.valid.index_select(0, calls.image)
        if self._replaced is not None and self._computed is not None:
            self._computed = _put(self._computed, output, result)
            replacement = self._replaced.index_select(0, output)
            result = result.where(replacement.isnan(), replacement)
        self._store.write(output, result)

    def _make_contexts(self, signature: Signature, wave: _Wave) -> list[tuple[Tensor, Tensor]]:
        """Keep the values that other steps read. Returns the rounds that end, if any do."""
        steps = rounds = wave.output
        read = last = self._call(signature, wave)
        sizes = len(steps) - wave.rounds, wave.rounds
        if all(sizes):
            (steps, rounds), (read, last) = (x.split_with_sizes(sizes) for x in (steps, read))
        if sizes[0]:
            value = self._format.to_value(signature, wave.calls, read)
            self._values.write(signature.type, steps, value)
        return [(rounds, self._format.to_context(signature, last))] if wave.rounds else []

    def _call(self, signature: Signature, wave: _Wave) -> Tensor:
        """Read a wave's inputs, and run its module."""
        if signature.number is not None:  # a round that is only a number
            return certain(
                torch.full_like(wave.output, signature.number), self._numbers, self._texts
            )
        calls = wave.calls
        if signature.takes_context:
            calls, inputs = self._typed_inputs(signature, wave)
        else:
            inputs = self._store.read(*wave.inputs) if wave.inputs else ()
        result: Tensor = self._nets[signature.network](calls, *inputs)
        return result

    def _typed_inputs(self, signature: Signature, wave: _Wave) -> tuple[Calls, Sequence[Tensor]]:
        """The maps and values that a wave takes, and its calls with the attributes' candidates."""
        read = {}  # all inputs of a type are read at once
        for type_ in dict.fromkeys(signature.inputs):
            steps = [s for s, t in zip(wave.inputs, signature.inputs, strict=True) if t == type_]
            reader = self._store.read if type_ == "attention" else partial(self._values.read, type_)
            read[type_] = iter(reader(*steps))
        inputs = [next(read[type_]) for type_ in signature.inputs]
        places = [place for place, type_ in enumerate(signature.inputs) if type_ == "attribute"]
        if not places:
            return wave.calls, inputs
        words: Sequence[Sequence[str]] = [self._format.candidates] * len(wave.output)
        if self._candidates is not None:
            own = [[*map(self._candidates, wave.inputs[place].tolist())] for place in places]
            attributes, words = aligned([inputs[place] for place in places], own)
            for place, attribute in zip(places, attributes, strict=True):
                inputs[place] = attribute
        return replace(wave.calls, candidates=words), inputs

    def _waves_of(self, group: Group) -> Iterator[_Wave]:
        """Hoist once for the whole group, and then yield its waves."""
        net, pools = self._net(group.signature), group.pools
        if projector(net) not in self._projected:
            self._projected[projector(net)] = self._projection(projector(net))
        calls_of = partial(
            Calls,
            self._images,
            self._texts,
            projected=self._projected[projector(net)],
            all_strings=self._strings,
            signature=group.signature,
            reader=self._reader,
            own_texts=group.own_texts,
        )
        whole_pool = self._whole_pool(pools) if pools else None
        hoisted_parts = None
        if hoist := getattr(net, "hoist", None):
            whole = calls_of(group.image, group.argument, group.slot, group.slots, pool=whole_pool)
            hoisted_parts = _by_wave(hoist(whole), group.sizes)

        columns = group.image, group.argument, group.wave_slot, group.output, *group.inputs
        rows = zip(*(_by_wave(column, group.sizes) for column in columns), strict=True)
        wave_pools = (
            self._wave_pools(pools, whole_pool, group.sizes) if pools and whole_pool else None
        )
        for wave, (image, argument, slot, output, *inputs) in enumerate(rows):
            hoisted = hoisted_parts[wave] if hoisted_parts else None
            pool = next(wave_pools) if wave_pools else None
            if hoisted is not None and pool is not None:
                hoisted = hoisted[:, : pool.distance.shape[1]]
            size, rounds = group.sizes[wave], group.rounds[wave]
            calls = calls_of(
                image,
                argument,
                slot,
                group.wave_slots[wave],
                pool=pool,
                hoisted=hoisted,
                rows=output if rounds in (0, size) else None,
                ends_round=rounds == size,
            )
            yield _Wave(calls, output, inputs, rounds)

    def _projection(self, net: nn.Module) -> tuple[Tensor, ...]:
        """A module that `projects_each_image` from its features alone skips those that none reads.

        A GPU projects them all, since it would have to wait for their number.
        """
        features, may_skip = self._images.features, getattr(net, "projects_each_image", False)
        if not (may_skip and features.is_cpu and is_large(features)):
            return projection(net, self._images)
        groups = (group for stage in self._plan.stages for group in stage.groups)
        read = [group.image for group in groups if projector(self._net(group.signature)) is net]
        return projection_of_some(net, self._images, torch.cat(read))

    def _net(self, signature: Signature) -> nn.Module:
        return self._nets[signature.network] if signature.number is None else _NO_NETWORK

    def _whole_pool(self, pools: Pools) -> Pool:
        valid = torch.arange(pools.entry.shape[1], device=pools.size.device) < pools.size[:, None]
        distance = (pools.now[:, None] - pools.round.index_select(0, pools.dialog)) * valid
        # Later rounds write to the table, while a gradient may still need it as it is now.
        keys = self._keys.clone() if self._plan.in_turn and torch.is_grad_enabled() else self._keys
        return Pool(keys, pools.entry, pools.dialog, pools.slot, pools.slots, distance)

    def _wave_pools(self, pools: Pools, whole: Pool, sizes: tuple[int, ...]) -> Iterator[Pool]:
        """Each wave's pool, no wider than it needs. Its maps are read when it is asked for."""
        columns = pools.dialog, pools.slot, whole.distance, pools.step.index_select(0, pools.dialog)
        rows = zip(pools.widths, *(_by_wave(column, sizes) for column in columns), strict=True)
        for width, dialog, slot, distance, step in rows:
            (maps,) = self._store.read(step[:, :width])
            yield Pool(
                all_keys=whole.all_keys,
                entry=pools.entry[:, :width],
                dialog=dialog,
                slot=slot,
                slots=pools.slots,
                distance=distance[:, :width],
                maps=maps,
            )


def _by_wave(rows: Tensor, sizes: tuple[int, ...]) -> Sequence[Tensor]:
    return rows.split_with_sizes(sizes) if len(sizes) > 1 else (rows,)


def _after_zeros(table: Tensor) -> Tensor:
    return torch.cat([table.new_zeros(1, *table.shape[1:]), table])


def _padded(table: Tensor, width: int) -> Tensor:
    return pad(table, (0, width - table.shape[1])) if width > table.shape[1] else table


def _put(table: Tensor, rows: Tensor, values: Tensor) -> Tensor:
    """Write rows of a table, in place if it is wide enough. The narrower side is padded with 0."""
    table, values = _padded(table, values.shape[1]), _padded(values, table.shape[1])
    return table.index_copy_(0, rows, values.to(table.dtype))  # autocast may have narrowed them
