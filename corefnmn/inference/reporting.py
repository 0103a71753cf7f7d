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


class _Outline(NamedTuple):
    """What a result says of a program whatever the image, so that a batch prints it once."""

    turns: list[tuple[Turn, str, list[int]]]  # those to report, each with its source and steps
    last_steps: list[int]  # of every round
    statements: dict[int, str]  # by round, in short
    finds: dict[int, tuple[str | None, ...]]  # by round, the texts of its Finds and Filters


def report(
    states: Sequence[DialogState], trace: Trace, readers: Sequence[AnswerReader]
) -> Iterator[Result]:
    """`trace` is of these dialogs, whole. Only the turns that each had not run are reported."""
    network = states[0].image.network
    with evaluating(network):
        both = torch.stack([trace.maps, network.library.membership(trace.maps)], 1)
        written, scores = network.decode_answers(trace.contexts)
    require_numbers(trace.maps, scores, *trace.values.values())
    maps, probabilities = both.float().cpu().numpy(), scores.float().exp().cpu().numpy()
    values = {
        type_: table.detach().float().exp().cpu().numpy() for type_, table in trace.values.items()
    }
    weights = {
        row: of_step
        for rows, wave in trace.referred
        for row, of_step in zip(rows.tolist(), wave.float().cpu().numpy(), strict=True)
    }
    outline_of, first_step, first_round = cache(_outline), 0, 0
    for state, reader in zip(states, readers, strict=True):
        outline = outline_of(state.program, len(state.done.program.dag.turns))
        steps, rounds = len(state.program.dag.steps), len(outline.last_steps)
        yield _result(
            state,
            outline,
            reader,
            maps=maps[first_step : first_step + steps],
            weights={i: weights[first_step + i] for i in range(steps) if first_step + i in weights},
            values={
                type_: table[first_step : first_step + steps] for type_, table in values.items()
            },
            probabilities=probabilities[first_round : first_round + rounds].copy(),
            written=iter(written[first_round : first_round + rounds]),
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
                dag.steps[i].text
                for i in dag.mentions(entry)
                if names_things(dag.steps[i].signature)
            )
            for entry in dag.pool
            if entry.is_subject
        },
    )


def _result(
    state: DialogState,
    outline: _Outline,
    reader: AnswerReader,
    *,
    maps: Array,  # [steps, 2, N]: as computed, and read as sets
    weights: Mapping[int, Array],  # by Refer step
    values: Mapping[Type, Array],  # [steps, columns]: the probabilities of inner contexts
    probabilities: Array,  # [rounds, A]
    written: Iterator[Sequence[str]],  # the answers of those rows, if the network worded them
) -> Result:
    encoding, dag = state.image.encoding, state.program.dag
    shape = encoding.map_shape  # an image without regions has one position of padding
    maps = maps[..., : math.prod(shape)].reshape(len(maps), 2, *shape)
    sizes = (maps[:, 1] > 0.5).sum(tuple(range(1, 1 + len(shape)))).tolist()

    def kept(index: int) -> Answer:
        """The answer of a step whose value was kept, or is written out."""
        call = dag.steps[index]
        is_written = call.signature.number is not None
        return of_value(reader, call, None if is_written else values[call.signature.type][index])

    answers: dict[int, Answer] = {}  # by round
    for number, (last, row) in enumerate(zip(outline.last_steps, probabilities, strict=True), 1):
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
        return Candidate(entry.round, entry.step, text, weight=0, kind=kind, size=sizes[entry.step])

    pool = tuple(map(candidate, dag.pool))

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
            weights=weights[index][: call.pool].copy() if call.pool else None,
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
    subjects = [
        Subject(
            place=place,
            step=step(e.step),
            finds=outline.finds[e.round],
            answer=answers[e.round].word if e.round else None,
            round=e.round,
        )
        for place, e in enumerate(dag.pool)
        if e.is_subject
    ]
    doubts = dict.fromkeys([*encoding.warnings, *reader.warnings(turns, subjects, encoding.images)])
    return replace(
        state.image.empty_result(),
        warnings=[*(f"{w.place}{w.message}" for w in state.program.warnings), *doubts],
        caption=next((turn for turn in turns if turn.kind == "caption"), None),
        rounds=[turn for turn in turns if turn.kind != "caption"],
        pool=pool,
    )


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
