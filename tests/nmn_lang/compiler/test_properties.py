from functools import cache
from itertools import product

import networkx as nx
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import nmn_lang
from nmn_lang import Caption, Find, Let, NmnError, Program, check, format_source, parse
from nmn_lang.strategies import ill_typed, layouts, programs


@settings(max_examples=300)
@given(programs() | layouts())
def test_printing_and_parsing_are_inverses(program):
    assert parse(program.to_rpn()) == program
    assert parse(program.to_infix()) == program


@settings(max_examples=500)
@given((st.text() | st.text("\\][ a#")).filter(lambda t: t.strip() and not set(t) & set("\r\n")))
def test_any_legal_text_survives(text):
    assert parse(Program([Find(text)]).to_infix()).statements[0].text == text.strip()


@given(programs(), st.data())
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
    "Find": ("", "a"),
    "Refer": ("", "a"),
    "Relocate": ("a", "a"),
    "Exclude": ("a", "a"),
    "Not": ("a", "a"),
    "And": ("aa", "a"),
    "Or": ("aa", "a"),
    "Exist": ("a", "c"),
    "Count": ("a", "c"),
    "Describe": ("a", "c"),
}


def well_typed(tokens):
    stack = ""
    for takes, gives in map(TYPES.get, tokens):
        if not stack.endswith(takes):
            return False
        stack = stack.removesuffix(takes) + gives
    return len(stack) == 1


def accepted(tokens):
    try:
        check("caption Find\n" + " ".join(tokens))
    except NmnError:
        return False
    return True


def test_the_checker_accepts_exactly_the_well_typed_short_strings():
    for length in range(1, 7):
        for tokens in product(["Find", "Not", "And", "Count"], repeat=length):
            assert accepted(tokens) == well_typed(tokens), tokens


@settings(max_examples=300)
@given(layouts(max_statements=1, max_modules=14), st.data())
def test_the_checker_accepts_exactly_the_well_typed_strings(layout, data):
    tokens = [node.module for node in layout.nodes()]
    for _ in range(data.draw(st.integers(0, 2))):
        at = data.draw(st.integers(0, len(tokens) - 1))
        new = data.draw(st.lists(st.sampled_from(list(TYPES)), min_size=1, max_size=2))
        tokens[at : at + 1] = new
    assert accepted(tokens) == well_typed(tokens)


@given(ill_typed(max_modules=6))
def test_ill_typed_sources_are_refused_for_their_types(source):
    with pytest.raises(NmnError, match=r"needs|left over"):
        check(source)


@given(programs(max_statements=4, max_modules=5))
def test_programs_compile_within_their_limits(program):
    assert nx.is_directed_acyclic_graph(nmn_lang.compile(program))
    assert len(program.statements) <= 4
    assert all(len(list(Program([s]).nodes())) <= 5 for s in program.statements)
    assert not any(node.signature.lacks(node.text) for node in program.nodes())


@pytest.mark.parametrize("kind", [Let, Caption])
def test_programs_reach_every_kind_of_statement(kind):
    assert find(programs(), lambda p: any(isinstance(s, kind) for s in p.statements))


@pytest.mark.parametrize("module", ["Refer", "More", "Between"])
def test_programs_reach_every_registered_module(own_modules, module):
    assert module in str(find(layouts(), lambda p: module in {n.module for n in p.nodes()}))


@cache
def published_attentions(size):
    if size == 1:
        return ["_Find"]
    splits = (
        (published_attentions(n), published_attentions(size - 1 - n)) for n in range(1, size - 1)
    )
    joined = [f"{a} {b} _And" for left, right in splits for a, b in product(left, right)]
    return joined + [f"{a} _Transform" for a in published_attentions(size - 1)]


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
