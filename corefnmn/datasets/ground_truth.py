"""A dialog with the true map of each step, as far as it is known. The probe scores against it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nmn_lang.compiler.lowering import Dag, lower
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

Cells = NDArray[np.bool_]  # [N]
ALGEBRA: dict[str, Callable[..., Cells]] = {
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
}


@dataclass(frozen=True)
class Positions:
    """Where a model has put the positions of one image."""

    boxes: NDArray[np.float32]  # [n, 4] as fractions
    count: int  # the length of a map; any past the n are padding
    least_overlap: float | None = None  # if given, a box that overlaps none so much has no position
    has_whole: bool = False  # whether the position after the n is the whole picture, and no padding


@dataclass(frozen=True)
class GroundTruth:
    """A dialog's program and answers, with the true map of each step that has one."""

    program: Program  # of rounds alone
    dag: Dag
    answers: tuple[str, ...]
    maps: dict[int, Cells]  # by step
    distances: dict[int, int]  # by Refer step: rounds back to its referent
    unplaced: int = 0  # true maps that are left out, since one of their boxes has no position


def trees(dag: Dag) -> list[Node]:
    """For each step of the DAG, the expression tree that computes it."""
    nodes: list[Node] = []
    for step in dag.steps:
        nodes.append(Node(step.signature.spelling, tuple(nodes[i] for i in step.inputs), step.text))
    return nodes


def lowered(tree: Node) -> list[Node]:
    """The `trees` of one expression after lowering. The last is the whole expression."""
    dag = lower(Program([tree]))
    return trees(dag)[: dag.turns[0].step + 1]  # any after it only make up its subject


def derive_ground_truth(
    rounds: Sequence[Node],
    answers: Sequence[str],
    truth: Callable[[int, Node], Cells | None],
    distances: Sequence[int] | None = None,
) -> GroundTruth:
    """Work out the true map of each step of a dialog.

    `truth(round, tree)` gives a lowered tree's cells, or None. Not, And and Or follow from their
    inputs. Without each round's distance, a referent is the latest entry of the pool with the same
    cells.
    """
    program = Program(rounds)
    dag = lower(program)
    nodes, maps, back = trees(dag), dict[int, Cells](), dict[int, int]()
    subjects = {entry.round: entry.step for entry in dag.pool if entry.is_subject}
    for turn in dag.turns:
        subject = turn._replace(step=subjects.get(turn.round, turn.step))  # it may be a union
        for index in sorted({*dag.steps_of(turn), *dag.steps_of(subject)}):
            step = dag.steps[index]
            if step.signature.output == "context":
                continue
            cells = maps[index] if index in maps else truth(turn.round, nodes[index])
            if cells is None and step.module in ALGEBRA and maps.keys() >= {*step.inputs}:
                cells = ALGEBRA[step.module](*(maps[i] for i in step.inputs))
            if cells is None:
                continue
            maps[index] = cells
            pool = (e for e in reversed(dag.pool[: step.pool]) if e.step in maps)
            same = (step.round - e.round for e in pool if np.array_equal(maps[e.step], cells))
            if step.pool:
                back[index] = distances[turn.round - 1] if distances else next(same, 0)
    return GroundTruth(program, dag, tuple(answers), maps, back)
