"""From the backend's trace to one `Result` for each dialog."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from corefnmn.core.bound_program import BoundProgram
from corefnmn.core.results import Candidate, Result, Round, Step
from corefnmn.inference.answers import Answer, of_context, of_value
from corefnmn.inference.network import AnswerReader, Subject
from corefnmn.inference.state import DialogState
from corefnmn.nn.modes import evaluating, require_numbers
from nmn_lang.backend.calls import Trace
from nmn_lang.backend.table import names_things
from nmn_lang.compiler.lowering import Entry, Turn
from nmn_lang.errors import shortened
from nmn_lang.signatures import Type
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Let

Array = NDArray[np.float32]


class Report(NamedTuple):
    """The result of a dialog's new turns, and what the report of its next turns builds on."""

    result: Result
    pool: list[Candidate]
    subjects: tuple[Subject, ...]


class _Outline(NamedTuple):
    """What a result says of new turns whatever the image, so that a batch prints it once."""

    turns: list[tuple[Turn, str, list[int]]]  # each with its source and steps
    statements: dict[int, str]  # by round, in short
    finds: dict[int, tuple[str | None, ...]]  # by round, the texts of its Finds and Filters


class _PoolWeights(dict[int, Array]):
    """Each Refer's weights by its row, copied to the host on demand and the latest first."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._waves = reversed(trace.referred)

    def __missing__(self, row: int) -> Array:
        while row not in self:
            rows, wave = next(self._waves)
            self.update(zip(rows.tolist(), wave.float().cpu().numpy(), strict=True))
        return self[row]


def report(
    states: Sequence[DialogState], trace: Trace, readers: Sequence[AnswerReader]
) -> Iterator[Report]:
    """`trace` is of these dialogs, whole. Only the turns that each had not run are reported."""
    network, new_rounds, end = states[0].image.network, list[range](), 0
    for state in states:
        start, end = end, end + len(state.program.dag.rounds)
        new_rounds.append(range(start + len(state.done.program.dag.rounds), end))
    with evaluating(network):
        both = torch.stack([trace.maps, network.library.membership(trace.maps)], 1)
        written, scores = network.decode_answers(trace.contexts[list(chain(*new_rounds))])
    require_numbers(trace.maps, scores, *trace.values.values())
    maps, weights = both.float().cpu().numpy(), _PoolWeights(trace)
    values = {
        type_: table.detach()[trace.value_row].float().cpu().numpy()
        for type_, table in trace.values.items()
    }
    parts = scores.float().exp().cpu().split_with_sizes(list(map(len, new_rounds)))
    wordings = iter(written)
    outline_of, first = cache(_outline), 0
    for state, reader, probabilities in zip(states, readers, parts, strict=True):
        done, rows = state.done.program.dag, slice(first, first + len(state.program.dag.steps))
        yield _report(
            state,
            outline_of(state.program, len(done.turns), len(done.pool)),
            reader,
            maps=maps[rows],
            weights=partial(_shifted, weights, first),
            values={type_: table[rows] for type_, table in values.items()},
            probabilities=probabilities.numpy().copy(),
            written=wordings,
        )
        first = rows.stop


def _shifted(weights: _PoolWeights, first: int, step: int) -> Array:
    return weights[first + step]


def _outline(program: BoundProgram, first_turn: int, first_entry: int) -> _Outline:
    dag, statements = program.dag, program.program.statements
    sources = zip(dag.turns[first_turn:], _programs(program, first_turn), strict=True)
    return _Outline(
        turns=[(turn, source, dag.steps_of(turn)) for turn, source in sources],
        statements={
            turn.round: shortened(infix(statements[turn.statement]))
            for turn in dag.turns[first_turn:]
            if turn.kind != "peek"
        },
        finds={
            entry.round: tuple(
                dag.steps[i].text
                for i in dag.mentions(entry)
                if names_things(dag.steps[i].signature)
            )
            for entry in dag.pool[first_entry:]
            if entry.is_subject
        },
    )


def _report(
    state: DialogState,
    outline: _Outline,
    reader: AnswerReader,
    *,
    maps: Array,  # [steps, 2, N]: as computed, and read as sets
    weights: Callable[[int], Array],  # of a Refer step
    values: Mapping[Type, Array],  # [steps, columns]: the log-probabilities of inner contexts
    probabilities: Array,  # [new rounds, A]
    written: Iterator[Sequence[str]],  # the answers of those rows, if the network worded them
) -> Report:
    encoding, dag, done = state.image.encoding, state.program.dag, state.done.program.dag
    shape = encoding.map_shape  # an image without regions has one position of padding
    maps = maps[..., : math.prod(shape)].reshape(len(maps), 2, *shape)
    new_entries = dag.pool[len(done.pool) :]

    def kept(index: int) -> Answer:
        """The answer of a step whose value was kept, or is written out."""
        call = dag.steps[index]
        if call.signature.number is not None:
            return of_value(reader, call, None)
        return of_value(reader, call, np.exp(values[call.signature.type][index]))

    answers: dict[int, Answer] = {}  # by round
    new_rounds = zip(dag.rounds[len(done.rounds) :], probabilities, strict=True)
    for number, (last, row) in enumerate(new_rounds, len(done.rounds) + 1):
        signature = dag.steps[last].signature
        may_lack_word = signature.gives_value and signature.type == "number"
        decoded = dag.steps[last], row, next(written, None)
        answers[number] = kept(last) if may_lack_word else of_context(reader, *decoded)

    def candidate(entry: Entry) -> Candidate:
        text = dag.steps[entry.step].text or ""
        if entry.is_subject:
            text = outline.statements[entry.round]
            text += f": {answers[entry.round].word}" if entry.round else ""
        kind: Literal["find", "subject"] = "subject" if entry.is_subject else "find"
        size = np.count_nonzero(maps[entry.step, 1] > 0.5)
        return Candidate(entry.round, entry.step, text, weight=0, kind=kind, size=int(size))

    pool = _extended(state.done.pool, len(done.pool), map(candidate, new_entries))

    def made(index: int, answer: Answer | None) -> Step:
        call = dag.steps[index]
        gives_map = call.signature.output == "attention"
        attention, membership = maps[index].copy() if gives_map else (None, None)
        return Step(
            id=index,
            module=call.module,
            text=call.text,
            inputs=call.inputs,
            attention=attention,
            membership=membership,
            weights=weights(index)[: call.pool].copy() if call.pool else None,
            _entries=pool,
            referent=reader.referent(index) if call.pool else None,
            replaced=index in state.maps,
            type=call.signature.type,
            answer=answer.word if answer else None,
            confidence=answer.confidence if answer else None,
            _answers=answer.candidates if answer else (),
            _chances=answer.probabilities if answer else None,
        )

    @cache
    def step(index: int) -> Step:
        return made(
            index, None if dag.steps[index].signature.output == "attention" else kept(index)
        )

    def round_(turn: Turn, source: str, indices: list[int]) -> Round:
        if turn.kind != "round":
            number = 0 if turn.kind == "caption" else None
            return Round(turn.kind, number, source, tuple(map(step, indices)))
        answer = answers[turn.round]
        steps = (*map(step, indices[:-1]), made(turn.step, answer))
        return Round(
            kind="round",
            number=turn.round,
            program=source,
            steps=steps,
            answer=answer.word,
            confidence=answer.confidence,
            count=answer.number,
            _answers=answer.candidates,
            _chances=answer.probabilities,
        )

    turns = [round_(*turn) for turn in outline.turns]
    subjects = state.done.subjects + tuple(
        Subject(
            place=place,
            step=step(e.step),
            finds=outline.finds[e.round],
            answer=answers[e.round].word if e.round else None,
            round=e.round,
        )
        for place, e in enumerate(new_entries, len(done.pool))
        if e.is_subject
    )
    about_rounds = reader.warnings(turns, subjects, encoding.images)
    doubts = dict.fromkeys([*state.image.warnings, *about_rounds])
    result = replace(
        state.image.empty_result(),
        warnings=[*(f"{w.place}{w.message}" for w in state.program.warnings), *doubts],
        caption=next((turn for turn in turns if turn.kind == "caption"), None),
        rounds=[turn for turn in turns if turn.kind != "caption"],
        pool=tuple(pool),
    )
    return Report(result, pool, subjects)


def _extended(pool: Sequence[Candidate], size: int, new: Iterable[Candidate]) -> list[Candidate]:
    """The first `size` entries of a pool, and then the new ones.

    Each step keeps its dialog's pool, and reads only the start of it. So a dialog's rounds share
    one list, which is copied only where it has been continued before, as after an `undo`.
    """
    shared = pool if isinstance(pool, list) and len(pool) == size else list(pool[:size])
    shared.extend(new)
    return shared


def _programs(program: BoundProgram, first_turn: int) -> list[str]:
    """Each new turn's statement, after the lets that no turn has shown yet.

    A result lists its caption first, so that takes the lets of any peeks before it too.
    """
    statements, turns = program.program.statements, program.dag.turns
    start = turns[first_turn - 1].statement if first_turn else 0
    new = turns[first_turn:]
    programs = {}
    for turn in sorted(new, key=lambda turn: turn.kind != "caption"):
        lets = [s for s in statements[start : turn.statement] if isinstance(s, Let)]
        programs[turn] = "\n".join(map(infix, [*lets, statements[turn.statement]]))
        start = max(start, turn.statement)
    return [programs[turn] for turn in new]
