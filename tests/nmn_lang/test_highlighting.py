"""Pygments' lexer comes from the grammar, and the TextMate grammar is held to it."""

import json
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import onigurumacffi
from hypothesis import example, given
from hypothesis import strategies as st
from pygments import highlight
from pygments.formatters import HtmlFormatter

from nmn_lang import registered
from nmn_lang.signatures import RESERVED
from nmn_lang.syntax.lexer import grammar
from nmn_lang.views import highlighting
from nmn_lang.views.highlighting import lexemes
from nmn_lang.views.pygments_lexer import NmnLexer

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "editors" / "vscode"
PACKAGE = json.loads((EXTENSION / "package.json").read_text())
TEXTMATE = json.loads((EXTENSION / PACKAGE["contributes"]["grammars"][0]["path"]).read_text())
ROLES = {
    "comment.line.number-sign.nmn": "comment",
    "string.other.nmn": "text",
    "invalid.illegal.open-text.nmn": "open_text",
    "keyword.control.nmn": "keyword",
    "entity.name.function.nmn": "module",
    "variable.other.nmn": "name",
    "constant.numeric.nmn": "number",
    "invalid.illegal.nmn": "stray",
    "keyword.operator.nmn": "operator",
    "punctuation.nmn": "punctuation",
}
WORDS = sorted({*RESERVED, *(signature.name for signature in registered())})
PIECES = [*WORDS, *"[]()\\#,~&|<>=!_ \t\u200b7x≥é😀", "<EOS>", "==", "[a b]", " ", " "]
REGEXES = onigurumacffi.compile_regset(*(rule["match"] for rule in TEXTMATE["patterns"]))


def by_textmate(line):
    """As an editor reads a line: the earliest match wins, and of those the first rule."""
    start = 0
    while (found := REGEXES.search(line, start))[1] is not None:
        rule, match = found
        start = match.end()
        yield ROLES[TEXTMATE["patterns"][rule]["name"]], match[0], match.start()


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
@example(" ".join(WORDS).upper() + " _Find letter 2x More (a) <= <> =< !=")
@example(r"Count(Find[a \] # b] & ~Find[\\]) == 12 <eos> # [c]")
def test_textmate_agrees_with_the_grammar(line):
    """Up to the name of a let, which may hide a module: no pattern can know that."""
    ours = lexemes(line)
    known = next((i for i, x in enumerate(ours) if x.role == "definition"), len(ours))
    assert list(by_textmate(line))[:known] == ours[:known]


def test_textmate_agrees_on_the_examples():
    for path in ROOT.glob("examples/**/*.nmn"):
        for line in path.read_text().splitlines():
            ours = [(x.role.replace("definition", "name"), *x[1:]) for x in lexemes(line)]
            assert list(by_textmate(line)) == ours


def test_every_terminal_of_the_grammar_has_a_role():
    terminals = {terminal.name for terminal in grammar().terminals}
    assert terminals - set(grammar().ignore_tokens) == set(highlighting._ROLES)


def test_a_let_hides_a_module():
    roles = [x.role for x in lexemes("Scene; let Scene = 1; Scene") if x.text == "Scene"]
    assert roles == ["module", "definition", "name"]


@given(st.lists(st.sampled_from([*PIECES, "\r\n", ";"]) | st.characters()).map("".join))
def test_pygments_gets_all_of_any_text(text):
    tokens = list(NmnLexer().get_tokens_unprocessed(text))
    assert "".join(value for *_, value in tokens) == text
    assert all(text.startswith(value, start) for start, _, value in tokens)


def test_the_entry_point_highlights():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lexer = EntryPoint("nmn", project["entry-points"]["pygments.lexers"]["nmn"], "").load()
    assert highlight("let a = Find[<b>] # c", lexer(), HtmlFormatter(nowrap=True)).replace(
        '<span class="w"> </span>', " "
    ) == (
        '<span class="k">let</span> <span class="nv">a</span> <span class="o">=</span> '
        '<span class="nf">Find</span><span class="s">[&lt;b&gt;]</span> '
        '<span class="c1"># c</span>\n'
    )
