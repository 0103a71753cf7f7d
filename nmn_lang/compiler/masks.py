"""Which RPN token may come next, so that a decoder can write only programs that compile.

A token is a place in a list of modules, and the place after the last is END. A whole number is a
module like any other: `lookup("3")`. A state stands for the types on the RPN stack:

- 0 to `limit`: that many attentions, and nothing else;
- `limit + 1`: the statement is closed, and only END can follow;
- any above: a stack that holds a context. Only those that a statement within the limit passes
  through are numbered, which keeps them to a few hundred for the built-in modules.

Without `all_forms`, Not, And and Or take truths only in a list that has some module which needs a
context, such as a comparison. A generator that was trained on the paper's modules alone thus keeps
its masks.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from nmn_lang.errors import NmnError
from nmn_lang.signatures import TYPES, Signature, Type

Goal = Literal["attention", "context"]
_Stack = tuple[Type, ...]
_Table = tuple[tuple[int | None, ...], ...]
_MAX_STATES = 20_000


def transitions(
    modules: Sequence[Signature], limit: int, goal: Goal, *, all_forms: bool = False
) -> list[list[int | None]]:
    """The state after each token, as [state][token]; None where no statement goes on with it."""
    return [list(row) for row in _transitions(tuple(modules), limit, goal, all_forms)]


def masks(
    modules: Sequence[Signature], limit: int, goal: Goal, *, pool: bool, all_forms: bool = False
) -> list[list[list[bool]]]:
    """[position][state][token], for positions 0 to `limit`. `pool` says that it has entries.

    A token is allowed exactly if some statement of at most `limit` modules goes on with it.
    """
    table = _transitions(tuple(modules), limit, goal, all_forms)
    usable = [pool or not module.reads_pool for module in modules]
    following = [[s if ok else None for ok, s in zip(usable, row, strict=False)] for row in table]
    result: list[list[list[bool]]] = []
    alive: set[int | None] = set()  # the states that can be finished from the next position
    for _ in range(limit + 1):  # backwards from the last position, where only END is left
        allowed = [
            [*map(alive.__contains__, states), row[-1] is not None]
            for states, row in zip(following, table, strict=True)
        ]
        alive = {state for state, row in enumerate(allowed) if any(row)}
        result.append(allowed)
    return result[::-1]


def fewest_modules(forms: Sequence[Signature]) -> dict[Type, float]:
    """The size of the smallest tree of each type that these forms can make; infinity if none."""
    sizes = dict.fromkeys(TYPES, math.inf)
    for _ in TYPES:  # each pass settles at least one type
        for form in forms:
            sizes[form.type] = min(sizes[form.type], 1 + sum(sizes[t] for t in form.inputs))
    return sizes


@lru_cache(maxsize=16)
def _transitions(modules: tuple[Signature, ...], limit: int, goal: Goal, all_forms: bool) -> _Table:
    """Number the stacks breadth first, so that each is met at its earliest position."""
    is_typed = all_forms or any(module.takes_context for module in modules)
    forms_of = {m: [f for f in m.forms if is_typed or not f.takes_context] for m in modules}
    forms = [form for module in modules for form in forms_of[module]]
    finishing = _Finishing(forms, goal)
    taken = {type_ for form in forms for type_ in form.inputs}
    closed = limit + 1
    one_map: _Stack = ("attention",)
    states = {one_map * depth: depth for depth in range(closed)}

    def after(stack: _Stack, module: Signature) -> _Stack | None:
        below = len(stack) - module.arity
        form = next((f for f in forms_of[module] if f.inputs == stack[below:]), None)
        return None if form is None or below < 0 else (*stack[:below], form.type)

    def is_closed(stack: _Stack | None) -> bool:
        """Whether the stack is one context that ends the statement, since nothing takes it."""
        return goal == "context" and stack in [(t,) for t in TYPES[1:] if t not in taken]

    frontier: list[_Stack] = [()]
    met = {*frontier}
    for position in range(1, closed):
        reached = dict.fromkeys(after(stack, module) for stack in frontier for module in modules)
        frontier = [
            stack
            for stack in reached
            if stack and stack not in met and position + finishing.cost(stack) <= limit
        ]
        met.update(frontier)
        for stack in frontier:
            if not is_closed(stack):
                states.setdefault(stack, len(states) + 1)
        if len(states) > _MAX_STATES:
            raise NmnError(
                f"these modules' types combine in too many ways for masks of {limit} modules",
                hint="lower the limit on the modules of a predicted program",
            )

    def row(stack: _Stack) -> tuple[int | None, ...]:
        stacks = (after(stack, module) for module in modules)
        following = (closed if is_closed(s) else states.get(s) if s else None for s in stacks)
        return *following, closed if finishing.is_goal(stack) else None

    rows = [*map(row, states)]
    rows.insert(closed, (*(None for _ in modules), closed))
    return tuple(rows)


class _Finishing:
    """The fewest tokens that turn a stack into a whole statement.

    The top of the stack must become an input of some module. That module's earlier inputs are the
    values just below the top, as they are, and its later ones are yet to be written.
    """

    def __init__(self, forms: Sequence[Signature], goal: Goal) -> None:
        self._goal = goal
        sizes = fewest_modules(forms)
        # The types that a move takes off the stack, the type that it leaves, and its tokens.
        self._moves = {
            (tuple(form.inputs[:count]), form.type, 1 + sum(sizes[t] for t in form.inputs[count:]))
            for form in forms
            for count in range(1, form.arity + 1)
        }
        self._costs: dict[_Stack, dict[Type, float]] = {}

    def is_goal(self, stack: _Stack) -> bool:
        return len(stack) == 1 and (stack[0] == "attention") == (self._goal == "attention")

    def cost(self, stack: _Stack) -> float:
        below = stack[:-1]
        if below not in self._costs:
            self._costs[below] = self._by_top(below)
        return self._costs[below][stack[-1]]

    def _by_top(self, below: _Stack) -> dict[Type, float]:
        """The cost of each type on top of `below`."""
        costs = {top: 0 if self.is_goal((*below, top)) else math.inf for top in TYPES}
        for (*under, top), given, tokens in self._moves:
            kept = len(below) - len(under)
            if under and kept >= 0 and below[kept:] == tuple(under):
                costs[top] = min(costs[top], tokens + self.cost((*below[:kept], given)))
        for _ in TYPES:  # moves that change only the top
            for (*under, top), given, tokens in self._moves:
                if not under:
                    costs[top] = min(costs[top], tokens + costs[given])
        return costs
