"""Where a round's steps stand when its DAG is drawn from left to right."""

from collections import defaultdict
from collections.abc import Sequence

from corefnmn.core.results import Step


def places(steps: Sequence[Step]) -> dict[int, tuple[int, float]]:
    """Each step's column and row, by id, in RPN order. It stands just before its first use."""
    inputs = {step.id: step.inputs for step in steps}
    before_end = dict.fromkeys(inputs, 0)
    for step in reversed(steps):
        for source in step.inputs:
            before_end[source] = max(before_end[source], before_end[step.id] + 1)
    last = max(before_end.values())

    rows: dict[int, float] = {}
    free: dict[int, float] = defaultdict(float)  # the first row in each column
    leaves, waiting = 0.0, [steps[-1].id]
    while waiting:
        index = waiting[-1]
        if unplaced := [source for source in inputs[index] if source not in rows]:
            waiting.append(unplaced[0])
            continue
        above = [rows[source] for source in inputs[waiting.pop()]]
        rows[index] = max(sum(above) / len(above) if above else leaves, free[before_end[index]])
        free[before_end[index]] = rows[index] + 1
        leaves = leaves if above else rows[index] + 1
    return {index: (last - before_end[index], rows[index]) for index in rows}
