"""Says what each token of a text is, for highlighters and editors. The grammar's lexer cuts them.

Any text has tokens, however far it is from a program.
"""

from itertools import islice, zip_longest
from typing import Literal, NamedTuple

from nmn_lang.signatures import lookup
from nmn_lang.syntax.lexer import grammar

Role = Literal[
    "keyword",
    "module",
    "definition",  # the name after a let
    "name",
    "number",
    "text",  # with its brackets
    "open_text",  # from a [ that is not closed, to the end of the line
    "operator",
    "punctuation",
    "separator",  # line ends and semicolons
    "comment",
    "stray",
]
_ROLES: dict[str, Role] = {  # by the grammar's terminals
    "LET": "keyword",
    "CAPTION": "keyword",
    "_EOS": "keyword",
    "NAME": "name",
    "NUMBER": "number",
    "TEXT": "text",
    "OPEN_TEXT": "open_text",
    "OR": "operator",
    "AND": "operator",
    "NOT": "operator",
    "COMPARE": "operator",
    "EQUAL": "operator",
    "LPAR": "punctuation",
    "RPAR": "punctuation",
    "COMMA": "punctuation",
    "END": "separator",
    "COMMENT": "comment",
    "OTHER_COMPARE": "stray",
    "STRAY": "stray",
}


class Lexeme(NamedTuple):
    """One token, and the offset of its first character."""

    role: Role
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def lexemes(text: str, most: int | None = None) -> list[Lexeme]:
    """The tokens of a text, or its first `most`, in order. Only spaces lie between them.

    An unknown word counts as a module if a text or inputs follow it, as a plug-in's would.
    """
    tokens = list(islice(grammar().lex(text), most))
    found: list[Lexeme] = []
    defined: set[str] = set()
    for token, following in zip_longest(tokens, tokens[1:]):
        role = _ROLES[token.type]
        if role == "name" and found and found[-1].text.casefold() == "let":
            role = "definition"
            defined.add(str(token))
        elif role == "name" and token not in defined:
            is_called = following is not None and following[0] in "[("
            role = "module" if is_called or lookup(token) else role
        found.append(Lexeme(role, str(token), token.start_pos or 0))
    return found
