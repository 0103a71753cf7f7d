"""The masks against the checker, which knows nothing of them."""

from itertools import chain, product

import pytest
from hypothesis import given

from nmn_lang import NmnError, Node, Program, Signature, register, registered, strategies
from nmn_lang.compiler.checker import checked
from nmn_lang.compiler.masks import masks, transitions
from nmn_lang.signatures import TYPES, lookup
from nmn_lang.syntax.tree import is_context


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
    try:
        program, _ = checked(("Find Count; " if pool else "") + " ".join(names))
    except NmnError:
        return False
    return is_context(program.statements[-1]) == (goal == "context")


@pytest.mark.slow
@pytest.mark.parametrize("goal", ["context", "attention"])
@pytest.mark.parametrize("pool", [False, True])
def test_the_masks_allow_exactly_what_compiles(own_modules, goal, pool):
    some = ("Find", "Refer", "Not", "And", "Count", "More", "Between")
    modules = [module for module in registered() if module.name in some]
    strings = (names for length in range(1, 5) for names in product(some, repeat=length))
    assert decodable(modules, 4, goal, pool) == {s for s in strings if compiles(s, goal, pool)}


def well_typed(modules, limit):
    """The tokens and type of every tree of up to `limit` modules, built from its subtrees."""
    trees = set()
    for _ in range(limit):
        by_type = {t: [tokens for tokens, type_ in trees if type_ == t] for t in TYPES}
        trees = {
            (tokens, form.type)
            for form in (form for module in modules for form in module.forms)
            for inputs in product(*map(by_type.get, form.inputs))
            if len(tokens := (*chain(*inputs), form.name)) <= limit
        }
    return trees


@pytest.mark.parametrize("goal", ["context", "attention"])
@pytest.mark.parametrize(
    "names",
    ["Find Not Or Exist Count Describe Equal Less 3", "Scene Count Pick Size 0 Greater More"],
)
def test_the_masks_allow_exactly_the_well_typed_trees(own_modules, names, goal):
    register(Signature("Pick", 3, inputs=["truth", "attention", "number"]))
    register(Signature("Size", 1, inputs=["truth"], type="number"))
    modules = [*map(lookup, names.split())]
    wanted = {
        s for s, type_ in well_typed(modules, 7) if (type_ == "attention") == (goal != "context")
    }
    assert decodable(modules, 7, goal, pool=False) == wanted


def test_without_typed_inputs_a_state_is_the_depth_of_the_stack():
    modules = [*map(lookup, ("Find", "Not", "Exist"))]
    assert transitions(modules, 2, "context") == [
        [1, None, None, None],
        [2, 1, 3, None],
        [None, 2, None, None],
        [None, None, None, 3],
    ]


def test_the_table_for_thirty_modules_is_small():
    assert len(transitions([*registered(), lookup("1")], 30, "context")) < 300


@given(strategies.layouts(max_statements=1, max_modules=12, modules="all"))
def test_a_layout_is_allowed_exactly_if_it_is_within_the_limit(program):
    (statement,) = program.statements
    modules = [*dict.fromkeys([*registered(), *(node.signature for node in program.nodes())])]
    root = statement if isinstance(statement, Node) else statement.value
    tokens = [modules.index(node.signature) for node in Program([root]).nodes()]

    def passes(limit):
        goal, state = "context" if is_context(root) else "attention", 0
        allowed = masks(modules, limit, goal, pool=False)
        for position, token in enumerate([*tokens, len(modules)]):
            if not allowed[position][state][token]:
                return False
            state = transitions(modules, limit, goal)[state][token]
        return True

    assert (passes(12), passes(len(tokens)), passes(len(tokens) - 1)) == (True, True, False)
