from functools import cache
from itertools import product

import networkx as nx
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import nmn_lang
from nmn_lang import Caption, Find, Let, NmnError, Program, check, format_source, parse
from nmn_lang.compiler.lowering import lower
from nmn_lang.strategies import ill_typed, layouts, programs


@pytest.mark.slow
@settings(max_examples=300)
@given(programs() | layouts() | programs(modules="all") | layouts(modules="all"))
def test_printing_and_parsing_are_inverses(program):
    assert parse(program.to_rpn()) == program
    assert parse(program.to_infix()) == program


@settings(max_examples=500)
@given((st.text() | st.text("\\][ a#")).filter(lambda t: t.strip() and not set(t) & set("\r\n")))
def test_any_legal_text_survives(text):
    assert parse(Program([Find(text)]).to_infix()).statements[0].text == text.strip()


@pytest.mark.slow
@given(programs(modules="all"), st.data())
def test_fmt_is_idempotent_and_keeps_program_and_comments(program, data):
    ends = st.sampled_from(["\n", ";", "\n\n\n", " # note\n", "\r\n#note \r\n\r\n", "; # note\n"])
    source = data.draw(st.sampled_from(["", "\n# note\n"]))
    notes = source.count("note")
    for statement in program.statements:
        form = data.draw(st.sampled_from([Program.to_infix, Program.to_rpn]))
        end = data.draw(ends)
        source += form(Program([statement])) + end
        notes += end.count("note")
    for to in ("infix", "rpn", None):
        once = format_source(source, to)
        assert format_source(once, to) == once
        assert parse(once) == program
        assert once.count("note") == notes


def test_fmt_keeps_comments_in_their_places():
    source = (
        "# head\n\n\nFind[a] Count # one\nExist( # two\n Refer\n) # three\nFind[b]; Find[c]\n# tail"
    )
    assert format_source(source).split("\n")[2] == "Find[a] Count  # one"
    assert format_source(source, "infix") == (
        "# head\n\nCount(Find[a])  # one\n# two\nExist(Refer)  # three\nFind[b]\nFind[c]\n# tail\n"
    )


TYPES = {  # written out here, apart from the signature table
    **{name: {"": "a"} for name in ("Find", "Refer", "Scene")},
    **{name: {"a": "a"} for name in ("Relocate", "Exclude", "Filter", "Same", "Most")},
    **{name: {"aa": "a", "tt": "t"} for name in ("And", "Or")},
    **{name: {"nn": "t"} for name in ("Greater", "Less")},
    "Not": {"a": "a", "t": "t"},
    "Exist": {"a": "t"},
    "Count": {"a": "n"},
    "Describe": {"a": "v"},
    "Equal": {"tt": "t", "nn": "t", "vv": "t"},
    "2": {"": "n"},
}


def well_typed(tokens):
    stack = ""
    for token in tokens:
        forms = TYPES["2" if token.isdigit() else token]
        takes = next((takes for takes in forms if stack.endswith(takes)), None)
        if takes is None:
            return False
        stack = stack.removesuffix(takes) + forms[takes]
    return len(stack) == 1


def accepted(tokens):
    try:
        check("caption Find\n" + " ".join(tokens))
    except NmnError:
        return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "longest"), [("Find Not And Count", 6), ("Find Not Exist 2 Equal Or", 4)]
)
def test_the_checker_accepts_exactly_the_well_typed_short_strings(words, longest):
    for length in range(1, longest + 1):
        for tokens in product(words.split(), repeat=length):
            assert accepted(tokens) == well_typed(tokens), tokens


@pytest.mark.slow
@settings(max_examples=300)
@given(layouts(max_statements=1, max_modules=14, modules="all"), st.data())
def test_the_checker_accepts_exactly_the_well_typed_strings(layout, data):
    tokens = [node.module for node in layout.nodes()]
    for _ in range(data.draw(st.integers(0, 2))):
        at = data.draw(st.integers(0, len(tokens) - 1))
        new = data.draw(st.lists(st.sampled_from(list(TYPES)), min_size=1, max_size=2))
        tokens[at : at + 1] = new
    assert accepted(tokens) == well_typed(tokens)


@pytest.mark.slow
@settings(max_examples=300)
@given(ill_typed(max_modules=7) | ill_typed(max_modules=7, modules="all"))
def test_ill_typed_sources_are_refused_for_their_types(source):
    with pytest.raises(NmnError, match=r"needs|left over"):
        check(source)


@pytest.mark.slow
@settings(max_examples=200)
@given(
    st.sampled_from([None, "all"]).flatmap(
        lambda m: programs(max_statements=4, max_modules=5, modules=m)
    )
)
def test_programs_compile_within_their_limits(program):
    assert nx.is_directed_acyclic_graph(nmn_lang.compile(program))
    assert len(program.statements) <= 4
    assert all(len(list(Program([s]).nodes())) <= 5 for s in program.statements)
    assert not any(node.signature.lacks(node.text) for node in program.nodes())


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Let, Caption])
def test_programs_reach_every_kind_of_statement(kind):
    assert find(programs(), lambda p: any(isinstance(s, kind) for s in p.statements))


@pytest.mark.slow
@pytest.mark.parametrize("module", ["Refer", "More", "Between"])
def test_programs_reach_every_registered_module(own_modules, module):
    assert module in str(find(layouts(), lambda p: module in {n.module for n in p.nodes()}))


@given(programs())
def test_by_default_only_the_ten_are_drawn_and_no_context_is_an_input(program):
    assert {node.signature for node in program.nodes()} <= {*nmn_lang.registered()[:10]}
    graph = nmn_lang.compile(program)
    assert all(graph.nodes[source]["kind"] != "context" for source, _ in graph.edges())
    assert all(graph.nodes[step]["kind"] == "attention" for _, step in graph.graph["names"])


@given(programs(modules=["scene", "Count", "Less", "7"]))
def test_a_list_of_modules_is_kept_to(program):
    assert {node.module for node in program.nodes()} <= {"Scene", "Count", "Less", "7"}


def test_all_reaches_every_form_of_every_module():
    missing = {form for signature in nmn_lang.registered() for form in signature.forms}

    def completes(program):
        missing.difference_update(step.signature for step in lower(program).steps)
        return [form.name for form in missing] == ["Exclude"]  # which is lowered

    once = settings(phases=[Phase.generate], max_examples=1000)
    assert find(programs(modules="all"), completes, settings=once)


@cache
def published_attentions(size):
    if size == 1:
        return ["_Find"]
    splits = (
        (published_attentions(n), published_attentions(size - 1 - n)) for n in range(1, size - 1)
    )
    joined = [f"{a} {b} _And" for left, right in splits for a, b in product(left, right)]
    return joined + [f"{a} _Transform" for a in published_attentions(size - 1)]


@pytest.mark.slow
@pytest.mark.parametrize("size", range(1, 12))
def test_every_layout_of_the_published_kind_round_trips(size):
    """N2NMN's VQA layouts are all of these four modules, and have at most 12 tokens."""
    for attention in published_attentions(size):
        program = parse(f"{attention} _Describe" + " <eos>" * (size % 3))
        assert check(program) == []
        assert program.to_rpn() == f"{attention} Describe".replace("_", "").replace(
            "Transform", "Relocate"
        )
        assert parse(program.to_infix()) == program
