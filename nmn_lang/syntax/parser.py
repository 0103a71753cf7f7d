"""The parser: tokens to syntax trees. It resolves names and folds RPN, but checks no types."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from lark import Token, Tree
from lark.exceptions import UnexpectedInput, UnexpectedToken

from nmn_lang.errors import Diagnostic, NmnError, Source, Span, raise_errors
from nmn_lang.signatures import OPERATORS, Type, folded, is_reserved, lookup
from nmn_lang.syntax import limits, syntax_errors
from nmn_lang.syntax.lexer import grammar, lex, span_of
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.syntax_errors import Word
from nmn_lang.syntax.tree import (
    Caption,
    Expression,
    Let,
    Name,
    Node,
    Statement,
    is_well_typed,
    legal_text,
    pop_inputs,
    type_of,
    value_of,
)


@dataclass(frozen=True)
class Unreadable:
    """A statement that did not parse.

    It records whether it was a let or a caption, so that later statements get no false errors.
    """

    errors: tuple[Diagnostic, ...]
    name: str | None  # if it is a let
    is_caption: bool


@dataclass(frozen=True)
class Reading:
    """A parsed source: its statements, those that did not parse too, and its comments."""

    statements: list[Statement | Unreadable]
    spans: list[Span]  # one for each statement
    in_rpn: list[bool]  # likewise
    comments: list[Span]

    @property
    def errors(self) -> list[Diagnostic]:
        return [e for s in self.statements if isinstance(s, Unreadable) for e in s.errors]

    @property
    def program(self) -> Program:
        return Program(s for s in self.statements if not isinstance(s, Unreadable))


def parse(source: str, *, name: str = "<program>", after: Program | None = None) -> Program:
    """Read a program in infix, RPN or both. `name` is the file name that messages give.

    With `after`, the source continues that program and may use its names. Raises `NmnError`
    with every syntax error; `check` and `compile` find the errors of type.
    """
    reading = read(Source(source, name), after)
    raise_errors(reading.errors)
    return reading.program


def read(source: Source, after: Program | None = None) -> Reading:
    """Parse a source without raising on syntax errors: they are kept in the result."""
    if not isinstance(source.text, str):
        raise NmnError(f"a program's source is a str, not {type(source.text).__name__}")
    source = Source(source.text.removeprefix("\ufeff"), source.name)
    lexed = lex(source)
    if not lexed.statements:
        raise NmnError(f"{source.name} is empty: it has no statement", hint="try Count(Find[red])")
    builder = _Builder(source, {_let_name(tokens) or "" for tokens in lexed.statements})
    for earlier in after.statements if after else ():
        if isinstance(earlier, Let):
            builder.define(earlier.name, earlier)

    statements: list[Statement | Unreadable] = []
    faults = 0
    for tokens in lexed.statements:
        name = _let_name(tokens)
        try:
            statements.append(builder.statement(tokens))
        except NmnError as error:
            errors = error.diagnostics[: limits.MAX_ERRORS - faults]
            faults += len(error.diagnostics)
            if faults > limits.MAX_ERRORS:
                stop = error.diagnostics[len(errors)].span
                errors += (Diagnostic(f"stopped here, after {limits.MAX_ERRORS} errors", stop),)
            statements.append(Unreadable(errors, name, tokens[0].type == "CAPTION"))
            if faults > limits.MAX_ERRORS:
                break
        if name:
            builder.define(name, statements[-1])
    spans = [span_of(source, tokens[0], tokens[-1]) for tokens in lexed.statements]
    return Reading(statements, spans, [*map(_is_rpn, lexed.statements)], lexed.comments)


def _is_rpn(tokens: Sequence[Token]) -> bool:
    """Whether a statement that parses is in RPN: only there does a word follow another."""
    return any(
        first.type in ("NAME", "TEXT", "NUMBER") and second.type in ("NAME", "NUMBER")
        for first, second in pairwise(tokens)
    )


def _let_name(tokens: Sequence[Token]) -> str | None:
    """The name that a `let` statement defines, even if its `let` keyword was forgotten."""
    types = [token.type for token in tokens[:2]]
    if types == ["LET", "NAME"] and not is_reserved(tokens[1]):
        return str(tokens[1])
    if types == ["NAME", "EQUAL"] and not is_reserved(tokens[0]):
        return str(tokens[0])
    return None


class _Group(NamedTuple):
    """An expression with the span of the parentheses around it."""

    value: Expression
    span: Span


_Part = Word | _Group


class _Builder:
    """Turns Lark's parse tree into our syntax tree, with a method for each grammar rule."""

    def __init__(self, source: Source, all_names: set[str]) -> None:
        self._source = source
        self._all_names = all_names
        self._names: dict[str, Type | None] = {}
        self._hidden_modules: set[str] = set()

    def define(self, name: str, let: Statement | Unreadable) -> None:
        """Bring a `let` name into scope. It hides any module that is spelled like it."""
        self._names[name] = type_of(let.value, self._names) if isinstance(let, Let) else None
        self._hidden_modules.add(folded(name))

    def statement(self, tokens: list[Token]) -> Statement:
        """Parse one statement's tokens. Raises `NmnError`."""
        try:
            return self._built(self._parse_tree(tokens))
        except NmnError as error:
            raise syntax_errors.in_tokens(self._source, tokens, self._names) or error from None

    def _built(self, tree: Tree[Token]) -> Statement:
        try:
            built = self._transformed(tree)
        except NmnError:
            raise_errors(islice(self._bad_words(tree), limits.MAX_ERRORS + 1))
            raise
        assert isinstance(built, Let | Caption | Word | _Group)
        return built if isinstance(built, Let | Caption) else self._value(built)

    def _bad_words(self, tree: Tree[Token]) -> Iterator[Diagnostic]:
        """An error for every unknown word or illegal text, where building stops at the first."""
        for subtree in tree.iter_subtrees_topdown():  # type: ignore[no-untyped-call]
            try:
                if subtree.data in ("word", "number"):
                    self._transformed(subtree)
            except NmnError as error:
                yield from error.diagnostics

    def _transformed(self, tree: Tree[Token]) -> object:
        """Call each rule's method, inputs first. Lark's Transformer does so far more slowly."""
        waiting, backwards = [tree], []
        while waiting:
            backwards.append(subtree := waiting.pop())
            waiting += [child for child in subtree.children if isinstance(child, Tree)]
        built: dict[int, object] = {}
        for subtree in reversed(backwards):
            parts = [built.get(id(child), child) for child in subtree.children]
            built[id(subtree)] = getattr(self, subtree.data)(*parts)
        return built[id(tree)]

    def _parse_tree(self, tokens: list[Token]) -> Tree[Token]:
        parser = grammar().parse_interactive()
        fed = 0
        try:
            for token in tokens:
                parser.feed_token(token)
                fed += 1
            tree: Tree[Token] = parser.feed_eof(tokens[-1])  # type: ignore[no-untyped-call]
        except UnexpectedToken:
            raise syntax_errors.unexpected(
                self._source, tokens, fed, self._names, self._is_valid
            ) from None
        return tree

    def _is_valid(self, hint: str) -> bool:
        """Whether a statement that a hint would suggest parses, and is well-typed."""
        try:
            return is_well_typed(value_of(self._built(grammar().parse(hint))), self._names)
        except (UnexpectedInput, NmnError):
            return False

    def let(self, keyword: Token, name: Token, body: _Part) -> Let:
        return Let(str(name), self._value(body), self._span(name))

    def caption(self, keyword: Token, body: _Part) -> Caption:
        return Caption(self._value(body), self._span(keyword))

    def word(self, name: Token, text: Token | None) -> Word:
        """Resolve a word to a `let` name, or to a module with its text."""
        span = self._span(name, text)
        if name in self._names and text is None:
            return Word(str(name), None, None, span)
        signature = lookup(name)
        if signature is None or folded(name) in self._hidden_modules:
            raise syntax_errors.unknown_word(
                name, text, self._span(name), in_scope=self._names, all_names=self._all_names
            )
        unescaped = None if text is None else text[1:-1]
        if unescaped and "\\" in unescaped:
            unescaped = re.sub(r"\\([\]\\])", r"\1", unescaped)
        return Word(str(name), signature, legal_text(signature, unescaped, span), span)

    def number(self, numeral: Token) -> Word:
        signature = lookup(numeral)
        if signature is None:
            raise limits.number_too_large(self._span(numeral))
        return Word(signature.name, signature, None, self._span(numeral))

    def comparator(self, operator: Token) -> Word:
        return Word(str(operator), OPERATORS[operator], None, self._span(operator))

    def arguments(self, *parts: _Part) -> list[Expression]:
        return [self._value(part) for part in parts]

    def call(self, word: Word, left: Token, inputs: list[Expression] | None, end: Token) -> _Group:
        span = word.span.to(self._span(end))
        if word.signature is None:
            raise NmnError(f"'{word.name}' is a name and takes no inputs", span)
        return _Group(
            Node(word.name, tuple(inputs or ()), word.text, span=span, word_span=word.span), span
        )

    def group(self, left: Token, part: _Part, right: Token) -> _Group:
        return _Group(self._value(part), self._span(left, right))

    def unary(self, operator: Token, part: _Part) -> _Group:
        return self._operation(operator, (part,), self._span(operator).to(part.span))

    def binary(self, left: _Part, operator: Token, right: _Part) -> _Group:
        return self._operation(operator, (left, right), left.span.to(right.span))

    def rpn(self, *words: Word) -> _Group:
        stack: list[Expression] = []
        for index, word in enumerate(words):
            if word.signature is None:
                stack.append(Name(word.name, word.span))
                continue
            if len(stack) < word.signature.arity:
                raise syntax_errors.stack_too_short(words, index, stack)
            inputs = pop_inputs(stack, word.signature.arity)
            span = ((inputs and inputs[0].span) or word.span).to(word.span)
            stack.append(Node(word.name, inputs, word.text, span=span, word_span=word.span))
        if len(stack) > 1:
            raise syntax_errors.left_over(stack)
        return _Group(stack[0], words[0].span.to(words[-1].span))

    def _operation(self, operator: Token, parts: tuple[_Part, ...], span: Span) -> _Group:
        inputs = tuple(map(self._value, parts))
        return _Group(Node(str(operator), inputs, span=span), span)

    def _value(self, part: _Part) -> Expression:
        if isinstance(part, _Group):
            return part.value
        if part.signature is None:
            return Name(part.name, part.span)
        return Node(part.name, (), part.text, span=part.span, word_span=part.span)

    def _span(self, first: Token, last: Token | None = None) -> Span:
        return span_of(self._source, first, last)
