"""Sorts a batch's calls into waves, each of which runs one module once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nmn_lang.backend.arrays import Index, maxima, numbered, order_of
from nmn_lang.backend.join import Joined
from nmn_lang.backend.padding import Padding
from nmn_lang.backend.table import Table
from nmn_lang.backend.timing import Phase, compacted, timing, turn_of
from nmn_lang.signatures import Signature


class Wave(NamedTuple):
    """Calls of one module that can run at once."""

    phase: int
    stage: int
    has_inputs: bool
    depth: int
    signature: Signature

    def order(self) -> tuple[object, ...]:
        """Waves run in this order."""
        return *self[:-1], turn_of(self.signature)


class Part(NamedTuple):
    """The calls of a wave that end rounds, or else its others. Few waves have both."""

    wave: Wave
    ends_round: bool


class SortedCalls(NamedTuple):
    """A call is a step whose result is kept, or a round's last step. Equal rounds each get one."""

    parts: list[Part]  # by the plan's stage, then by module, and then as they run
    counts: list[int]  # each part's calls; 0 if it is only padding
    step: Index  # [calls] part after part
    output: Index  # [calls] the round that it ends, or else its step


def sort_calls(
    batch: Joined,
    signatures: Sequence[Signature],
    module_of: Index,
    *,
    in_turn: bool,
    done: Table | None,
    padding: Padding,
    mixed: bool,
) -> SortedCalls:
    """`signatures` and `module_of` are as in `timing`, and the rest as in `schedule`."""
    when = timing(batch, signatures, module_of, done)
    kept = np.flatnonzero(when.is_due)
    rounds = np.arange(len(done.rounds) if done else 0, len(batch.rounds))
    last, dialog = batch.rounds[rounds], batch.dialog[batch.rounds]
    step, output = np.concatenate([kept, last]), np.concatenate([kept, rounds])
    module, ends_round = module_of[step], np.arange(len(step)) >= len(kept)

    phase, stage = when.phase[kept], when.stage[kept]
    if in_turn:
        stage = np.concatenate([stage, rounds - np.searchsorted(dialog, dialog[rounds]) + 1])
    else:
        stage = np.append(compacted(stage * (phase == Phase.MAPS), batch.dialog[kept]), 0 * rounds)
    phase = np.append(phase, np.full_like(rounds, Phase.VALUES if mixed else Phase.ROUNDS))
    has_inputs = np.array([signature.arity > 0 for signature in signatures]).take(module)
    depth = when.depth[step] * has_inputs
    # Nothing reads the call that ends a round, so it can wait for its module's last wave.
    depth[len(kept) :] = maxima(depth, module, len(signatures))[module_of[last]] if mixed else 0

    least, most = depth.min(initial=0), depth.max(initial=0)
    key = (stage * (most - least + 1) + depth - least) * len(signatures) + module
    first, which = numbered((key * len(Phase) + phase) * 2 + ends_round)
    fields = (column[first].tolist() for column in (phase, stage, has_inputs, depth))
    waves = map(Wave, *fields, (signatures[place] for place in module[first].tolist()))
    found = list(map(Part, waves, ends_round[first].tolist()))
    expected = [name for name in padding.expected(_likely(found)) if isinstance(name, Part)]

    def position(part: Part) -> tuple[object, ...]:
        wave = part.wave
        return wave.stage * in_turn, turn_of(wave.signature), wave[:-1], part.ends_round

    parts = sorted(dict.fromkeys([*found, *expected]), key=position)
    places = {part: place for place, part in enumerate(parts)}
    part = np.array([places[part] for part in found], np.int64).take(which)
    order = order_of(part)
    counts = np.bincount(part, minlength=len(parts)).tolist()
    return SortedCalls(parts, counts, step[order], output[order])


def _likely(parts: list[Part]) -> Iterator[Part]:
    """Each kind of wave that follows a Refer, in every stage, and in one more."""
    kinds = {part.wave._replace(stage=0) for part in parts if part.wave.stage}
    for stage in range(1, max((part.wave.stage for part in parts), default=0) + 2):
        yield from (Part(kind._replace(stage=stage), False) for kind in kinds)
