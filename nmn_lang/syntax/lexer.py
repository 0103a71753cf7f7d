"""The lexer: cuts source text into tokens, and the tokens into statements."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token
from lark.lark import PostLex

from nmn_lang.errors import NmnError, Source, Span
from nmn_lang.signatures import OPERATORS, is_reserved
from nmn_lang.syntax import limits


class _KeepAll(PostLex):
    """Keeps the terminals that no rule names, which Lark would drop."""

    always_accept = ("END", "COMMENT", "OPEN_TEXT", "OTHER_COMPARE", "STRAY")

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def grammar() -> Lark:
    """The Lark parser for grammars/nmn.lark, built once."""
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "nmn.lark", package.parent / "grammars" / "nmn.lark"
    text = (in_wheel if in_wheel.exists() else in_checkout).read_text(encoding="utf-8")
    return Lark(text, start="statement", parser="lalr", lexer="basic", postlex=_KeepAll())


@dataclass(frozen=True)
class Lexed:
    """The tokens of each statement of a source, and the places of its comments."""

    statements: list[list[Token]]
    comments: list[Span]


def decode(data: bytes, name: str) -> str:
    """A program file's text: UTF-8, or else UTF-16 or UTF-32 if its first bytes say so."""
    if len(data) > limits.MAX_SOURCE_BYTES:
        raise limits.source_too_long(name)
    try:
        return data.decode(json.detect_encoding(data))  # as in JSON, a program starts in ASCII
    except UnicodeDecodeError as error:
        raise NmnError(
            f"{name} is not UTF-8 text (byte {error.start} cannot be read)",
            hint="if it is a program, save it as UTF-8",
        ) from None


def span_of(source: Source, first: Token, last: Token | None = None) -> Span:
    """The span from the start of `first` to the end of `last`, or of `first` alone."""
    return Span(source, first.start_pos or 0, (last or first).end_pos or 0)


def lex(source: Source) -> Lexed:
    """Cut a source at each line end or `;`. A line end inside parentheses is only a space."""
    if len(source.text.encode(errors="replace")) > limits.MAX_SOURCE_BYTES:
        raise limits.source_too_long(source.name)
    statements: list[list[Token]] = [[]]
    comments = []
    open_parentheses = modules = count = 0
    # Not `Lark.lex`, which builds a new lexer for every text.
    lexer: Any = grammar().parse_interactive(source.text).lexer_thread
    for token in lexer.lex(None):
        if token.type == "COMMENT":
            comments.append(span_of(source, token))
        elif token.type == "END":
            if not open_parentheses or ";" in token:
                open_parentheses = 0
                if statements[-1]:
                    statements.append([])
        else:
            statements[-1].append(token)
            if len(statements[-1]) > limits.MAX_STATEMENT_TOKENS:
                start = span_of(source, statements[-1][0])
                raise limits.too_many_tokens("this statement", limits.MAX_STATEMENT_TOKENS, start)
            if (count := count + 1) > limits.MAX_TOKENS:
                here = span_of(source, token)
                raise limits.too_many_tokens("the program", limits.MAX_TOKENS, here)
            open_parentheses = max(0, open_parentheses + (token == "(") - (token == ")"))
            if open_parentheses > limits.MAX_OPEN_PARENTHESES:
                raise limits.too_many_parentheses(span_of(source, token))
            if token.type == "OPEN_TEXT":  # it swallowed the rest of the line, `)` included
                open_parentheses = 0
            modules += token in OPERATORS or token.type == "NUMBER"
            modules += token.type == "NAME" and is_reserved(token)
            if modules > limits.MAX_MODULES:
                raise limits.too_many_modules(span_of(source, token))
            if len(statements) > limits.MAX_STATEMENTS:
                raise limits.too_many_statements(span_of(source, token))
    return Lexed([tokens for tokens in statements if tokens], comments)
