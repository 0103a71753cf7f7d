"""From the backend's trace to one `Result` for each image."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from corefnmn import cautions
from corefnmn.grid import SIDE
from corefnmn.images import Picture
from corefnmn.network import Network
from corefnmn.results import Candidate, Result, Round, Step
from corefnmn.script import Script
from corefnmn.vocabulary import Vocabulary
from nmn_lang.backend.calls import Trace
from nmn_lang.errors import shortened
from nmn_lang.lowering import Entry, Turn
from nmn_lang.printers import infix
from nmn_lang.tree import Let


def report(
    network: Network, script: Script, pictures: Sequence[Picture], trace: Trace
) -> Iterator[Result]:
    """`trace` is of the script's dialog about each picture. Only its new turns are reported."""
    count, steps = len(pictures), len(script.dag.steps)
    both = torch.stack([trace.maps, network.library.membership(trace.maps)], 1)
    maps = both.float().cpu().numpy().reshape(count, steps, 2, SIDE, SIDE)
    best, ids = network.library.answer(trace.contexts).max(1)
    answers, confidences = (t.view(count, len(t) // count).tolist() for t in (ids, best.exp()))
    weights: list[dict[int, NDArray[np.float32]]] = [{} for _ in pictures]
    for rows, values in trace.referred:
        for row, value in zip(rows.tolist(), values.float().cpu().numpy(), strict=True):
            weights[row // steps][row % steps] = value

    common = _Common(script, network.vocabulary)
    for i, picture in enumerate(pictures):
        said = [network.vocabulary.answers[answer] for answer in answers[i]]
        rounds, doubts = common.rounds(maps[i], weights[i], said, confidences[i])
        warnings = [f"{w.place}{w.message}" for w in script.warnings]
        warnings += dict.fromkeys([*cautions.about_image(picture), *doubts])
        caption = next((r for r in rounds if r.kind == "caption"), None)
        yield Result(
            picture.name, network.name, warnings, caption, [r for r in rounds if r is not caption]
        )


class _Common:
    """What is the same for every image."""

    def __init__(self, script: Script, vocabulary: Vocabulary) -> None:
        dag, statements = script.dag, script.program.statements
        self._dag, self._vocabulary = dag, vocabulary
        self._asked = {
            turn.round: shortened(infix(statements[turn.statement]))
            for turn in dag.turns
            if turn.kind != "peek"
        }
        self._found = {
            entry.round: {
                vocabulary.read("Find", dag.steps[i].text) or ""
                for i in entry.mentions
                if dag.steps[i].module == "Find"
            }
            for entry in dag.pool
            if entry.is_subject
        }
        self._turns = list(zip(dag.turns[script.first_turn :], _programs(script), strict=True))

    def rounds(
        self,
        maps: NDArray[np.float32],
        weights: dict[int, NDArray[np.float32]],
        answers: list[str],
        confidences: list[float],
    ) -> tuple[list[Round], list[str]]:
        """The new turns for one image, and the warnings about them."""
        dag, counts = self._dag, self._vocabulary.counts

        def candidate(entry: Entry) -> Candidate:
            if not entry.is_subject:
                return Candidate(
                    entry.round, entry.step, dag.steps[entry.step].text or "", 0, "find"
                )
            said = f": {answers[entry.round - 1]}" if entry.round else ""
            return Candidate(entry.round, entry.step, self._asked[entry.round] + said, 0, "subject")

        entries = list(map(candidate, dag.pool))

        @cache
        def step(index: int) -> Step:
            signature, text, inputs, _, size = dag.steps[index]
            gives_map = signature.output == "attention"
            attention, as_set = maps[index].copy() if gives_map else (None, None)
            weighing = weights[index][:size].copy() if size else None
            return Step(index, signature.name, text, inputs, attention, as_set, weighing, entries)

        def round_(turn: Turn, program: str) -> Round:
            steps = tuple(map(step, dag.steps_of(turn)))
            if turn.kind != "round":
                return Round(turn.kind, 0 if turn.kind == "caption" else None, program, steps)
            answer, confidence = answers[turn.round - 1], confidences[turn.round - 1]
            counted = steps[-1].module == "Count" and answer in counts  # `paper` may say anything
            count = counts.index(answer) if counted else None
            return Round("round", turn.round, program, steps, answer, confidence, count)

        def named(entry: Entry) -> set[str]:
            return self._found[entry.round] | ({answers[entry.round - 1]} if entry.round else set())

        rounds = [round_(*turn) for turn in self._turns]
        subjects = [
            cautions.Subject(i, step(e.step), named(e))
            for i, e in enumerate(dag.pool)
            if e.is_subject
        ]
        return rounds, list(cautions.about_rounds(rounds, subjects, self._vocabulary))


def _programs(script: Script) -> list[str]:
    """Each new turn's statement, after the lets that no turn has shown yet.

    A result lists its caption first, so that takes the lets of any peeks before it too.
    """
    statements, turns = script.program.statements, script.dag.turns
    start = turns[script.first_turn - 1].statement if script.first_turn else 0
    new = turns[script.first_turn :]
    programs = {}
    for turn in sorted(new, key=lambda turn: turn.kind != "caption"):
        lets = [s for s in statements[start : turn.statement] if isinstance(s, Let)]
        programs[turn] = "\n".join(map(infix, [*lets, statements[turn.statement]]))
        start = max(start, turn.statement)
    return [programs[turn] for turn in new]
