"""`nmn lsp` in a process of its own, through pygls's client."""

import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lsprotocol import types
from pygls.workspace import PositionCodec

from benchmarks.editor import URI, Editor, program
from corefnmn.authoring.dialect import Dialect
from corefnmn.authoring.lsp.document import Document
from corefnmn.authoring.lsp.server import diagnostics

pytestmark = pytest.mark.slow
FILE = types.TextDocumentIdentifier(URI)


@pytest.fixture(scope="module")
def editor():
    editor = Editor("--model", "digits")
    yield editor
    assert "libtorch" not in Path(f"/proc/{editor.client._server.pid}/maps").read_text()
    editor.close()
    assert editor.client._server.returncode == 0


def request(editor, method, params):
    return editor.wait(editor.client.protocol.send_request_async(f"textDocument/{method}", params))


def ask(editor, method, marked):
    """A request at the `‸` of a text."""
    editor.write(marked.replace("‸", ""))
    *above, line = marked.partition("‸")[0].split("\n")
    return ask_at(editor, method, len(above), len(line.encode("utf-16-le")) // 2)


def ask_at(editor, method, line, column):
    kind = getattr(types, f"{method.capitalize()}Params")
    return request(editor, method, kind(text_document=FILE, position=types.Position(line, column)))


def formatting(editor):
    options = types.FormattingOptions(tab_size=4, insert_spaces=True)
    return request(editor, "formatting", types.DocumentFormattingParams(FILE, options))


def highlights(editor):
    return request(editor, "semanticTokens/full", types.SemanticTokensParams(FILE)).data


def offered(editor, marked):
    return {item.label: item for item in ask(editor, "completion", marked).items}


def test_diagnostics_follow_the_typing(editor):
    assert editor.write("") == editor.write("# soon\n") == []
    (error,) = editor.write("Count(Fnd[red])")
    assert (str(error.range), error.severity) == ("0:6-0:9", types.DiagnosticSeverity.Error)
    assert error.message == "unknown module 'Fnd'\nhint: did you mean Find?"
    (error,) = editor.write("Exist(Relocate[behind](Find[red]))")
    assert "does not know the word 'behind'" in error.message
    (warning,) = editor.write("let a = Find[red]")
    assert warning.severity == types.DiagnosticSeverity.Warning
    assert editor.write(program(1000)) == []


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("Find[😀😀] & Fnd[a]", "0:13-0:16"),
        ("\ufeffFnd[a]", "0:1-0:4"),
        ("Find[4]\r\n\r\n  Fnd[a]\r\n", "2:2-2:5"),
        ("Find[4]\rFnd[a]", "1:0-1:3"),
        ("Find[4] # \f \u2028 \x85\nFnd[a]", "1:0-1:3"),
    ],
)
def test_places_are_in_the_editors_units_and_lines(editor, text, place):
    assert str(editor.write(text)[0].range) == place


@pytest.mark.parametrize("line_end", ["\r\n", "\r", " \xa0\n"])
def test_a_document_as_an_editor_saves_it_has_no_fault(line_end):
    lines = "\ufeff# café", "let a = Find[“red”] | Find[4’s]", "\tCount(a)", ""
    assert diagnostics(Document(line_end.join(lines), PositionCodec()), Dialect("digits")) == []


def test_completion_of_modules_and_names(editor):
    items = offered(editor, "let scene = Find[4]\nCount(Re‸\nlet later = Find[5]")
    assert {"Refer", "Relocate", "scene"} <= items.keys()
    assert not {"Scene", "later", "let", "red"} & items.keys()
    assert items["Count"].detail == "Count(attention) -> number"
    assert {"let", "caption", "Find"} <= offered(editor, "Find[4]\n‸").keys()
    for marked in ("Find[4] # Fi‸", "let ‸", "let a‸", "Count[‸]", "Nothing[‸"):
        assert offered(editor, marked) == {}


@pytest.mark.parametrize(
    ("marked", "place", "written"),
    [
        ("Relocate[‸", "0:9-0:9", "left]"),
        ("Relocate[‸](Find[4])", "0:9-0:9", "left"),
        ("Find[😀] _transform[ le‸f]", "0:21-0:24", "left"),
        ("Relocate[l‸(Find[4])", "0:9-0:10", "left]"),
    ],
)
def test_completion_of_a_models_words(editor, marked, place, written):
    items = offered(editor, marked)
    assert list(items) == ["left", "right", "above", "below"]
    edit = items["left"].text_edit
    assert (str(edit.range), edit.new_text) == (place, written)


@pytest.mark.parametrize(
    ("marked", "shown"),
    [
        ("Count(Rel‸ocate[left](", "Relocate[text](attention) -> attention"),
        ("Relocate[le‸ft]", "left right above below"),
        ("Find[4] ‸& Find[5]", "truth & truth -> truth"),
        ("let n = Find[4] Count\nn‸ > (", "let n = Count(Find[4])\n```\n\nIts type is number."),
    ],
)
def test_hover(editor, marked, shown):
    assert shown in ask(editor, "hover", marked).contents.value


def test_go_to_a_let(editor):
    found = ask(editor, "definition", "Find[😀]; let wärm = Find[red]\r\nCount(wärm‸) # wärm")
    assert (found.uri, str(found.range)) == (URI, "0:14-0:18")
    for marked in ("let a = Find[4]\nFind[‸a]", "let a = Find[4] # ‸a", "Count(‸b)"):
        assert ask(editor, "definition", marked) is None


def test_formatting_keeps_comments_line_ends_and_what_it_cannot_read(editor):
    editor.write("\ufeffcount( find[😀]&Find[4] ) # six\r\nFind[4]  count")
    (edit,) = formatting(editor)
    assert str(edit.range) == "0:1-1:14"
    assert edit.new_text == "Count(Find[😀] & Find[4])  # six\r\nFind[4] Count\r\n"
    for text in (edit.new_text, "count( find[4"):
        editor.write(text)
        assert not formatting(editor)


def test_highlighting(editor):
    editor.write("Find[😀] Count\n  # six")
    legend = editor.capabilities.semantic_tokens_provider.legend.token_types
    data = highlights(editor)
    assert [(*data[i : i + 3], legend[data[i + 3]]) for i in range(0, len(data), 5)] == [
        (0, 0, 4, "function"),
        (0, 4, 4, "string"),
        (0, 5, 5, "function"),
        (1, 2, 5, "comment"),
    ]


def answers_everything(editor, text, line, column):
    """An error in the server comes back as an exception, or else as a wait that times out."""
    found = editor.write(text)
    for method in ("completion", "hover", "definition"):
        ask_at(editor, method, line, column)
    formatting(editor), highlights(editor)
    return found


PIECES = ["let a = ", "Find", "Count", "caption ", "a", "99999", "\r\n", "\ud800", "<eos>"]
PIECES += [*"[]()\\#;~&|=<, \n\r\0\f\ufeff😀"]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.integers(0, 2), st.integers(0, 20))
def test_it_survives_any_text(editor, text, line, column):
    answers_everything(editor, text, line, column)


@pytest.mark.parametrize(
    "text",
    ["x" * 1_000_001, "(" * 1000, "~" * 300 + "Find[4]", "Find[\ud800\0"],
    ids=lambda text: ascii(text[:5]),
)
def test_it_names_the_fault_of_a_monstrous_text(editor, text):
    assert answers_everything(editor, text, 0, 6)


@given(st.text("aé😀\r\n\f"), st.sampled_from(["utf-8", "utf-16", "utf-32"]))
def test_offsets_and_positions_convert_both_ways(text, encoding):
    document = Document(text, PositionCodec(encoding))
    for offset in range(len(text) + 1):
        if text[offset - 1 : offset + 1] != "\r\n":
            assert document.offset(document.position(offset)) == offset


def test_with_no_model_no_word_is_refused_and_closing_clears():
    editor = Editor("--stdio", encoding="utf-8")
    assert editor.write("Exist(Relocate[behind](Find[dog]))") == []
    assert "red" in offered(editor, "Find[‸")
    assert str(editor.write("Find[é] & Fnd[a]")[0].range) == "0:11-0:14"
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(FILE))
    assert not editor.wait(editor.published.get()).diagnostics
    editor.close()


def test_it_says_why_it_cannot_start(nmn, monkeypatch):
    assert "no model at nowhere" in nmn("lsp", "--model", "nowhere").err
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert "pip install 'corefnmn[lsp]'" in nmn("lsp").err
