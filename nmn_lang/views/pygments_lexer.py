"""The language's lexer for Pygments, which finds it by the entry point in pyproject.toml."""

from collections.abc import Iterator
from typing import Any

from pygments.lexer import Lexer
from pygments.token import Token

from nmn_lang.views.highlighting import Role, lexemes

_TOKEN_TYPES: dict[Role, Any] = {
    "keyword": Token.Keyword,
    "module": Token.Name.Function,
    "definition": Token.Name.Variable,
    "name": Token.Name.Variable,
    "number": Token.Literal.Number.Integer,
    "text": Token.Literal.String,
    "open_text": Token.Error,
    "operator": Token.Operator,
    "punctuation": Token.Punctuation,
    "separator": Token.Punctuation,
    "comment": Token.Comment.Single,
    "stray": Token.Error,
}


class NmnLexer(Lexer):
    """Programs of neural modules."""

    name = "NMN"
    aliases = ["nmn"]  # noqa: RUF012
    filenames = ["*.nmn"]  # noqa: RUF012

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        end = 0
        for lexeme in lexemes(text):
            if lexeme.start > end:
                yield end, Token.Text.Whitespace, text[end : lexeme.start]
            type_ = Token.Text.Whitespace if lexeme.text.isspace() else _TOKEN_TYPES[lexeme.role]
            yield lexeme.start, type_, lexeme.text
            end = lexeme.end
        if end < len(text):
            yield end, Token.Text.Whitespace, text[end:]
