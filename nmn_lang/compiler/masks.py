"""Which RPN token may come next, so that a decoder can write only programs that compile.

A token is a place in a list of modules, and the place after the last is END. A state is the number
of attentions on the stack, or `limit + 1` once a context or END has closed the statement.
"""

from collections.abc import Sequence
from typing import Literal

from nmn_lang.signatures import Signature

Goal = Literal["attention", "context"]


def transitions(modules: Sequence[Signature], limit: int, goal: Goal) -> list[list[int | None]]:
    """The state after each token, as [state][token]; None where the token is ill-typed there."""
    closed = limit + 1

    def after(depth: int, module: Signature) -> int | None:
        if module.output == "context":
            return closed if goal == "context" and depth == module.arity else None
        new = depth - module.arity + 1
        return new if 1 <= new <= limit else None

    table = [
        [*(after(depth, m) for m in modules), closed if (goal, depth) == ("attention", 1) else None]
        for depth in range(closed)
    ]
    return [*table, [*(None for _ in modules), closed]]


def masks(
    modules: Sequence[Signature], limit: int, goal: Goal, *, pool: bool
) -> list[list[list[bool]]]:
    """[position][state][token], for positions 0 to `limit`. `pool` says that it has entries.

    A token is allowed exactly if some statement of at most `limit` modules goes on with it.
    """
    table = transitions(modules, limit, goal)
    usable = [pool or not module.reads_pool for module in modules]
    result: list[list[list[bool]]] = []
    alive: set[int | None] = set()  # the states that can be finished from the next position
    for _ in range(limit + 1):  # backwards from the last position, where only END is left
        allowed = [
            [
                *(ok and state in alive for ok, state in zip(usable, row, strict=True)),
                end is not None,
            ]
            for *row, end in table
        ]
        alive = {state for state, row in enumerate(allowed) if any(row)}
        result.append(allowed)
    return result[::-1]
