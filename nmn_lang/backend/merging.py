"""Finds the steps that are equal, by array operations, as `compiler.lowering` does one by one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nmn_lang.backend.arrays import NONE, Index, at, first_equal, starts
from nmn_lang.backend.join import Joined
from nmn_lang.backend.table import EntryColumn, StepColumn


def first_equal_steps(call: Index, inputs: Index, is_open: NDArray[np.bool_]) -> Index:
    """For each step, the first with the same `call` and equal `inputs` [place, steps].

    A step that `is_open` equals no other. This goes from the leaves up, since a step can have an
    equal only if each of its inputs has one.
    """
    same, has_equal, is_waiting = np.arange(len(call)), np.zeros(len(call), bool), ~is_open
    while len(rows := np.flatnonzero(is_waiting & at(has_equal, inputs, True).all(0))):
        same[rows] = rows[first_equal(call[rows], *at(same, inputs.take(rows, 1), NONE))]
        is_waiting[rows], later = False, rows[same[rows] != rows]
        has_equal[later] = has_equal[same[later]] = True
    return same


def merged(batch: Joined) -> Joined:
    """A batch from `link`, where the rounds of a dialog share their equal steps."""
    traits = [(a.signature.arity, a.signature.reads_pool, a.is_open) for a in batch.arguments]
    argument, first_input, number, _ = batch.steps.T
    arity, reads_pool, is_open = np.array(traits).take(argument, 0).T
    place = np.arange(arity.max())[:, None]
    inputs = at(batch.inputs, np.where(place < arity, first_input + place, NONE), NONE)
    call = (batch.dialog * len(traits) + argument) * (number.max() + 1) + number * reads_pool
    same = first_equal_steps(call, inputs, is_open > 0)

    is_first = same == np.arange(len(same))
    moved = (np.cumsum(is_first) - 1)[same]
    steps, entries, mentions = batch.steps[is_first], batch.entries.copy(), batch.mentions.copy()
    steps[:, StepColumn.FIRST_INPUT] = starts(arity[is_first])
    entries[:, EntryColumn.STEP] = moved[entries[:, EntryColumn.STEP]]
    mentions[:, 1] = moved[mentions[:, 1]]
    return replace(
        batch,
        steps=steps,
        inputs=moved[batch.inputs[is_first.repeat(arity)]],
        entries=entries,
        mentions=mentions,
        rounds=moved[batch.rounds],
        dialog=batch.dialog[is_first],
    )
