"""Runs a plan: hoisted work once, then waves of cheap algebra on maps, then the contexts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from nmn_lang.backend.calls import Calls, Entries, Images, Library, Pool, Trace
from nmn_lang.backend.plan import Group, NewEntries, Plan, Pools, Stage
from nmn_lang.backend.store import Store


class AnswerHistory(NamedTuple):
    """The answers that enter the pool."""

    answers: Tensor  # [a, T] as text vectors
    # Each round's row of those: [rounds], if they are known beforehand, or for a plan that runs in
    # turn a function from contexts [n, C] to [n].
    said: Tensor | Callable[[Tensor], Tensor]
    questions: Tensor | None = None  # [rounds, Q] for the library, to make the subjects' keys


# In place of `Heard`, for a plan that runs in turn: from new entries' contexts [e, C] and rounds
# [e] (-1 where there is none) to their answers as text vectors [e, T].
Listener = Callable[[Tensor, Tensor], Tensor]


def execute(
    plan: Plan,
    library: Library,
    images: Images,
    texts: Tensor,
    history: AnswerHistory | Listener,
    done: Trace | None = None,
    given: Tensor | None = None,
) -> Trace:
    """Run a plan, differentiably. `texts` [arguments, T] has a vector for each of the batch's.

    `done` is the trace of the part that the plan leaves out; it is not changed. `given`
    [steps, N] has maps to put in the place of the modules' own, and NaN for the other steps.
    """
    if (not isinstance(history, AnswerHistory) or callable(history.said)) != plan.in_turn:
        raise ValueError("a plan runs in turn exactly when what is said is a function")
    run = _Run(plan, library, images, texts, done, given)
    for stage in plan.stages:
        if not plan.in_turn:
            run.remember(stage.entries, history)
        run.waves(stage)
        if plan.in_turn:
            run.remember(stage.entries, history)
    return Trace(run.store.maps(), run.contexts, run.keys, run.referred, run.computed)


class _Run:
    def __init__(
        self,
        plan: Plan,
        library: Library,
        images: Images,
        texts: Tensor,
        done: Trace | None,
        given: Tensor | None,
    ) -> None:
        self._library, self._images, self._texts = library, images, texts
        self._projected: dict[str, tuple[Tensor, ...]] = {}
        self.store = Store(plan.steps, images.features.shape[1], texts, done.maps if done else None)
        self.contexts = texts.new_zeros(plan.rounds, library.context_size)
        self.keys = texts.new_zeros(plan.entries, library.key_size)
        self.referred = list(done.referred) if done else []
        self._given, self.computed = given, None if given is None else torch.zeros_like(given)
        if done is not None:
            self.contexts[: len(done.contexts)] = done.contexts
            self.keys[: len(done.keys)] = done.keys

    def remember(self, new: NewEntries, history: AnswerHistory | Listener) -> None:
        """Give the new entries their keys."""
        if not len(new.entry):
            return

        def of_round(table: Tensor) -> Tensor:
            """0 for an entry that is not a round's."""
            return _after_zeros(table).index_select(0, new.round + 1)

        if isinstance(history, AnswerHistory):
            answers, said, questions = history
            answer = said(of_round(self.contexts)) if callable(said) else of_round(said)
        else:
            answers, questions = history(of_round(self.contexts), new.round), None
            answer = torch.arange(len(answers), device=answers.device)
        entries = Entries(
            new.is_subject,
            _after_zeros(answers),
            (answer + 1) * (new.round >= 0),
            self._texts,
            new.argument,
            new.in_find,
            new.mentioned_by,
            new.place,
            new.places,
            None if questions is None else of_round(questions),
        )
        _put(self.keys, new.entry, self._library.pool_keys(entries))

    def waves(self, stage: Stage) -> None:
        waves = [self._calls(group) for group in stage.groups]
        for place in stage.order:
            signature = stage.groups[place].signature
            calls, output, inputs = next(waves[place])
            maps = self.store.read(*inputs) if inputs else ()
            result = self._library.net(signature.name)(calls, *maps)
            if signature.output == "context":
                _put(self.contexts, output, result)
                continue
            if calls.pool is not None:  # eq. 3
                self.referred.append((output, result))
                result = (result[..., None] * calls.pool.maps).sum(1)
            if self._images.valid is not None:
                result = result * self._images.valid.index_select(0, calls.image)
            if self._given is not None and self.computed is not None:
                _put(self.computed, output, result)
                given = self._given.index_select(0, output)
                result = result.where(given.isnan(), given)
            self.store.write(output, result)

    def _calls(self, group: Group) -> Iterator[tuple[Calls, Tensor, list[Tensor]]]:
        """Hoist once for the whole group; then yield each wave's calls, output rows and inputs."""
        name, shared = group.signature.name, (self._images, self._texts)
        net, pools = self._library.net(name), group.pools
        if name not in self._projected:
            project = getattr(net, "project", None)
            self._projected[name] = project(self._images) if project else ()
        projected, pool = self._projected[name], self._pool(pools) if pools else None
        whole = Calls(*shared, group.image, group.argument, group.slot, group.slots, pool)
        hoist = getattr(net, "hoist", None)
        parts = hoist(replace(whole, projected=projected)).split(group.sizes) if hoist else None

        columns = group.image, group.argument, group.wave_slot, group.output, *group.inputs.T
        rows = zip(*(column.split_with_sizes(group.sizes) for column in columns), strict=True)
        seen = self._wave_pools(pools, pool, group.sizes) if pools and pool else None
        for wave, (image, argument, slot, output, *inputs) in enumerate(rows):
            hoisted, own = parts[wave] if parts else None, next(seen) if seen else None
            if hoisted is not None and own is not None:
                hoisted = hoisted[:, : own.distance.shape[1]]
            slots = group.wave_slots[wave]
            calls = Calls(*shared, image, argument, slot, slots, own, hoisted, projected)
            yield calls, output, inputs

    def _pool(self, pools: Pools) -> Pool:
        valid = torch.arange(pools.entry.shape[1], device=pools.size.device) < pools.size[:, None]
        distance = (pools.now[:, None] - pools.round.index_select(0, pools.dialog)) * valid
        return Pool(self.keys, pools.entry, pools.dialog, pools.slot, pools.slots, distance)

    def _wave_pools(self, pools: Pools, whole: Pool, sizes: tuple[int, ...]) -> Iterator[Pool]:
        """Each wave's pool, no wider than it needs. Its maps are read when it is asked for."""
        columns = pools.dialog, pools.slot, whole.distance, pools.step.index_select(0, pools.dialog)
        rows = zip(
            pools.widths, *(column.split_with_sizes(sizes) for column in columns), strict=True
        )
        for width, dialog, slot, distance, step in rows:
            (maps,) = self.store.read(step[:, :width].flatten())
            entry, maps = pools.entry[:, :width], maps.view(len(step), width, -1)
            yield Pool(self.keys, entry, dialog, slot, pools.slots, distance[:, :width], maps)


def _after_zeros(table: Tensor) -> Tensor:
    return torch.cat([table.new_zeros(1, *table.shape[1:]), table])


def _put(table: Tensor, rows: Tensor, values: Tensor) -> None:
    table.index_copy_(0, rows, values.to(table.dtype))  # under autocast, values may be narrower
