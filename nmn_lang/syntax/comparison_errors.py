"""Errors for comparisons that other languages have: `>=`, `!=`, a single `=`, and chains.

The hint spells the same statement in this language. It is given only if it is well-typed: read as a
chain, `n > 2 == Exist(a)` would compare 2 with a truth, which is not what its author meant.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import pairwise

from lark import Token

from nmn_lang.errors import NmnError, Source, shortened
from nmn_lang.syntax.lexer import span_of

# Each operator that the language lacks, and the one whose negation means the same.
_NEGATION_OF = {
    **dict.fromkeys((">=", "=>", "≥"), "<"),
    **dict.fromkeys(("<=", "=<", "≤"), ">"),
    **dict.fromkeys(("!=", "<>", "≠"), "=="),
}
OPENING = {"LET": 3, "CAPTION": 1}  # the tokens before the expression, by a statement's first
_COMPARES = ("COMPARE", "OTHER_COMPARE", "EQUAL")
_MOST_TOKENS = 120  # a longer statement is not written out again


def comparison_error(
    source: Source,
    tokens: list[Token],
    index: int,
    names: Collection[str],
    is_valid: Callable[[str], bool],
) -> NmnError | None:
    """The error for `tokens[index]`, which the grammar refused, if it was meant to compare.

    `is_valid` says whether a text parses and is well-typed, in the place of this statement.
    """
    token, before = tokens[index], tokens[index - 1]
    if token.type not in _COMPARES or not index:
        return None
    if before.type not in ("NAME", "NUMBER", "TEXT", "RPAR"):
        return None
    if token.type == "OTHER_COMPARE":
        message = f"the language has no {token}"
        hint = f"write ~(x {_NEGATION_OF[token]} y)"
    elif token.type == "COMPARE":
        message = "comparisons do not chain"
        hint = "join them with &, as in 1 < n & n < 3, or put one in parentheses"
    elif index == 1 and before.type == "NAME" and before not in names:
        return None  # a let without its keyword
    else:
        message, hint = "= does not compare: it stands only in a let", "write =="
    if (meant := _respelled(tokens)) and is_valid(meant):
        hint = f"did you mean {meant}?"
    return NmnError(message, span_of(source, token), hint)


def _respelled(tokens: list[Token]) -> str | None:
    """An infix statement with only the language's own comparisons, if it is short and whole."""
    opening = OPENING.get(tokens[0].type, 0)
    if len(tokens) > _MOST_TOKENS or tokens.count("(") != tokens.count(")"):  # type: ignore[arg-type]
        return None
    try:
        body = _up_to_closing(iter(tokens[opening:]))
    except _NotInfixError:
        return None
    meant = " ".join([*tokens[:opening], body])
    return meant if meant == shortened(meant, 300) else None


class _NotInfixError(Exception):
    """The tokens have another fault too, so that no rewriting of them is sure."""


def _up_to_closing(tokens: Iterator[Token]) -> str:
    """Respell the tokens up to the `)` that closes the present parentheses, or to their end."""
    done, operands, operators = "", [""], list[str]()
    for token in tokens:
        if token == ")":
            break
        if token == "(":
            operands[-1] += f"({_up_to_closing(tokens)})"
        elif token.type in _COMPARES:
            operators.append(str(token))
            operands.append("")
        elif token in ("&", "|", ","):
            done += _chain(operands, operators) + (", " if token == "," else f" {token} ")
            operands, operators = [""], []
        elif token.type == "TEXT" or (token.type != "STRAY" and not operands[-1].strip("~")):
            operands[-1] += token
        else:
            raise _NotInfixError
    return done + _chain(operands, operators)


def _chain(operands: list[str], operators: list[str]) -> str:
    """`a <= b < c` as `~(a > b) & b < c`."""
    if not operators:
        return operands[0]
    links = []
    for operator, (left, right) in zip(operators, pairwise(operands), strict=True):
        if operator in _NEGATION_OF:
            links.append(f"~({left} {_NEGATION_OF[operator]} {right})")
        else:
            links.append(f"{left} {'==' if operator == '=' else operator} {right}")
    chain = " & ".join(links)
    if len(chain) > 1000:  # a middle operand is written twice, so nested chains double
        raise _NotInfixError
    return chain
