"""The other programs that a question might have had, and their answers, for `ask --top`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from corefnmn.core.results import Result, RunnerUp
from corefnmn.inference.execution import run_states
from corefnmn.inference.state import DialogState
from corefnmn.parsing.interface import QuestionParser, Utterance
from nmn_lang.errors import NmnError

MAX_TOP = 20
_WIDTH = 8  # of the beam, for each program that is wanted; many layouts find no texts, or repeat


def checked_top(top: int) -> int:
    if not isinstance(top, int) or not 1 <= top <= MAX_TOP:
        raise NmnError(f"top is a whole number from 1 to {MAX_TOP}, not {top!r}")
    return top


def with_runners_up(
    parser: QuestionParser[Any, Any],
    state: DialogState,
    parsed: Sequence[Utterance],
    result: Result,
    top: int,
) -> Result:
    """The `result` of asking `parsed` after `state`, with up to `top - 1` runners-up for each.

    A runner-up is run after the programs that were chosen for the earlier rounds, and no later
    round sees it.
    """
    history, trials = state.history(parser), list[tuple[int, Utterance, DialogState]]()
    for place, (chosen, round_) in enumerate(zip(parsed, result.rounds, strict=True)):
        readings = parser.readings(chosen.text, history, _WIDTH * top)
        for reading in islice(_others(chosen, readings), top - 1):
            trials.append((place, reading, state.with_utterances([reading])))
        if chosen.program is not None:
            history = parser.remember(history, chosen, round_.answer)
            state = state.with_utterances([chosen])

    found: dict[int, list[RunnerUp]] = defaultdict(list)
    outcomes = run_states([trial for _, _, trial in trials])
    for (place, reading, _), (_, outcome) in zip(trials, outcomes, strict=True):
        last, probability = outcome.rounds[-1], reading.probability or 0
        found[place].append(RunnerUp(last.program, probability, last.answer, last.confidence))
    rounds = [replace(r, runners_up=tuple(found[place])) for place, r in enumerate(result.rounds)]
    return replace(result, rounds=rounds)


def _others(chosen: Utterance, readings: Sequence[Utterance]) -> Iterator[Utterance]:
    """The first reading with each program, other than the one that was chosen."""
    seen = {chosen.program}
    for reading in readings:
        if reading.program not in seen:
            seen.add(reading.program)
            yield reading
