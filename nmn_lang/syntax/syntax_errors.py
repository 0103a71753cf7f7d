"""Names the mistake in a statement that does not parse, and guesses what was meant."""

from collections.abc import Callable, Collection, Sequence
from itertools import islice
from typing import NamedTuple

from lark import Token

from nmn_lang.errors import NmnError, Source, Span, nearest, shortened
from nmn_lang.signatures import (
    OPERATORS,
    Signature,
    is_reserved,
    lookup,
    registered,
)
from nmn_lang.syntax.comparison_errors import OPENING, comparison_error
from nmn_lang.syntax.lexer import span_of
from nmn_lang.syntax.printers import infix, rpn
from nmn_lang.syntax.tree import (
    Expression,
    Name,
    Node,
    is_context,
    operator_usage,
    reserved_name,
    type_of,
    unknown_module,
    usage,
    wrong_arity,
)

_ENDS_OPERAND = ("NAME", "NUMBER", "TEXT", "RPAR")
_STARTS_OPERAND = ("NAME", "NUMBER", "LPAR", "NOT")
_IN_ENGLISH = ("NAME", "NUMBER", "STRAY")
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_QUOTES = "\"'“”‘’"  # noqa: RUF001
_STRAY_HINTS = {
    "!": "~ negates: ~Find[red]",
    "-": "a & ~b takes b away from a",
    "+": "| joins two attentions",
    "]": "text stands between [ and ]",
    "{": "text stands between [ and ], inputs between ( and )",
    "/": "a comment starts with #",
    **dict.fromkeys(_QUOTES, "text stands between [ and ], without quotes: Find[red]"),
}


class Word(NamedTuple):
    """A name (no signature) or a module with its text, before its inputs are known."""

    name: str
    signature: Signature | None
    text: str | None
    span: Span


def in_tokens(source: Source, tokens: list[Token], names: Collection[str]) -> NmnError | None:
    """The real mistake in a statement that did not parse, if the parser would misreport it."""
    if error := _english(source, tokens, names):
        return error
    for index, token in enumerate(tokens):
        if token.type == "OPEN_TEXT":
            return _unclosed_text(source, tokens, index)
        signature = lookup(token) if token.type == "NAME" and token not in names else None
        if signature is None or signature.text == "none" or tokens[index - 1].type == "LET":
            continue
        if error := _unbracketed_text(source, signature, tokens[index : index + 12], names):
            return error
    return None


def _english(source: Source, tokens: list[Token], names: Collection[str]) -> NmnError | None:
    """The error for a question, a caption in words or a file name given as a program."""
    words = tokens[tokens[0].type == "CAPTION" :]
    if len(words) < 3 or any(t.type not in _IN_ENGLISH for t in words):
        return None
    strange = sum(t.type == "NAME" and t not in names and not lookup(t) for t in words)
    if 2 * strange < len(words):
        return None
    span = span_of(source, words[0], words[-1])
    hint = "a program is made of modules, as in Count(Find[red])"
    if tokens[0].type == "CAPTION":
        hint = f"did you mean caption Find[{shortened(span.text)}]?"
    elif " " not in span.text:
        hint = "if this is a file's name, pass the file's text"
    return NmnError("this is not written in the language", span, hint)


def _unclosed_text(source: Source, tokens: list[Token], index: int) -> NmnError:
    """The error for a `[` with no `]`."""
    token = tokens[index]
    module = tokens[index - 1] if index and tokens[index - 1].type == "NAME" else "Find"
    words = shortened(token[1:].split(")")[0].split("(")[0].split("#")[0].strip())
    hint = f"did you mean {module}[{words or '...'}]?"
    if "\\]" in token:
        hint = "\\] is a bracket inside the text; write \\\\ for a backslash"
    return NmnError("this [ is not closed by a ] on its line", span_of(source, token), hint)


def _unbracketed_text(
    source: Source, signature: Signature, tokens: list[Token], names: Collection[str]
) -> NmnError | None:
    """The error for text outside brackets: `Find(red)`, `Describe(color, a)`, `Find red`."""
    parenthesised = tokens[1:2] == ["("]
    words = []
    for token in tokens[1 + parenthesised :]:
        is_module = token.type == "NAME" and lookup(token)
        if token.type not in _IN_ENGLISH or is_module or token in names:
            break
        words.append(token)
    following = tokens[1 + parenthesised + len(words) :][:1]
    if not words or (following and following[0].type in ("TEXT", "OPEN_TEXT")):
        return None
    if signature.arity and following != [","]:
        return None  # more likely a mistyped input
    if not parenthesised and nearest(words[0], (s.name for s in registered()), cutoff=0.7):
        return None  # more likely a mistyped module in a layout
    text = shortened(span_of(source, words[0], words[-1]).text.strip(_QUOTES))
    if not text or not text[0].isalnum():
        return None
    last = following[0] if parenthesised and following == [")"] else words[-1]
    return NmnError(
        f"the text of {signature.name} goes in square brackets",
        span_of(source, tokens[1], last),
        f"did you mean {signature.name}[{text}]{'(...)' if signature.arity else ''}?",
    )


def unexpected(
    source: Source,
    tokens: list[Token],
    index: int,
    names: Collection[str],
    is_valid: Callable[[str], bool],
) -> NmnError:
    """Why the grammar refused `tokens[index]`, or the statement's end if there is none.

    `is_valid` says whether a text could stand in the place of the statement.
    """
    unclosed: list[Token] = []
    for token in tokens[:index]:
        if token == "(":
            unclosed.append(token)
        elif token == ")":
            unclosed.pop()
    if tokens[0].type == "LET" and index < 3:
        if index == 1 < len(tokens) and is_reserved(tokens[1]):
            return reserved_name(tokens[1], span_of(source, tokens[1]))
        span = span_of(source, tokens[min(index, len(tokens) - 1)])
        return NmnError("let needs a name and then =", span, "write let warm = Find[red]")
    at_end = index == len(tokens)
    if unclosed and (at_end or _on_new_line(tokens, index)):
        never_closed = tokens.count("(") > tokens.count(")")  # type: ignore[arg-type]
        if never_closed:
            return NmnError("this ( is never closed", span_of(source, unclosed[-1]), "add a )")
    if at_end:
        hint = None
        if tokens[-1] in OPERATORS:
            hint = "to go on in the next line, put the expression in parentheses"
        span = span_of(source, tokens[-1])
        return NmnError(f"an expression must follow {tokens[-1]}", span, hint)
    if error := comparison_error(source, tokens, index, names, is_valid):
        return error
    token = tokens[index]
    message, hint = _misplaced(tokens, index, bool(unclosed))
    if token.type == "NAME" and not lookup(token) and "=" not in tokens[:index]:
        word = nearest(tokens[0], ["let", "caption"]) if index == 1 else []
        hint = f"did you mean {word[0]}?" if word else hint
    return NmnError(message, span_of(source, token), hint)


def _on_new_line(tokens: list[Token], index: int) -> bool:
    return tokens[index].line != tokens[index - 1].line


def _misplaced(tokens: list[Token], index: int, nested: bool) -> tuple[str, str | None]:
    """The message and hint for a token that cannot stand where it does."""
    token = tokens[index]
    before = tokens[index - 1] if index else None
    follows_operand = before is not None and before.type in _ENDS_OPERAND
    if token.type == "STRAY":
        hint = f"did you mean Find[{shortened(token)}]?" if token[0].isdigit() else None
        hint = _STRAY_HINTS.get(token, hint)
        following = lookup(tokens[index + 1]) if index + 1 < len(tokens) else None
        precedes_number = _is_number(tokens, index + 1) or (
            following and following.type == "number"
        )
        if token in ("-", "+", ".", "*", "/") and precedes_number:
            hint = "numbers are whole, from 0, and the language has no arithmetic"
        return f"'{shortened(token)}' has no meaning here", hint
    if token.type == "TEXT" and _is_number(tokens, index - 1):
        return "a number takes no text", None
    if before is not None and before.type == "_EOS":
        return "nothing but <eos> may follow <eos>", None
    if token.type == "_EOS":
        return "<eos> may stand only at the end of a statement", None
    if token.type in ("LET", "CAPTION"):
        return f"{token} may stand only at the start of a statement", "start a new line before it"
    if before is not None and before.type == "COMPARE" and token.type in ("EQUAL", "COMPARE"):
        return f"{before}{token} is not an operator", "the comparisons are ==, > and <"
    if token.type == "EQUAL":
        name = before if before is not None and before.type == "NAME" else "warm"
        return "= may stand only in a let", f"write let {name} = ..."
    if token.type == "TEXT":
        return "text must follow a module's name", "as in Find[red] and Describe[color](a)"
    if token == ")" and not nested:
        return "this ) closes nothing", "remove it"
    if token == "," and not nested:
        return "a comma may stand only between a module's inputs", "; separates statements"
    if token == "," and follows_operand:
        return "these parentheses group one expression", "join attentions with & or |"
    if token in ("&", "|") and before == token:
        return f"{token}{token} is not an operator", f"write a single {token}"
    if not follows_operand or token.type not in _STARTS_OPERAND:
        return f"an expression is missing before {token}", None
    return _two_operands(tokens, index, nested)


def _is_number(tokens: list[Token], index: int) -> bool:
    return 0 <= index < len(tokens) and tokens[index].type == "NUMBER"


def _two_operands(tokens: list[Token], index: int, nested: bool) -> tuple[str, str | None]:
    """The message and hint for an operand that stands where an operator should."""
    first = OPENING.get(tokens[0].type, 0)  # `not Exist(a)` is read as RPN, up to its (
    for at in (index, index - 1, *([first] if tokens[first + 1].type == "NAME" else [])):
        signature = lookup(tokens[at]) if tokens[at].type == "NAME" else None
        operand_follows = at + 1 < len(tokens) and tokens[at + 1].type in _STARTS_OPERAND
        if signature and signature.operator and operand_follows:
            return _word_for_operator(tokens[at], signature), f"write {operator_usage(signature)}"
    later = (lookup(token) for token in tokens[index:] if token.type == "NAME")
    if tokens[index].type in ("NAME", "NUMBER") and any(s and s.arity for s in later):
        if "(" not in tokens[index:]:
            return "RPN does not nest in infix", "write the whole statement in one form"
        if not nested and tokens[index - 1] == ")":
            return "a second statement starts here", "put a line end or ; before it"
    hint = "join attentions with & or |"
    if nested:
        hint += ", and a module's inputs with a comma"
    return f"an operator is missing before {shortened(tokens[index])}", hint


def _word_for_operator(word: str, signature: Signature) -> str:
    return f"'{word}' is not an infix operator; {signature.name} is written {signature.operator}"


def unknown_word(
    word: str,
    text: str | None,
    span: Span,
    *,
    in_scope: Collection[str],
    all_names: Collection[str],
) -> NmnError:
    """The error for a word that is neither a module nor a name in scope."""
    if word in in_scope:
        return NmnError(f"'{word}' is a name and takes no text", span)
    if lookup(word):
        return NmnError(f"a let hides the module {word}", span, "give the let another name")
    if text is not None:
        return unknown_module(word, span)
    if word in all_names:
        return NmnError(f"'{word}' is used before its let", span, "move the let above this line")
    known = [*islice(in_scope, 1000), *(s.name for s in registered()), "let", "caption"]
    close = nearest(word, known, cutoff=0.7)
    word = shortened(word)
    hint = f"text goes in brackets, as in Find[{word}]; a name needs let {word} = ..."
    if word.casefold() in ("it", "them"):
        hint = f"did you mean Refer[{word}]?"
    elif word.casefold() in _NUMBER_WORDS:
        hint = f"numbers are written in digits: {_NUMBER_WORDS.index(word.casefold())}"
    elif close:
        hint = f"did you mean {close[0]}?"
    elif word[0].isupper():
        hint += "; a module of your own needs --plugin FILE"
    return NmnError(f"unknown module or name '{word}'", span, hint)


def stack_too_short(words: Sequence[Word], index: int, stack: list[Expression]) -> NmnError:
    """The error for an RPN module that comes before all of its inputs."""
    word, rest = words[index], words[index + 1 :]
    signature = word.signature
    assert signature is not None
    operand = None
    if rest and not (rest[0].signature and rest[0].signature.arity):
        operand = shortened(rest[0].span.text)
    if signature.operator and operand and len(stack) == signature.arity - 1:
        meant = shortened(infix(Node(signature.spelling, (*stack, Name(operand)))), 200)
        message = _word_for_operator(word.name, signature)
        if word.name == signature.operator:
            message = "RPN does not nest in infix"
        return NmnError(message, word.span, f"did you mean {meant}?")
    hint = f"in RPN the inputs come first; in infix, write {usage(signature)}"
    if operand and signature.arity == len(rest) == 1:
        hint = f"did you mean {shortened(word.span.text)}({operand})?"
    found = f"only {len(stack)} comes before it" if stack else "none comes before it"
    return wrong_arity(signature, found, word.span, hint)


def left_over(stack: list[Expression]) -> NmnError:
    """The error for an RPN statement that leaves more than one value."""
    first, second = stack[:2]
    hint = "join attentions with And or Or"
    if is_context(first):
        hint = "each round is a statement of its own: put a line end or ; after it"
        if type_of(first) == type_of(second) != "context":
            takers = {"truth": "And, Or or Equal", "number": "Equal, Greater or Less"}
            hint = f"join the two with {takers.get(type_of(first) or '', 'Equal')}; or else {hint}"
    elif isinstance(second, Node) and is_context(second):
        if len(stack) == 2 and second.inputs and not is_context(second.inputs[0]):
            inputs = (first & second.inputs[0], *second.inputs[1:])
            hint = f"did you mean {shortened(rpn(Node(second.module, inputs, second.text)), 200)}?"
        if second.signature.takes_context or not second.inputs:
            hint = "end the statement with a module that takes both"
    elif len(stack) == 2:
        hint = f"did you mean {shortened(rpn(first & second), 200)}?"
    message = (
        f"{shortened(infix(first))} is left over: a statement gives one value, not {len(stack)}"
    )
    return NmnError(message, first.span, hint)
