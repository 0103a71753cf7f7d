"""Modules that declare their types, and names that hide the unreserved built-in modules."""

import pickle
from dataclasses import replace

import pytest
from hypothesis import given

import nmn_lang
from nmn_lang import NmnError, Signature, check, format_source, parse, register, registered
from nmn_lang.signatures import is_built_in, lookup, scoped
from nmn_lang.strategies import programs

TEN = "Find Refer Relocate Exclude Not And Or Exist Count Describe"
UNTYPED = [
    Signature("Filter", 2),
    Signature("Equal", 2, "context"),
    Signature("same", 0, text="needed"),
    Signature("Most", 1, "context"),
    Signature("Scene", 1),
    Signature("Less", 2, "context"),
]


def types(source):
    graph = nmn_lang.compile(source)
    return [graph.nodes[step]["type"] for _, _, step in graph.graph["turns"]]


def test_the_ten_come_first_and_keep_their_outputs():
    assert [signature.name for signature in registered()[:10]] == TEN.split()
    assert [(s.output, s.type) for s in registered()[7:10]] == [
        ("context", "truth"),
        ("context", "number"),
        ("context", "attribute"),
    ]


def test_a_plugin_declares_its_inputs_its_type_and_its_overloads():
    register(Signature("Nth", 2, inputs=["attention", "number"]))
    choices = [(["truth", "number", "number"], "number")]
    register(Signature("If", 3, inputs=["truth", "attention", "attention"], overloads=choices))
    assert types("Nth(Scene, 2); If(1 < 2, Scene, Scene); If(1 < 2, 3, 4)") == [
        "attention",
        "attention",
        "number",
    ]
    with pytest.raises(NmnError, match="If needs a number here, but Scene gives an attention"):
        check("If(1 < 2, 3, Scene)")


@pytest.mark.parametrize("use", ["~m", "m == m", "m > 1", "Count(m)"])
def test_a_context_without_a_type_is_no_input(own_modules, use):
    assert types("let m = More(Scene, Scene); m") == ["context"]
    with pytest.raises(NmnError, match="m is a context"):
        check(f"let m = More(Scene, Scene); {use}")


@pytest.mark.parametrize("name", ["scene", "Filter", "same", "MOST", "equal", "_less", "_1"])
def test_a_let_may_take_an_unreserved_name(name):
    source = f"let {name} = Find[a]\nCount({name})\n1 == 2 | 1 < 2\n"
    assert check(source) == []
    assert format_source(format_source(source, "rpn"), "infix") == source
    assert parse(parse(source).to_rpn()) == parse(source)


def test_a_plugin_hides_a_built_in_name_but_not_its_operator():
    with scoped(UNTYPED):
        program = parse("Equal(Scene(Same[a]), Filter(Find[a], Find[b])); Count(Find[a]) == 2")
        assert [is_built_in(tree.signature) for tree in program.statements] == [False, True]
        assert types(program) == ["context", "truth"]
        assert program.layout().to_rpn() == "same Scene Find Find Filter Equal\nFind Count 2 =="
        assert parse(program.to_rpn()) == pickle.loads(pickle.dumps(program)) == program
        assert parse("Equal(1, 2)") != parse("1 == 2")
    assert is_built_in(lookup("Equal"))


def test_programs_round_trip_beside_plugins_of_the_same_names():
    for signature in UNTYPED:
        register(signature)
    assert [*registered()[-6:]] == UNTYPED
    with pytest.raises(NmnError, match="is taken"):
        register(Signature("Equal", 1))

    @given(programs() | programs(modules=[*TEN.split(), "==", "<", "Equal", "Less"]))
    def round_trips(program):
        check(program)
        assert parse(program.to_rpn()) == parse(program.to_infix()) == program

    round_trips()


def test_a_replaced_arity_or_output_changes_the_types_that_followed_from_it():
    more = Signature("More", 2, "context")
    assert replace(more, arity=3, output="attention") == Signature("More", 3)
    assert replace(Signature("More", 2), output="context") == more
