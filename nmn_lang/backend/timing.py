"""When each step of a batch can run: its phase, stage and depth, by which waves are formed."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmn_lang.backend.arrays import Index, numbered, places_in_runs, propagated
from nmn_lang.backend.join import Joined
from nmn_lang.backend.table import StepColumn, Table
from nmn_lang.signatures import Signature


class Phase(IntEnum):
    """When a step runs. Each round's last step also gets a call of its own, in the last phase."""

    MAPS = 0  # a map, or a context that a map depends on
    VALUES = 1  # any other context whose value is kept, because another step reads it
    ROUNDS = 2  # a context that only ends rounds, or a number that is written out


class Timing(NamedTuple):
    """Each field has a value for each step."""

    phase: Index
    stage: Index  # the round of the latest Refer that it depends on, or 0
    depth: Index  # within a stage and phase, steps run by depth, and then by `turn_of`
    is_due: NDArray[np.bool_]  # whether its result is to be kept, and is not at hand already


def turn_of(signature: Signature) -> tuple[object, ...]:
    """The order in which modules run within one depth: those that are usually inputs first."""
    reads = signature.takes_context, "truth" in signature.inputs, signature.arity
    return *reads, signature.name, signature.network, signature.inputs


def timing(
    batch: Joined, signatures: Sequence[Signature], module: Index, done: Table | None
) -> Timing:
    """`module` is each step's place in `signatures`, which are sorted by `turn_of`.

    `done` is as in `schedule`. A step shares its depth with a reader whose turn comes later.

    A map runs as late as it can, since programs of different depths end alike more often than they
    start so. Contexts that no map needs wait until all maps are done, and then run as early as they
    can, since they nearly all start with an Exist, a Count or a Describe.
    """
    traits = [
        (s.arity, s.reads_pool, s.output == "attention", s.gives_value and s.type == "number")
        for s in signatures
    ]
    arity, reads_pool, is_map, is_number = (np.array(c)[module] for c in zip(*traits, strict=True))
    is_written = is_number & np.array([s.number is not None for s in signatures])[module]
    steps = np.arange(len(module))
    source, reader = batch.inputs, np.repeat(steps, arity)

    def kept(inputs: Index) -> NDArray[np.bool_]:
        """A library's context may have no place for a computed number, so that is always kept."""
        result: NDArray[np.bool_] = is_map | is_number
        result[inputs] = True
        result[is_written] = False
        return result

    is_kept, reads_context = kept(source), np.flatnonzero(~is_map[source])
    for_map = propagated(is_map.astype(np.int64), reader[reads_context], source[reads_context]) > 0
    phase = np.where(is_kept, np.where(for_map, Phase.MAPS, Phase.VALUES), Phase.ROUNDS)
    stage = propagated(batch.steps[:, StepColumn.ROUND] * reads_pool, source, reader)
    waits = np.flatnonzero(for_map[reader] & (stage[source] == stage[reader]) & (arity[source] > 0))
    gain, zeros = module[source] >= module[reader], np.zeros_like(steps)
    height = propagated(zeros, reader[waits], source[waits], gain[waits])
    level = propagated(zeros, source[reads_context], reader[reads_context], gain[reads_context])
    if done is not None:  # an earlier round's last step may be an input now
        is_kept &= (steps >= len(done.steps)) | ~kept(source[: len(done.inputs)])
    return Timing(phase, stage, np.where(for_map, -height, level), is_kept)


def compacted(stage: Index, dialog: Index) -> Index:
    """Number the steps' stages anew, so that a batch has no more than its busiest dialog needs.

    Rounds without a Refer then hold nothing up. A stage otherwise stays with the same round of the
    other dialogs, whose pools are about as wide, since a wave's pools are padded to the widest.
    """
    if not stage.any():
        return stage
    steps = np.flatnonzero(stage)
    first, which = numbered(dialog[steps] * (stage.max() + 1) + stage[steps])
    owner, own = dialog[steps[first]], stage[steps[first]]  # of each dialog's distinct stages
    count = np.bincount(owner)
    to_come = count[owner] - 1 - places_in_runs(owner)
    result = np.zeros_like(stage)
    result[steps] = np.minimum(numbered(own)[1] + 1, count.max() - to_come)[which]
    return result
