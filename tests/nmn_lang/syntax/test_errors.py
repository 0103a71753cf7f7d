import operator
from itertools import product

import pytest

from nmn_lang import Count, Find, Name, NmnError, Program, check, format_source, parse
from nmn_lang import compile as compile_program
from nmn_lang.errors import Source
from nmn_lang.syntax import limits
from nmn_lang.syntax.lexer import lex


def error_of(source):
    with pytest.raises(NmnError) as raised:
        check(source, name="prog.txt")
    return raised.value


def test_the_whole_message():
    assert str(error_of("Find[4]\nAnd(Count(Find[red]), Find[4])")) == (
        "prog.txt:2:5: error: And needs an attention here, but Count gives a number\n"
        "    And(Count(Find[red]), Find[4])\n"
        "        ^^^^^^^^^^^^^^^^\n"
        "hint: a number is an answer, and marks no place in the image; "
        "did you mean Count(Find[red] & Find[4])?"
    )


SLIPS = [  # source, the underlined text, part of the message, part of the hint
    ("Fnd[red]", "Fnd", "unknown module 'Fnd'", "did you mean Find?"),
    ("Find(red)", "(red)", "square brackets", "Find[red]"),
    ('Count(Find("4"))', '("4")', "square brackets", "Find[4]"),
    ("Find red", "red", "square brackets", "Find[red]"),
    ("Describe(color, Find[4])", "(color", "square brackets", "Describe[color]("),
    ("Find[red] and Find[4]", "and", "And is written &", "Find[red] & Find[4]"),
    ("Count(Find[red] or Find[4])", "or", "Or is written |", "a | b"),
    ("not Find[red]", "not", "Not is written ~", "~Find[red]"),
    ("Find[red] And", "And", "And needs 2 inputs, but only 1", "And(a, b)"),
    ("Find[red] Find[4] Count", "Find[red]", "left over", "Find[red] Find[4] And Count"),
    ("Find[red", "[red", "not closed", "Find[red]"),
    ("Find[]", "Find[]", "is empty", "between the brackets"),
    ("Not[x](Find[a])", "Not[x]", "Not takes no text", "Not(a)"),
    ("Count(Refer[it])", "Refer[it]", "nothing to refer to", "caption"),
    ("Find[a]; Count(Refer[it])", "Refer[it]", "nothing to refer to", "caption"),
    ("caption Refer", "Refer", "nothing to refer to", "Find"),
    ("Count Find[red]", "Count", "none comes before it", "Count(Find[red])"),
    ("Count(Find[red] Not)", "Not", "RPN does not nest in infix", "one form"),
    ("Count(Find[a], Find[b])", "Count(Find[a], Find[b])", "needs 1 input, but has 2", "Count(a)"),
    ("Count(Find[a]\nExist(Find[b])", "(", "never closed", "add a )"),
    ("Count(Find[a]))", ")", "closes nothing", "remove"),
    ("Find[a] &", "&", "must follow &", "parentheses"),
    ("Find[a] && Find[b]", "&", "&& is not an operator", "single &"),
    ("Count(!Find[a])", "!", "no meaning", "~Find"),
    ("Count(red)", "red", "unknown module or name", "Find[red]"),
    ("caption Find[a]; Count(them)", "them", "unknown module or name", "Refer[them]"),
    ("how many are red?", "how many are red?", "not written in the language", "Count(Find[red])"),
    ("caption a white bus", "a white bus", "not written in the language", "Find[a white bus]"),
    ("Count(Scene) > Find[4]", "Find[4]", "needs a number", "Count(Scene) > Count(Find[4])?"),
    ("Exist(Scene) & Find[2]", "Find[2]", "needs a truth", "Exist(Scene) & Exist(Find[2])?"),
    ("Find[2] | Exist(Scene)", "Find[2]", "needs a truth", "Exist(Find[2]) | Exist(Scene)?"),
    ("~Count(Scene) > 2", "Count(Scene)", "Not needs", "mean ~(Count(Scene) > 2)?"),
    ("let n = 2; Exist(n)", "n", "n is a number", "no place"),
    ("Count(4)", "4", "4 is a number", "Count(Find[4])?"),
    ("Find 4", "4", "square brackets", "Find[4]"),
    ("Describe[number](Scene) == 4", "4", "needs an attribute", "Exist(a & Find[4])"),
    ("1 < Count(Scene) < 3", "<", "do not chain", "1 < Count(Scene) & Count(Scene) < 3?"),
    ("Count(Scene) = 2", "=", "does not compare", "Count(Scene) == 2?"),
    ("let n = 2; n = 2", "=", "does not compare", "n == 2?"),
    ("Count(Scene) >= 2", ">=", "has no >=", "~(Count(Scene) < 2)?"),
    ("let b = 1 <= 2 != 3", "<=", "has no <=", "let b = ~(1 > 2) & ~(2 == 3)?"),
    ("Scene Count 2 >=", ">=", "has no >=", "~(x < y)"),
    ("not Exist(Find[a])", "(", "Not is written ~", "write ~a"),
    ("let b = not Exist(Scene)", "(", "Not is written ~", "write ~a"),
    ("Count(Find[a]) + Count(Find[b])", "+", "no meaning", "no arithmetic"),
    ("Not(Find[a]) Find[b]", "Find", "an operator is missing", "& or |"),
    ("Scene Count > 2", ">", "RPN does not nest", "Count(Scene) > 2?"),
    ("Count(Scene) > 2.5", ".", "no meaning", "whole"),
    ("Count(Scene) > two", "two", "unknown", "digits: 2"),
    ("Scene Count 2", "Scene Count", "left over", "Equal, Greater or Less"),
    ("Find[a] Find[b] Or and Find[c]", "and", "is written &", "(Find[a] | Find[b]) & Find[c]?"),
    ("2 > 1; Count(Refer)", "Refer", "until a round reads an attention", "caption"),
    ("let scene = Find[a]; Count(Scene)", "Scene", "a let hides", "another name"),
    ("x = Find[a]", "=", "only in a let", "let x ="),
    ("let warm = Find[a]; Count(wram)", "wram", "unknown module or name", "warm"),
    ("let x = Find[a]; let x = Find[b]", "x", "already defined", "another"),
    ("Count(x); let x = Find[a]", "x", "before its let", "move"),
    ("let x = ~x", "x", "before its let", "move"),
    ("let Transform = Find[a]", "Transform", "reserved", "another"),
    ("let caption = Find[a]", "caption", "reserved", "another"),
    ("caption Find[a] Count", "Find[a] Count", "caption needs an attention", "caption Find[a]"),
    ("Count(Find[a]); caption Find[b]", "caption", "before the first round", "top"),
    ("caption Find[a]; caption Find[b]", "caption", "only one caption", "|"),
]


@pytest.mark.parametrize(("source", "underlined", "message", "hint"), SLIPS)
def test_each_slip_has_its_own_message(source, underlined, message, hint):
    error = error_of(source)
    assert len(error.diagnostics) == 1
    assert error.span.text == underlined
    assert message in error.message
    assert hint in error.hint


@pytest.mark.parametrize(
    "source",
    [
        "~Count(Find[a])",
        "Count(Exist(Find[a]))",
        "Count(Find[a] & Exist(Find[b]))",
        "Scene == Scene",
        "Count(Scene) > 2 == Exist(Scene)",
        "let e = ~Exist(Scene); 3 > 2 == e",
        "~Count(Scene) >= 2",
        "~1 < Count(Scene) < 3",
        "Exist(Find[a]) => Exist(Find[b])",
        "Count(Scene) >= 10000",
        "Count(Scene) >= & 1 < 2",
    ],
)
def test_no_program_is_suggested_where_it_would_be_a_guess_at_the_meaning(source):
    assert not any("did you mean" in d.hint for d in error_of(source).diagnostics)


COMPARISONS = {
    **{">=": operator.ge, "<=": operator.le, "!=": operator.ne, "=": operator.eq},
    **{">": operator.gt, "<": operator.lt},
}


def truth_of(node):
    inputs = [*map(truth_of, node.inputs)]
    meanings = {"Equal": operator.eq, "Greater": operator.gt, "Less": operator.lt}
    meanings |= {"Not": operator.not_, "And": operator.and_, "Or": operator.or_}
    return meanings[node.module](*inputs) if inputs else int(node.module)


@pytest.mark.parametrize(("first", "second"), list(product(COMPARISONS, repeat=2)))
def test_a_respelled_comparison_means_what_was_written(first, second):
    for x, y, z in product(range(2), repeat=3):
        hint = error_of(f"1 < 0 | ~({x} {first} {y} {second} {z})").hint
        (meant,) = parse(hint.removeprefix("did you mean ").removesuffix("?")).statements
        assert truth_of(meant) != (COMPARISONS[first](x, y) and COMPARISONS[second](y, z))


def test_every_error_of_a_file_is_reported_once():
    source = "let x = Fnd[a]\nCount(x\n& Find[b)\nExist(Refer)\n~Count(x)\nFind[a] And"
    assert [d.span.line for d in error_of(source).diagnostics] == [1, 3, 5, 6]


def test_every_bad_word_of_a_statement_is_reported():
    errors = error_of("Cnt(Fnd[a] & Find[] & Not[x](b))").diagnostics
    assert [error.span.text for error in errors] == ["Cnt", "Fnd", "Find[]", "Not[x]", "b"]


def test_a_forgotten_bracket_is_a_warning():
    (warning,) = check("Count(Find[red & Find[4])")
    assert (warning.span.text, warning.hint) == ("Find[red & Find[4]", "is a ] missing?")


def test_an_unused_name_is_a_warning():
    (warning,) = check("let x = Find[a]\nlet y = Find[b]\nCount(y)")
    assert (warning.severity, warning.span.line) == ("warning", 1)
    assert "'x' is never used" in str(warning)


@pytest.mark.parametrize("source", ["", " \n;", "# only a comment", Program()])
def test_an_empty_program_says_so(source):
    assert "is empty" in error_of(source).message


def test_a_tree_built_in_python_is_checked_too():
    assert "before its let" in str(error_of(Count(Name("x"))))
    assert "needs an attention" in str(error_of(~Count(Find("a"))))


def test_the_caret_stands_under_tabs_and_wide_characters():
    _, line, caret, _ = str(error_of("\tFind[猫] & Fnd[a]")).split("\n")
    assert caret.index("^") == line.index("Fnd") + 1


def test_control_characters_are_spelled_out():
    message = str(error_of("Fnd[\x1b[2J]"))
    assert "\x1b" not in message
    assert "\\x1b" in message


def test_a_long_line_is_clipped_around_the_caret():
    _, line, caret, _ = str(error_of(f"Find[{'a' * 5000}] & Fnd[{'b' * 5000}]")).split("\n")
    assert len(line) < 250
    assert caret.index("^") == line.index("Fnd")


def chain(length):
    lets = (f"let a{i} = a{i - 1} & a{i - 1}" for i in range(1, length))
    return "\n".join(["let a0 = Find[a]", *lets, f"a{length - 1}"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("inside", "past", "name"),
    [
        ("Find[a] #" + "x" * 999_989, "Find[a] #" + "é" * 500_000, "1 MB"),
        ("Find[a];" * 10_000, "Find[a];" * 10_001, "10,000 modules"),
        ("~" * 199 + "Find[a]", "~" * 200 + "Find[a]", "depth limit of 200"),
        ("Find[a]" + " Exclude[b]" * 199, "Find[a]" + " Not" * 9000, "depth limit of 200"),
        ("Not(" * 199 + "Find[a]" + ")" * 199, "(" * 500_000, "400 open parentheses"),
        (chain(200), chain(300), "depth limit of 200"),
        ("let a = Find[a]\n" + "a;" * 19_999, "a;" * 500_000, "20,000 statements"),
        ("9999 > 0", "9" * 900_000 + " > 0", "limit of 9,999"),
        ("1 > 0;" * 3333, "1 > 0;" * 3334, "10,000 modules"),
    ],
    ids=[
        "source",
        "modules",
        "operators",
        "rpn",
        "parentheses",
        "lets",
        "statements",
        "number",
        "numbers",
    ],
)
def test_limits(inside, past, name):
    program = compile_program(inside).graph["program"]
    assert parse(format_source(inside)) == program
    error = error_of(past)
    assert name in error.message
    assert len(error.diagnostics) == 1


@pytest.mark.parametrize("junk", ["word ", "$", ")", "[a]", "a,", "上 "])
def test_a_megabyte_of_junk_is_refused_unread(monkeypatch, junk):
    monkeypatch.setattr(limits, "MAX_STATEMENT_TOKENS", 600)
    monkeypatch.setattr(limits, "MAX_TOKENS", 1500)
    one_line = error_of(junk * (999_000 // len(junk.encode())))
    assert "this statement is over the limit of 600 words and signs" in one_line.message
    lines = error_of((junk * 100 + "\n") * 1900)
    assert ("over the limit of 1,500 words" in lines.message, lines.span.line <= 16) == (True, True)


def test_the_limits_on_tokens_leave_room_for_the_longest_programs():
    call = len(lex(Source("And(a, b)")).statements[0]) - 1  # one input is the place of the next
    let = len(lex(Source("let a = b")).statements[0])
    assert call * limits.MAX_MODULES + let <= limits.MAX_STATEMENT_TOKENS
    assert call * limits.MAX_MODULES + let * limits.MAX_STATEMENTS <= limits.MAX_TOKENS


def test_a_tree_that_doubles_in_python_is_refused_unread():
    tree = Find("a")
    for _ in range(100):
        tree &= tree
    assert "10,000 modules" in error_of(tree).message


def test_a_file_of_errors_is_not_read_to_its_end():
    errors = error_of("?\n" * 2000).diagnostics
    assert len(errors) == 501
    assert "stopped here" in errors[-1].message
