"""The language server: which request gets which answer, in the protocol's types."""

import asyncio
import re
from collections.abc import Callable

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from corefnmn.authoring.dialect import Dialect, diagnose
from corefnmn.authoring.lsp import symbols
from corefnmn.authoring.lsp.completion import completions
from corefnmn.authoring.lsp.document import BYTE_ORDER_MARK, Document
from corefnmn.core.version import __version__
from nmn_lang.compiler.checker import NEVER_USED
from nmn_lang.compiler.formatter import format_source
from nmn_lang.errors import Diagnostic, NmnError, printable
from nmn_lang.views.highlighting import Role

PAUSE = 0.03  # seconds without a change before a check, so that queued keystrokes share one
_DEFAULT_MODEL = "digits"
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_TOKEN_TYPES: dict[Role, str] = {
    "keyword": "keyword",
    "module": "function",
    "definition": "variable",
    "name": "variable",
    "number": "number",
    "text": "string",
    "operator": "operator",
    "comment": "comment",
}
_LEGEND = list(dict.fromkeys(_TOKEN_TYPES.values()))


class Server(LanguageServer):
    """Serves one editor. With no `model` it offers the default one's words, and checks none."""

    def __init__(self, model: str | None) -> None:
        # Whole texts, since pygls would apply an edit by other line ends than the editor's.
        super().__init__("nmn", __version__, types.TextDocumentSyncKind.Full)
        self.dialect = Dialect(_DEFAULT_MODEL if model is None else model)
        self.checks_words = model is not None
        self.waiting_checks: dict[str, asyncio.TimerHandle] = {}  # by URI
        self._latest: Document | None = None
        features: dict[str, tuple[Callable[..., object], object]] = {
            types.TEXT_DOCUMENT_DID_OPEN: (_check_soon, None),
            types.TEXT_DOCUMENT_DID_CHANGE: (_check_soon, None),
            types.TEXT_DOCUMENT_DID_CLOSE: (_forget, None),
            types.TEXT_DOCUMENT_COMPLETION: (_complete, types.CompletionOptions(["["])),
            types.TEXT_DOCUMENT_HOVER: (_hover, None),
            types.TEXT_DOCUMENT_DEFINITION: (_definition, None),
            types.TEXT_DOCUMENT_FORMATTING: (_format, None),
            types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL: (
                _highlight,
                types.SemanticTokensLegend(_LEGEND, []),
            ),
        }
        for method, (handler, options) in features.items():
            self.feature(method, options)(handler)

    def document(self, uri: str) -> Document:
        """An open file as it is now. The latest is kept, since requests come in bursts."""
        text = self.workspace.get_text_document(uri).source
        if self._latest is None or self._latest.text != text:
            self._latest = Document(text, self.workspace.position_codec)
        return self._latest


def diagnostics(document: Document, dialect: Dialect | None) -> list[types.Diagnostic]:
    """What `nmn check` reports, but that a file with no statement yet has no fault."""
    if all(line.lstrip()[:1] in ("", "#") for line in re.split(r"[\r\n]", document.source.text)):
        return []
    return [_converted(found, document) for found in diagnose(document.source, dialect)]


def _converted(found: Diagnostic, document: Document) -> types.Diagnostic:
    start, end = (found.span.start, found.span.end) if found.span else (0, 0)
    hint = f"\nhint: {printable(found.hint)}" if found.hint else ""
    return types.Diagnostic(
        range=document.range(start, end),
        message=printable(found.message) + hint,
        severity=_SEVERITIES[found.severity],
        source="nmn",
        tags=[types.DiagnosticTag.Unnecessary] if found.message.endswith(NEVER_USED) else None,
    )


def _check_soon(
    ls: Server, params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams
) -> None:
    uri, version = params.text_document.uri, params.text_document.version

    def check() -> None:
        found = diagnostics(ls.document(uri), ls.dialect if ls.checks_words else None)
        ls.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, version))

    if waiting := ls.waiting_checks.get(uri):
        waiting.cancel()
    ls.waiting_checks[uri] = asyncio.get_running_loop().call_later(PAUSE, check)


def _forget(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    if waiting := ls.waiting_checks.pop(uri, None):
        waiting.cancel()
    ls.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))


def _complete(ls: Server, params: types.CompletionParams) -> types.CompletionList:
    document = ls.document(params.text_document.uri)
    items = completions(document, document.offset(params.position), ls.dialect)
    return types.CompletionList(is_incomplete=False, items=items)


def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    document = ls.document(params.text_document.uri)
    word = document.lexeme_at(document.offset(params.position))
    if word is None or (text := symbols.explanation(document, word, ls.dialect)) is None:
        return None
    contents = types.MarkupContent(types.MarkupKind.Markdown, text)
    return types.Hover(contents, document.range(word.start, word.end))


def _definition(ls: Server, params: types.DefinitionParams) -> types.Location | None:
    document = ls.document(params.text_document.uri)
    word = document.lexeme_at(document.offset(params.position))
    if word is None or (name := symbols.definition(document, word)) is None:
        return None
    return types.Location(params.text_document.uri, document.range(name.start, name.end))


def _format(ls: Server, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    """As `nmn fmt`, with the file's own line ends. A file with errors is left as it is."""
    document = ls.document(params.text_document.uri)
    try:
        text = format_source(document.source.text)
    except NmnError:
        return []
    start = int(document.text.startswith(BYTE_ORDER_MARK))
    if "\r\n" in document.text:
        text = text.replace("\n", "\r\n")
    if text == document.text[start:]:
        return []
    return [types.TextEdit(document.range(start, len(document.text)), text)]


def _highlight(ls: Server, params: types.SemanticTokensParams) -> types.SemanticTokens:
    """Five numbers a token: its lines and columns from the last, length, type and modifiers."""
    document = ls.document(params.text_document.uri)
    data: list[int] = []
    last = types.Position(0, 0)
    for lexeme in document.lexemes:
        if lexeme.role in _TOKEN_TYPES:
            start, end = document.position(lexeme.start), document.position(lexeme.end)
            lines = start.line - last.line
            columns = start.character - (0 if lines else last.character)
            type_ = _LEGEND.index(_TOKEN_TYPES[lexeme.role])
            data += [lines, columns, end.character - start.character, type_, 0]
            last = start
    return types.SemanticTokens(data)
