"""Lays out one round's steps from left to right, for the trace page and the figure."""

from collections import defaultdict
from collections.abc import Sequence

from corefnmn.core.results import Step


def places(steps: Sequence[Step]) -> dict[int, tuple[int, float]]:
    """Each step's (column, row), by step id, in RPN order.

    A step stands one column before its first use, level with the middle of its inputs.
    """
    inputs = {step.id: step.inputs for step in steps}
    depth = dict.fromkeys(inputs, 0)  # columns to the left of the last step
    for step in reversed(steps):
        for source in step.inputs:
            depth[source] = max(depth[source], depth[step.id] + 1)
    last = max(depth.values())

    rows: dict[int, float] = {}
    next_free_row: dict[int, float] = defaultdict(float)  # by depth
    next_leaf_row, stack = 0.0, [steps[-1].id]
    while stack:
        index = stack[-1]
        if unplaced := [source for source in inputs[index] if source not in rows]:
            stack.append(unplaced[0])
            continue
        input_rows = [rows[source] for source in inputs[stack.pop()]]
        rows[index] = max(
            sum(input_rows) / len(input_rows) if input_rows else next_leaf_row,
            next_free_row[depth[index]],
        )
        next_free_row[depth[index]] = rows[index] + 1
        next_leaf_row = next_leaf_row if input_rows else rows[index] + 1
    return {index: (last - depth[index], rows[index]) for index in rows}
