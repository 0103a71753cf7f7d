"""Runs written programs through a network, many dialogs at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from corefnmn.core.bound_program import BoundProgram
from corefnmn.core.results import Result
from corefnmn.inference import intervention
from corefnmn.inference.encoded_images import join_images
from corefnmn.inference.network import ProgramBatch
from corefnmn.inference.reporting import report
from corefnmn.inference.state import DialogState, Progress
from corefnmn.nn.modes import evaluating
from nmn_lang.backend.calls import Trace
from nmn_lang.backend.join import join
from nmn_lang.backend.packing import moved
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import StepColumn, Table, tabulate

_BATCH_VALUES = 1_000_000  # of tables and pools; long programs run fewer at once
_ABOUT_ONE_IMAGE = 64  # programs at once, for a network that takes one image at a time


def run_states(states: Sequence[DialogState]) -> list[tuple[DialogState, Result]]:
    """Run what each dialog has not run yet. Gives its next state, and the result of that part."""
    cached = cache(_table)  # many dialogs may have one program

    def table_of(state: DialogState) -> tuple[Table, int]:
        return cached(state.program, state.done.values[0] if state.done.values else None)

    outcomes = {
        state: (state, state.image.empty_result()) for state in states if not state.has_work
    }
    for batch in _batches([state for state in states if state.has_work], table_of):
        tables = [table_of(state)[0] for state in batch]
        trace = trace_states(batch, tables)
        readers = [batch[0].image.network.answer_reader(trace, row) for row in range(len(batch))]
        reports = report(batch, trace, readers)
        for state, table, reader, new in zip(batch, tables, readers, reports, strict=True):
            answers = (turn.answer for turn in new.result.turns if turn.kind != "peek")
            done = Progress(
                program=replace(state.program, warnings=()),
                answers=(*state.done.answers, *answers),
                values=(table, trace) if len(batch) == 1 else None,
                reader=reader,
                pool=new.pool,
                subjects=new.subjects,
            )
            outcomes[state] = replace(state, program=done.program, done=done), new.result
    return [outcomes[state] for state in states]


def trace_states(
    states: Sequence[DialogState], tables: Sequence[Table], true_answers: Tensor | None = None
) -> Trace:
    """One batch through the network, without gradients. `program_batch` explains the arguments."""
    network, batch = states[0].image.network, program_batch(states, tables, true_answers)
    with evaluating(network):
        return network.run(batch)


def program_batch(
    states: Sequence[DialogState], tables: Sequence[Table], true_answers: Tensor | None = None
) -> ProgramBatch:
    """The dialogs as their network's `run` takes them. `tables` are their programs.

    Rounds run in turn on the model's own answers, unless the pool hears `true_answers` [rounds].
    A lone dialog goes on from the values that it has kept.
    """
    network, images = states[0].image.network, join_images([state.image for state in states])
    done, earlier = (states[0].done.values if len(states) == 1 else None) or (None, None)
    joined, replaced = join(tables), None
    if any(state.maps for state in states):
        positions = images.features.shape[1]
        replaced = torch.cat(
            [intervention.as_table(s.maps, s.program.dag, positions) for s in states]
        )
    plan = schedule(joined, in_turn=true_answers is None, done=done)
    plan, replaced, true_answers = moved((plan, replaced, true_answers), network.device)
    return ProgramBatch(
        library=network.library,
        executor=network.executor(argument.signature.name for argument in joined.arguments),
        plan=plan,
        images=images,
        arguments=joined.arguments,
        tables=tables,
        dialogs=[state.inputs for state in states],
        true_answers=true_answers,
        earlier=earlier,
        replaced=replaced,
    )


def _table(program: BoundProgram, start: Table | None) -> tuple[Table, int]:
    """With its cost, which grows with the pools that its Refers read."""
    table = tabulate(program.dag, after=start)
    return table, len(table.mentions) + int((1 + table.steps[:, StepColumn.POOL]).sum())


def _has_room(batch: list[DialogState], state: DialogState) -> bool:
    if (size := state.image.network.batch_size) > 1:
        return len(batch) < size
    return state.image is batch[0].image and len(batch) < _ABOUT_ONE_IMAGE


def _batches(
    states: list[DialogState], table_of: Callable[[DialogState], tuple[Table, int]]
) -> Iterator[list[DialogState]]:
    batch: list[DialogState] = []
    total = 0
    for state in states:
        cost = table_of(state)[1]
        if batch and (total + cost > _BATCH_VALUES or not _has_room(batch, state)):
            yield batch
            batch, total = [], 0
        batch.append(state)
        total += cost
    if batch:
        yield batch
