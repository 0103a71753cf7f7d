"""What may be typed at the cursor: a model's words inside brackets, else modules and names."""

import re
from collections.abc import Iterator

from lsprotocol import types
from lsprotocol.types import CompletionItemKind as Kind

from corefnmn.authoring.dialect import Dialect
from corefnmn.authoring.lsp.document import Document
from corefnmn.text.vocabulary import offered_words
from corefnmn.views.module_list import typed_usage
from nmn_lang.signatures import folded, lookup, registered
from nmn_lang.syntax.printers import spelled
from nmn_lang.views.highlighting import Lexeme


def completions(document: Document, offset: int, dialect: Dialect) -> list[types.CompletionItem]:
    """All that fits at an offset. The editor narrows it down by what has been typed."""
    before = document.lexemes_before(offset)
    if before and offset <= (last := before[-1]).end:
        if last.role == "open_text" or (last.role == "text" and offset < last.end):
            module = before[-2].text if len(before) > 1 else ""
            return list(_words(document, offset, module, last, dialect))
        if last.role in ("comment", "definition", "number", "text"):
            return []
        if last.role in ("module", "name", "keyword"):
            before.pop()  # it is the word that is being typed
    if before and before[-1].text.casefold() == "let":
        return []
    return list(_operands(before, dialect))


def _words(
    document: Document, offset: int, module: str, text: Lexeme, dialect: Dialect
) -> Iterator[types.CompletionItem]:
    signature = lookup(module)
    if signature is None or not signature.reads_text:
        return
    typed, rest = document.text[text.start + 1 : offset], document.text[offset : text.end]
    # In `Find[re & Find[4]`, the ] that ends the token is another module's.
    is_closed = text.role == "text" and "[" not in rest
    word_end = offset + len(re.split(r"\W", rest, maxsplit=1)[0])
    replaced = document.range(offset - len(typed.lstrip()), word_end)
    for word in offered_words(dialect.vocabulary, signature.name):
        written = spelled("", word)[1 : -1 if is_closed else None]
        yield types.CompletionItem(
            word, kind=Kind.Value, text_edit=types.TextEdit(replaced, written)
        )


def _operands(before: list[Lexeme], dialect: Dialect) -> Iterator[types.CompletionItem]:
    """The modules and names that may follow these tokens, and keywords at a statement's start."""
    start = max((i + 1 for i, x in enumerate(before) if x.role == "separator"), default=0)
    names = dict.fromkeys(x.text for x in before[:start] if x.role == "definition")
    hidden = set(map(folded, names))
    for signature in registered():
        forms = [form for form in signature.forms if dialect.runs(form)]
        if forms and folded(signature.name) not in hidden:
            yield types.CompletionItem(
                signature.name,
                kind=Kind.Function,
                detail=typed_usage(forms[0]),
                documentation=signature.summary,
            )
    yield from (types.CompletionItem(name, kind=Kind.Variable) for name in names)
    if start == len(before):
        yield from (types.CompletionItem(word, kind=Kind.Keyword) for word in ("let", "caption"))
