"""The masks against the checker, which knows nothing of them."""

from itertools import product

import pytest
from hypothesis import given

from nmn_lang import NmnError, Node, Program, check, registered, strategies
from nmn_lang.compiler.masks import masks, transitions


def decodable(modules, limit, goal, pool):
    """Every token string that the masks let through. None of their paths may come to a dead end."""
    allowed, following = masks(modules, limit, goal, pool=pool), transitions(modules, limit, goal)
    found, waiting = set(), [((), 0)]
    while waiting:
        names, state = waiting.pop()
        *more, may_end = allowed[len(names)][state]
        assert may_end or any(more)
        if may_end:
            found.add(names)
        waiting += [
            ((*names, module.name), following[state][token])
            for token, module in enumerate(modules)
            if more[token]
        ]
    return found


def compiles(names, goal, pool):
    start = ("Find Count; " if pool else "") + ("let a = " if goal == "attention" else "")
    try:
        check(start + " ".join(names))
    except NmnError:
        return False
    return goal == "attention" or names[-1] in ("Exist", "Count", "Describe", "More")


@pytest.mark.parametrize("goal", ["context", "attention"])
@pytest.mark.parametrize("pool", [False, True])
def test_the_masks_allow_exactly_what_compiles(own_modules, goal, pool):
    some = ("Find", "Refer", "Not", "And", "Count", "More", "Between")
    modules = [module for module in registered() if module.name in some]
    strings = (names for length in range(1, 5) for names in product(some, repeat=length))
    assert decodable(modules, 4, goal, pool) == {s for s in strings if compiles(s, goal, pool)}


@given(strategies.layouts(max_statements=1, max_modules=12))
def test_a_layout_is_allowed_exactly_if_it_is_within_the_limit(program):
    modules, (statement,) = registered(), program.statements
    root = statement if isinstance(statement, Node) else statement.value
    tokens = [modules.index(node.signature) for node in Program([root]).nodes()]

    def passes(limit):
        goal, state = root.signature.output, 0
        allowed = masks(modules, limit, goal, pool=False)
        for position, token in enumerate([*tokens, len(modules)]):
            if not allowed[position][state][token]:
                return False
            state = transitions(modules, limit, goal)[state][token]
        return True

    assert (passes(12), passes(len(tokens)), passes(len(tokens) - 1)) == (True, True, False)
