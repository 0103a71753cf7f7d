"""From the backend's trace to one `Result` for each dialog."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from corefnmn.core.bound_program import BoundProgram
from corefnmn.core.results import Candidate, Result, Round, Step
from corefnmn.inference.network import Subject
from corefnmn.inference.state import DialogState
from corefnmn.nn.modes import evaluating, require_numbers
from nmn_lang.backend.calls import Trace
from nmn_lang.compiler.lowering import Entry, Turn
from nmn_lang.errors import shortened
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Let

Array = NDArray[np.float32]


class _Outline(NamedTuple):
    """What a result says of a program whatever the image, so that a batch prints it once."""

    turns: list[tuple[Turn, str, list[int]]]  # those to report, each with its source and steps
    last_steps: list[int]  # of every round
    statements: dict[int, str]  # by round, in short
    finds: dict[int, tuple[str | None, ...]]  # by round, the texts of its Finds


class _Answer(NamedTuple):
    word: str
    confidence: float
    candidates: Sequence[str]
    probabilities: Array


def report(states: Sequence[DialogState], trace: Trace) -> Iterator[Result]:
    """`trace` is of these dialogs, whole. Only the turns that each had not run are reported."""
    network = states[0].image.network
    with evaluating(network):
        both = torch.stack([trace.maps, network.library.membership(trace.maps)], 1)
        scores = network.score_answers(trace.contexts).float().cpu()
    require_numbers(trace.maps, scores)
    maps, probabilities = both.float().cpu().numpy(), scores.exp().numpy()
    weights = {
        row: values
        for rows, wave in trace.referred
        for row, values in zip(rows.tolist(), wave.float().cpu().numpy(), strict=True)
    }
    outline_of, first_step, first_round = cache(_outline), 0, 0
    for state in states:
        outline = outline_of(state.program, len(state.done.program.dag.turns))
        steps, rounds = len(state.program.dag.steps), len(outline.last_steps)
        yield _result(
            state,
            outline,
            maps=maps[first_step : first_step + steps],
            weights={i: weights[first_step + i] for i in range(steps) if first_step + i in weights},
            probabilities=probabilities[first_round : first_round + rounds].copy(),
        )
        first_step, first_round = first_step + steps, first_round + rounds


def _outline(program: BoundProgram, first_turn: int) -> _Outline:
    dag, statements = program.dag, program.program.statements
    sources = zip(dag.turns[first_turn:], _programs(program, first_turn), strict=True)
    return _Outline(
        turns=[(turn, source, dag.steps_of(turn)) for turn, source in sources],
        last_steps=[turn.step for turn in dag.turns if turn.kind == "round"],
        statements={
            turn.round: shortened(infix(statements[turn.statement]))
            for turn in dag.turns
            if turn.kind != "peek"
        },
        finds={
            entry.round: tuple(
                dag.steps[i].text for i in dag.mentions(entry) if dag.steps[i].module == "Find"
            )
            for entry in dag.pool
            if entry.is_subject
        },
    )


def _result(
    state: DialogState,
    outline: _Outline,
    *,
    maps: Array,  # [steps, 2, N]: as computed, and read as sets
    weights: Mapping[int, Array],  # by Refer step
    probabilities: Array,  # [rounds, A]
) -> Result:
    network, encoding, dag = state.image.network, state.image.encoding, state.program.dag
    shape = encoding.map_shape  # an image without regions has one position of padding
    maps = maps[..., : math.prod(shape)].reshape(len(maps), 2, *shape)
    answers: dict[int, _Answer] = {}  # by round
    for number, (last, row) in enumerate(zip(outline.last_steps, probabilities, strict=True), 1):
        candidates, best = network.choose_answer(dag.steps[last], row)
        answers[number] = _Answer(candidates[best], float(row[best]), candidates, row)

    def candidate(entry: Entry) -> Candidate:
        text = dag.steps[entry.step].text or ""
        if entry.is_subject:
            text = outline.statements[entry.round]
            text += f": {answers[entry.round].word}" if entry.round else ""
        kind: Literal["find", "subject"] = "subject" if entry.is_subject else "find"
        return Candidate(entry.round, entry.step, text, weight=0, kind=kind)

    pool = tuple(map(candidate, dag.pool))

    @cache
    def step(index: int) -> Step:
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
            weights=weights[index][: call.pool].copy() if call.pool else None,
            _entries=pool,
            replaced=index in state.maps,
        )

    def round_(turn: Turn, source: str, indices: list[int]) -> Round:
        steps = tuple(map(step, indices))
        if turn.kind != "round":
            return Round(turn.kind, 0 if turn.kind == "caption" else None, source, steps)
        answer, is_count = answers[turn.round], steps[-1].module == "Count"
        return Round(
            kind="round",
            number=turn.round,
            program=source,
            steps=steps,
            answer=answer.word,
            confidence=answer.confidence,
            count=_count(answer.word, network.vocabulary.counts) if is_count else None,
            _answers=answer.candidates,
            _chances=answer.probabilities,
        )

    turns = [round_(*turn) for turn in outline.turns]
    subjects = [
        Subject(
            place, step(e.step), outline.finds[e.round], answers[e.round].word if e.round else None
        )
        for place, e in enumerate(dag.pool)
        if e.is_subject
    ]
    doubts = dict.fromkeys(
        [*encoding.warnings, *network.warnings(turns, subjects, encoding.images)]
    )
    return replace(
        state.image.empty_result(),
        warnings=[*(f"{w.place}{w.message}" for w in state.program.warnings), *doubts],
        caption=next((turn for turn in turns if turn.kind == "caption"), None),
        rounds=[turn for turn in turns if turn.kind != "caption"],
        pool=pool,
    )


def _count(answer: str, counts: Sequence[str]) -> int | None:
    """A Count's answer as a number, if it is one. A model without count words writes numerals."""
    if answer in counts:
        return counts.index(answer)
    return int(answer) if answer.isdecimal() and not counts else None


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
