"""The checker: types, names, the place of the caption, and Refer's need for a pool."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple, Self

from nmn_lang.compiler import type_errors
from nmn_lang.errors import Diagnostic, NmnError, Source, Span, raise_errors
from nmn_lang.signatures import Signature, Type, folded, is_identifier, lookup
from nmn_lang.syntax import limits
from nmn_lang.syntax.parser import Unreadable, read
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import (
    Caption,
    Let,
    Name,
    Node,
    Statement,
    pop_inputs,
    postorder,
    value_of,
)

ProgramLike = Program | Statement | str
NEVER_USED = "is never used"


def check(
    program: ProgramLike, *, name: str = "<program>", after: Program | None = None
) -> list[Diagnostic]:
    """Raise `NmnError` with every error of a program or source text, or return its warnings.

    With `after`, the program is checked as the continuation of that one.
    """
    return checked(program, name=name, after=after)[1]


def checked(
    program: ProgramLike, *, name: str = "<program>", after: Program | None = None
) -> tuple[Program, list[Diagnostic]]:
    """Check a program as `check` does, and return it parsed, with its warnings."""
    checker = Checker()
    checker.diagnose(after.statements if after else ())
    return checker.check(program, name=name)


def forms_used(program: Program) -> list[tuple[Node, Signature]]:
    """Each module of a checked program, with the form that its inputs' types select."""
    checker = Checker(need_pool=False)
    checker.diagnose(program.statements)
    return checker.forms


def diagnose(
    statements: Iterable[Statement | Unreadable],
    *,
    after: Iterable[Statement] = (),
    need_pool: bool = True,
) -> list[Diagnostic]:
    """List the statements' errors, then their warnings, without raising."""
    checker = Checker(need_pool=need_pool)
    checker.diagnose(after)
    return checker.diagnose(statements)


class _Value(NamedTuple):
    """What the checker knows of an expression."""

    type: Type | None  # None after an error, so that it causes no more
    depth: int
    has_map: bool  # whether any part of it is an attention; only then has a round a subject


_UNKNOWN = _Value(None, 0, True)


class Checker:
    """Checks a program some statements at a time, and keeps what later ones depend on.

    Without `need_pool`, a Refer may come first, as in a round that is taken out of its dialog.
    """

    def __init__(self, *, need_pool: bool = True) -> None:
        # Each module of the latest statements, with the form that its inputs' types select.
        self.forms: list[tuple[Node, Signature]] = []
        self._errors: list[Diagnostic] = []
        self._warnings: list[Diagnostic] = []
        self._lets: list[Let] = []
        self._unused: dict[str, Let] = {}
        self._names: dict[str, _Value] = {}
        self._types: dict[str, Type | None] = {}
        self._hidden: set[str] = set()
        self._modules = 0
        self._need_pool = need_pool
        self._has_pool = self._has_caption = self._has_round = False

    def copy(self) -> Self:
        """One that goes on from here, and leaves this one as it is."""
        other = copy(self)
        vars(other).update({name: copy(value) for name, value in vars(self).items()})
        return other

    def check(
        self, program: ProgramLike, *, name: str = "<program>"
    ) -> tuple[Program, list[Diagnostic]]:
        """The next part, parsed, and its warnings. Raises `NmnError` with every error."""
        statements: Sequence[Statement | Unreadable]
        if isinstance(program, str):
            reading = read(Source(program, name), Program(self._lets))
            statements, program = reading.statements, reading.program
        elif not isinstance(program, Program | Statement):
            message = f"a program is source text, a Program or a tree, not {type(program).__name__}"
            raise NmnError(message, hint="for a file, pass its text")
        else:
            program = program if isinstance(program, Program) else Program([program])
            statements = program.statements
            if not statements:
                raise NmnError("the program is empty: it has no statement")
        found = self.diagnose(statements)
        raise_errors(found)
        return program, found

    def diagnose(self, statements: Iterable[Statement | Unreadable]) -> list[Diagnostic]:
        """The errors so far, then these statements' warnings, and one for each unused name."""
        self.forms, self._warnings = [], []
        for statement in statements:
            self._statement(statement)
        unused = (
            Diagnostic(f"'{let.name}' {NEVER_USED}", let.span, severity="warning")
            for let in self._unused.values()
        )
        return [*self._errors, *self._warnings, *unused]

    def _statement(self, statement: Statement | Unreadable) -> None:
        if isinstance(statement, Unreadable):
            self._errors += statement.errors
            self._has_caption |= statement.is_caption
            if statement.name:
                self._names[statement.name] = _UNKNOWN
            else:  # it may have been a round, so blame no later Refer
                self._has_pool = True
            return
        value = value_of(statement)
        self._modules += value.size
        if self._modules > limits.MAX_MODULES:
            raise limits.too_many_modules(value.span)
        if isinstance(statement, Let) and statement.name in self._names:
            message = f"'{statement.name}' is already defined"
            self._error(message, statement.span, "a name is given once; choose another")
        if isinstance(statement, Caption):
            self._place_caption(statement)
        known = self._expression(statement)
        if isinstance(statement, Let):
            self._names[statement.name], self._types[statement.name] = known, known.type
            self._hidden.add(folded(statement.name))
            self._unused[statement.name] = statement
            self._lets.append(statement)
        elif isinstance(statement, Caption):
            if known.type not in (None, "attention"):
                self._errors.append(type_errors.not_a_caption(statement, self._types))
            self._has_pool = self._has_caption = True
        elif known.type != "attention":
            self._has_pool |= known.has_map
            self._has_round |= known.type is not None

    def _place_caption(self, caption: Caption) -> None:
        if self._has_round:
            hint = "it is round 0: move it to the top"
            self._error("a caption must come before the first round", caption.span, hint)
        elif self._has_caption:
            self._error("a dialog has only one caption", caption.span, "join the two with |")

    def _expression(self, statement: Statement) -> _Value:
        """Check every node of a statement's expression."""
        stack: list[_Value] = []
        for node in postorder(value_of(statement)):
            if isinstance(node, Name):
                if node.name not in self._names:
                    self._error(f"'{node.name}' is used before its let", node.span)
                self._unused.pop(node.name, None)
                stack.append(self._names.get(node.name, _UNKNOWN))
                continue
            signature, given, depth, has_map = node.signature, (), 1, False
            if node.inputs:
                given, depths, maps = zip(*pop_inputs(stack, len(node.inputs)), strict=True)
                depth, has_map = 1 + max(depths), any(maps)
            if depth == limits.MAX_DEPTH + 1:
                self._errors += limits.too_deep(node.span).diagnostics
                return _Value(None, depth, True)
            self._module(node)
            type_: Type | None = signature.type
            if given == signature.inputs:
                self.forms.append((node, signature))
            else:  # an overload, or an error
                type_ = signature.type_for(given)
                if forms := signature.forms_for(given):
                    self.forms.append((node, forms[0]))
                else:
                    self._errors += type_errors.wrong_inputs(node, given, statement, self._types)
            stack.append(_Value(type_, depth, has_map or type_ in (None, "attention")))
        return stack[0]

    def _module(self, node: Node) -> None:
        """Check that a module can stand here, whatever its inputs."""
        text = node.text or ""
        if "[" in text and any(map(lookup, re.findall(r"\b([^\W\d]\w*)\[", text))):
            message = f"the text of {node.module} seems to run on into another module"
            self._warnings.append(Diagnostic(message, node.word_span, "is a ] missing?", "warning"))
        # An operator or a number can be written whatever the lets are called.
        is_hidden = self._hidden and folded(node.module) in self._hidden
        if is_hidden and is_identifier(node.signature.spelling):
            self._error(f"a let hides the module {node.module}", node.span)
        if node.signature.reads_pool and self._need_pool and not self._has_pool:
            until = "a round reads an attention" if self._has_round else "a round ends"
            self._error(
                f"{node.module} has nothing to refer to: the pool is empty until {until}",
                node.span,
                "first ask a round, such as Count(Find[red]), or give a caption; "
                "a Find alone is a peek, and does not fill the pool",
            )

    def _error(self, message: str, span: Span | None, hint: str | None = None) -> None:
        self._errors.append(Diagnostic(message, span, hint))
