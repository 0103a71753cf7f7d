"""From the backend's trace to one `Result` for each image."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray

from corefnmn.core.bound_program import BoundProgram
from corefnmn.core.results import Candidate, Result, Round, Step
from corefnmn.families.classifier import answer_warnings
from corefnmn.families.classifier.network import Network
from corefnmn.io.images import Picture
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.compiler.lowering import Entry, Turn
from nmn_lang.errors import shortened
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Let


def report(
    network: Network,
    script: BoundProgram,
    pictures: Sequence[Picture],
    images: Images,
    trace: Trace,
    replaced: Container[int] = (),
) -> Iterator[Result]:
    """`trace` is of the script's dialog about each picture. Only its new turns are reported."""
    count, steps = len(pictures), len(script.dag.steps)
    both = torch.stack([trace.maps, network.library.membership(trace.maps)], 1)
    shape = network.map_shape(images)  # an image without regions has one position of padding
    maps = both[..., : math.prod(shape)].float().cpu().numpy().reshape(count, steps, 2, *shape)
    scores = network.answer(trace.contexts).detach().float().cpu()
    network.require_numbers(trace.maps, scores)
    chances = scores.exp().view(count, len(scores) // count, scores.shape[1]).numpy()
    weights: list[dict[int, NDArray[np.float32]]] = [{} for _ in pictures]
    for rows, values in trace.referred:
        for row, value in zip(rows.tolist(), values.float().cpu().numpy(), strict=True):
            weights[row // steps][row % steps] = value

    common = _Common(script, network, replaced)
    for i, picture in enumerate(pictures):
        rounds, pool, subjects = common.rounds(maps[i], weights[i], chances[i].copy())
        bare, doubts = network.blank(picture, images), network.doubts(rounds, subjects, images)
        warnings = [f"{w.place}{w.message}" for w in script.warnings]
        warnings += dict.fromkeys([*bare.warnings, *doubts])
        caption = next((r for r in rounds if r.kind == "caption"), None)
        rounds = [r for r in rounds if r is not caption]
        yield replace(bare, warnings=warnings, caption=caption, rounds=rounds, pool=pool)


class _Common:
    """What is the same for every image."""

    def __init__(self, script: BoundProgram, network: Network, replaced: Container[int]) -> None:
        dag, statements, vocabulary = script.dag, script.program.statements, network.vocabulary
        self._dag, self._vocabulary, self._replaced = dag, vocabulary, replaced
        last = [dag.steps[turn.step] for turn in dag.turns if turn.kind == "round"]
        self._picks = partial(network.picks, [step.module for step in last])
        self._words = [network.answers_of(step.module, step.text) for step in last]
        self._asked = {
            turn.round: shortened(infix(statements[turn.statement]))
            for turn in dag.turns
            if turn.kind != "peek"
        }
        self._found = {
            entry.round: {
                vocabulary.read("Find", dag.steps[i].text) or ""
                for i in dag.mentions(entry)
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
        chances: NDArray[np.float32],
    ) -> tuple[list[Round], tuple[Candidate, ...], list[answer_warnings.Subject]]:
        """The new turns for one image, the pool after them, and the pool's subjects."""
        dag, counts, picks = self._dag, self._vocabulary.counts, self._picks(chances)
        confidences = chances[np.arange(len(picks)), picks].tolist()
        answers = [words[i] for words, i in zip(self._words, picks, strict=True)]

        def candidate(entry: Entry) -> Candidate:
            if not entry.is_subject:
                return Candidate(
                    entry.round, entry.step, dag.steps[entry.step].text or "", 0, "find"
                )
            said = f": {answers[entry.round - 1]}" if entry.round else ""
            return Candidate(entry.round, entry.step, self._asked[entry.round] + said, 0, "subject")

        entries = tuple(map(candidate, dag.pool))

        @cache
        def step(index: int) -> Step:
            signature, text, inputs, _, size = dag.steps[index]
            gives_map = signature.output == "attention"
            attention, as_set = maps[index].copy() if gives_map else (None, None)
            weighing = weights[index][:size].copy() if size else None
            values = attention, as_set, weighing, entries
            return Step(index, signature.name, text, inputs, *values, None, index in self._replaced)

        def round_(turn: Turn, program: str) -> Round:
            steps = tuple(map(step, dag.steps_of(turn)))
            if turn.kind != "round":
                return Round(turn.kind, 0 if turn.kind == "caption" else None, program, steps)
            answer, confidence = answers[turn.round - 1], confidences[turn.round - 1]
            count = _count(answer, counts) if steps[-1].module == "Count" else None
            words = self._words[turn.round - 1]
            said = answer, confidence, count, None, None, words, chances[turn.round - 1]
            return Round("round", turn.round, program, steps, *said)

        def named(entry: Entry) -> set[str]:
            return self._found[entry.round] | ({answers[entry.round - 1]} if entry.round else set())

        rounds = [round_(*turn) for turn in self._turns]
        subjects = [
            answer_warnings.Subject(i, step(e.step), named(e))
            for i, e in enumerate(dag.pool)
            if e.is_subject
        ]
        return rounds, entries, subjects


def _count(answer: str, counts: Sequence[str]) -> int | None:
    """`paper` may say anything, and VisDial writes numerals."""
    if answer in counts:
        return counts.index(answer)
    return int(answer) if answer.isdecimal() and not counts else None


def _programs(script: BoundProgram) -> list[str]:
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
