"""What a word of a document is: a module's signature, or a name's `let` and type."""

import re
from contextlib import suppress

from corefnmn.authoring.dialect import Dialect
from corefnmn.authoring.lsp.document import Document
from corefnmn.views.module_list import text_rule, typed_usage
from nmn_lang.errors import NmnError, printable, shortened
from nmn_lang.signatures import Signature, Type, lookup
from nmn_lang.syntax.parser import read
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Let, type_of, usage
from nmn_lang.views.highlighting import Lexeme

_SHOWN = 600  # characters of a let, or of a list of words


def definition(document: Document, word: Lexeme) -> Lexeme | None:
    """The name in the `let` that defines a word, if it is a name."""
    if word.role not in ("name", "definition"):
        return None
    return next(
        (x for x in document.lexemes if (x.role, x.text) == ("definition", word.text)), None
    )


def explanation(document: Document, word: Lexeme, dialect: Dialect) -> str | None:
    """The Markdown to show on hover. A module's text is explained as the module is."""
    if word.role in ("name", "definition"):
        return _of_name(document, word.text)
    if word.role in ("text", "open_text"):
        word = [word, *document.lexemes_before(word.start)][-1]
    signature = lookup(word.text) if word.role in ("module", "operator", "number") else None
    return _of_module(signature, dialect) if signature else None


def _of_module(signature: Signature, dialect: Dialect) -> str:
    notes = [f"{usage(signature)}: {signature.summary}" if signature.summary else ""]
    if not any(map(dialect.runs, signature.forms)):
        notes.append(f"The model {dialect.name} cannot run it.")
    elif signature.text != "none":
        notes.append(f"In the model {dialect.name}, {text_rule(signature, dialect.vocabulary)}")
    return _markdown([typed_usage(form) for form in signature.forms], notes)


def _of_name(document: Document, name: str) -> str | None:
    types: dict[str, Type | None] = {}
    with suppress(NmnError):  # the text is over a limit, which a diagnostic says
        for statement in read(document.source).statements:
            if isinstance(statement, Let):
                type_ = types[statement.name] = type_of(statement.value, types)
                if statement.name == name:
                    return _markdown([infix(statement)], [f"Its type is {type_ or 'unknown'}."])
    return None


def _markdown(code: list[str], notes: list[str]) -> str:
    """A block of code, and paragraphs. No word of a user's becomes a link, an image or HTML."""
    lines = (printable(shortened(line, _SHOWN)) for line in code)
    plain = (printable(shortened(note, _SHOWN)) for note in notes if note)
    paragraphs = (re.sub(r"[\\`*_\[\]<>~]", r"\\\g<0>", note) for note in plain)
    return "\n\n".join(["\n".join(["```nmn", *lines, "```"]), *paragraphs])
