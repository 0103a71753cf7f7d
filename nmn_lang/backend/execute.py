"""Runs a plan: hoisted work once, then waves of cheap algebra on maps, then the contexts."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from nmn_lang.backend.calls import Calls, Entries, Images, Library, Pool, Trace
from nmn_lang.backend.plan import Group, NewEntries, Plan, Stage

History = Tensor | Callable[[Tensor], Tensor]


def execute(
    plan: Plan,
    library: Library,
    images: Images,
    texts: Tensor,
    history: History,
    done: Trace | None = None,
    questions: Tensor | None = None,
) -> Trace:
    """Run a plan, differentiably. `texts` [arguments, T] has a vector for each `plan.arguments`.

    `history` gives the answers that enter the pool, as text vectors: either [rounds, T], known
    beforehand, or a function from contexts [n, C] to [n, T], for a plan that runs in turn.
    `done` is the trace of the part that the plan leaves out; it is not changed. `questions`
    [rounds, Q] is passed on to the library, for the keys of the rounds' subjects.
    """
    if callable(history) != plan.in_turn:
        raise ValueError("a plan runs in turn exactly when its history is a function")
    trace = Trace(
        maps=texts.new_zeros(plan.steps, images.features.shape[1]),
        contexts=texts.new_zeros(plan.rounds, library.context_size),
        keys=texts.new_zeros(plan.entries, library.key_size),
        referred=[],
    )
    if done is not None:
        trace.maps[: len(done.maps)] = done.maps
        trace.contexts[: len(done.contexts)] = done.contexts
        trace.keys[: len(done.keys)] = done.keys
        trace.referred.extend(done.referred)
    for stage in plan.stages:
        if not plan.in_turn:
            _remember(stage.entries, library, texts, history, questions, trace)
        _run(stage, library, images, texts, trace)
        if plan.in_turn:
            _remember(stage.entries, library, texts, history, questions, trace)
    return trace


def _remember(
    new: NewEntries,
    library: Library,
    texts: Tensor,
    history: History,
    questions: Tensor | None,
    trace: Trace,
) -> None:
    """Give the new entries their keys."""
    if not len(new.entry):
        return
    known = trace.contexts if callable(history) else history
    is_round = (new.round >= 0)[:, None]

    def of_round(table: Tensor) -> Tensor:
        if not len(table):  # a caption alone: its row is masked below
            table = pad(table, (0, 0, 0, 1))
        return table.index_select(0, new.round.clamp(min=0))

    answer = (history(of_round(known)) if callable(history) else of_round(known)) * is_round
    question = None if questions is None else of_round(questions) * is_round
    mentions = texts.index_select(0, new.argument), new.in_find, new.mentioned_by, new.place
    keys = library.pool_keys(Entries(new.is_subject, answer, *mentions, new.places, question))
    _store(trace.keys, new.entry, keys)


def _run(stage: Stage, library: Library, images: Images, texts: Tensor, trace: Trace) -> None:
    waves = [_waves(group, library, images, texts, trace) for group in stage.groups]
    for place in stage.order:
        signature = stage.groups[place].signature
        calls, inputs, output = next(waves[place])
        maps = [trace.maps.index_select(0, column) for column in inputs.unbind(1)]
        result = library.nets[signature.name](calls, *maps)
        if signature.output == "context":
            _store(trace.contexts, output, result)
            continue
        if calls.pool is not None:  # eq. 3
            trace.referred.append((output, result))
            result = torch.bmm(result[:, None], calls.pool.maps)[:, 0]
        if images.valid is not None:
            result = result * images.valid[calls.image]
        _store(trace.maps, output, result)


def _store(table: Tensor, rows: Tensor, values: Tensor) -> None:
    table.index_copy_(0, rows, values.to(table.dtype))  # under autocast, values may be narrower


def _waves(
    group: Group, library: Library, images: Images, texts: Tensor, trace: Trace
) -> Iterator[tuple[Calls, Tensor, Tensor]]:
    """Hoist once for the whole group; then yield each wave's calls, inputs and output rows."""

    def calls(rows: slice, hoisted: Tensor | None) -> Calls:
        pool = None
        if group.pool is not None:
            pool = Pool(trace.keys, trace.maps, *group.pool[rows].unbind(1))
        image, argument, slot = group.image[rows], group.argument[rows], group.slot[rows]
        return Calls(images, texts, image, argument, slot, group.slots, pool, hoisted)

    hoist = getattr(library.nets[group.signature.name], "hoist", None)
    parts = hoist(calls(slice(None), None)).split(group.sizes) if hoist else None
    start = 0
    for wave, size in enumerate(group.sizes):
        rows = slice(start, start + size)
        yield calls(rows, parts[wave] if parts else None), group.inputs[rows], group.output[rows]
        start += size
