import copy
import pickle
from dataclasses import FrozenInstanceError

import pytest

import nmn_lang
from nmn_lang import (
    And,
    Caption,
    Count,
    Describe,
    Equal,
    Exclude,
    Exist,
    Filter,
    Find,
    Greater,
    Less,
    Let,
    Most,
    Name,
    NmnError,
    Node,
    Not,
    Number,
    Or,
    Program,
    Refer,
    Relocate,
    Same,
    Scene,
    Signature,
    compile,  # noqa: A004
    from_tokens,
    parse,
    register,
    to_tokens,
)

A, B, C = Find("a"), Find("b"), Find("c")

SAME = [
    ("Count(Find[a] & ~Find[b])", "Find[a] Find[b] Not And Count", Count(And(A, Not(B)))),
    ("Find[a] | Find[b] & Find[c]", "Find[a] Find[b] Find[c] And Or", Or(A, And(B, C))),
    ("(Find[a] | Find[b]) & Find[c]", "Find[a] Find[b] Or Find[c] And", (A | B) & C),
    ("Find[a] & Find[b] & Find[c]", "Find[a] Find[b] And Find[c] And", (A & B) & C),
    ("Find[a] & (Find[b] & Find[c])", "Find[a] Find[b] Find[c] And And", A & (B & C)),
    ("~Find[a] & Find[b]", "Find[a] Not Find[b] And", ~A & B),
    ("~~(Find[a] | Find[b])", "Find[a] Find[b] Or Not Not", ~~(A | B)),
    ("Exist(Exclude[a](Refer[b]))", "Refer[b] Exclude[a] Exist", Exist(Exclude("a", Refer("b")))),
    ("Describe(Relocate(Find))", "Find Relocate Describe", Describe(None, Relocate(None, Find()))),
    ("Count[c](Find[a])", "Find[a] Count[c]", Count(A, text="c")),
    (
        "Count(Find[a]) > 2 & ~Exist(Find[b])",
        "Find[a] Count 2 Greater Find[b] Exist Not And",
        Greater(Count(A), 2) & ~Exist(B),
    ),
    ("~(1 < 2) == (2 == 0)", "1 2 Less Not 2 0 Equal Equal", Equal(~Less(1, 2), Equal(2, 0))),
    ("(1 < 2) == ~~(1 < 2)", "1 2 Less 1 2 Less Not Not Equal", Equal(Less(1, 2), ~~Less(1, 2))),
    (
        "Same[a](Most[top](Filter[b](Scene)))",
        "Scene Filter[b] Most[top] Same[a]",
        Same("a", Most("top", Filter("b", Scene()))),
    ),
    ("let n = 3", "let n = 3", Let("n", Number(3))),
    ("let x = Find[a] & Find[b]", "let x = Find[a] Find[b] And", Let("x", A & B)),
    (
        "caption (Find[a] | Find[b]) & Find[c]",
        "caption Find[a] Find[b] Or Find[c] And",
        Caption((A | B) & C),
    ),
]


@pytest.mark.parametrize(("infix", "rpn", "tree"), SAME)
def test_both_forms_and_the_constructors_agree(infix, rpn, tree):
    program = Program([tree])
    assert parse(infix) == parse(rpn) == program
    assert hash(parse(infix)) == hash(program)
    assert (program.to_infix(), program.to_rpn()) == (infix, rpn)


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        ("And(Find[a], Not(Find[b]))", "Find[a] & ~Find[b]"),
        ("COUNT(find[a])", "Count(Find[a])"),
        ("_Find _Transform _Describe <eos> <eos>", "Describe(Relocate(Find))"),
        ("Refer", "Refer[it]"),
        ("Greater(007, 2)", "7>2"),
        ("7 2 > <eos>", "7 > 2"),
        ("Find [  a b ]()", "Find[a b]"),
        ("Find[a];; Find[b];", "Find[a]\nFind[b]"),
        ("\ufeffFind[a]\r\n\r\n\tFind[b]\rFind[c]\u00a0# c", "Find[a]\nFind[b]\nFind[c]"),
        ("Count(  # why\n  Find[a]\n  & Find[b]\n)", "Count(Find[a] & Find[b])"),
        ("LET letter = Find[a]; letter Not", "let letter = Find[a]; ~letter"),
    ],
)
def test_spellings(spelling, plain):
    assert parse(spelling) == parse(plain)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("let x = Find[a]; Count(x)", "Count(Find[a])"),
        ("Find[a] & Find[b]", "Find[b] & Find[a]"),
        ("Exclude[a](Find[b])", "Find[a] & ~Find[b]"),
        ("Find[a]", "Find[A]"),
        ("caption Find[a]", "Find[a]"),
    ],
)
def test_different_programs(one, other):
    assert parse(one) != parse(other)


@pytest.mark.parametrize(
    ("written", "text"),
    [(r"a\]b", "a]b"), (r"a\\", "a\\"), (r"a\nb", r"a\nb"), ("# ; ( [", "# ; ( ["), ("4's", "4's")],
)
def test_text(written, text):
    assert parse(f"Find[{written}]").statements[0].text == text


def test_programs_are_immutable_and_can_be_copied():
    program = parse("let x = Find[a]; Count(x & Find[b])")
    assert pickle.loads(pickle.dumps(program)) == copy.deepcopy(program) == program
    with pytest.raises(FrozenInstanceError):
        program.statements = ()
    with pytest.raises(FrozenInstanceError):
        program.statements[1].text = "c"


@pytest.mark.parametrize(
    "source",
    [
        "Count(" + "~" * 198 + "Find[a])",
        " & ".join(["Find[a]"] * 200),
        "let x = Find[a]" + " Relocate[b]" * 198 + "; Count(x)",
    ],
    ids=["not", "and", "let"],
)
def test_so_can_one_as_deep_as_the_limit(source):
    program, again = parse(source), parse(source)
    assert pickle.loads(pickle.dumps(program)) == copy.deepcopy(program) == again
    assert hash(program) == hash(again)
    assert repr(program.statements[0]).count("Node(") >= 199
    dag = nmn_lang.compile(program)
    for other in (copy.deepcopy(dag), pickle.loads(pickle.dumps(dag))):
        assert (other.graph["program"], other.edges) == (program, dag.edges)


def test_a_tree_is_shown_as_a_dataclass_is():
    assert repr(parse("let x = Find[a]; Count(x & Find[b])").statements[1]) == (
        "Node(module='Count', inputs=(Node(module='And', inputs=(Name(name='x'), "
        "Node(module='Find', inputs=(), text='b')), text=None),), text=None)"
    )


def test_layout_drops_the_text():
    layout = parse("caption Find[a]; let x = Refer[b]; Describe[c](x)").layout()
    assert layout.to_rpn() == "caption Find\nlet x = Refer\nx Describe"


def test_a_round_to_and_from_tokens():
    tree = Exist(Refer("them") & Find("a b"))
    assert to_tokens(tree) == ["Refer[them]", "Find[a b]", "And", "Exist"]
    assert from_tokens(to_tokens(Program([tree]))) == tree
    assert from_tokens(["_Find", "_Count", "<eos>"]) == Count(Find())
    for tokens in (["Find", "Count", "Not"], ["Find;", "Find"], ["Find", "#", "Count"], []):
        with pytest.raises(NmnError):
            from_tokens(tokens)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Find(" "),
        lambda: Find("a\nb"),
        lambda: Find(4),
        lambda: Node("And", (A,)),
        lambda: Node("Not", (A,), "x"),
        lambda: Node("Nope"),
        lambda: Node("10000"),
        lambda: Number(-1),
        lambda: Equal(1, True),
        lambda: Count("Find[a]"),
        lambda: Let("find", A),
        lambda: Let("a b", A),
        lambda: Let("x", "Find[a]"),
        lambda: Program(["Find[a]"]),
        lambda: Program(A),
        lambda: to_tokens(parse("Find; Find")),
        lambda: compile(4),
        lambda: parse(None),
    ],
)
def test_what_could_not_be_printed_cannot_be_built(build):
    with pytest.raises(NmnError):
        build()


def test_pythons_own_and_is_refused():
    with pytest.raises(TypeError, match="write &"):
        _ = A and B


def test_a_continuation_may_use_earlier_names():
    earlier = parse("let x = Find[a]")
    assert parse("x Count", after=earlier) == Program([Count(Name("x"))])


def test_a_registered_module_works_in_both_forms(own_modules):
    program = parse("Find[a] Find[b] Find[c] between[x] Find[a] More")
    assert program.to_infix() == "More(Between[x](Find[a], Find[b], Find[c]), Find[a])"
    assert parse(program.to_infix()) == program
    assert parse("let More = Find[a]; Count(More)").statements[1] == Count(Name("More"))


@pytest.mark.parametrize(
    "signature",
    [
        Signature("find", 1),
        Signature("Transform", 1),
        Signature("a b", 0),
        Signature("X", 0, "context"),
        Signature("X", 1, "number"),
        Signature("X", 1, type="colour"),
        Signature("X", 1, "context", type="attention"),
        Signature("X", 2, inputs=["number"]),
        Signature("X", 1, inputs=["context"]),
        Signature("X", 1, overloads=[(["attention"], "truth")]),
    ],
)
def test_a_bad_signature_is_refused(own_modules, signature):
    with pytest.raises(NmnError):
        register(signature)
