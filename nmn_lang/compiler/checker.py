"""The checker: types, names, the place of the caption, and Refer's need for a pool."""

import re
from collections.abc import Iterable, Sequence

from nmn_lang.errors import Diagnostic, NmnError, Source, Span, raise_errors, shortened
from nmn_lang.signatures import folded, lookup
from nmn_lang.syntax import limits
from nmn_lang.syntax.parser import Unreadable, read
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import (
    Caption,
    Expression,
    Let,
    Name,
    Node,
    Statement,
    is_context,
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
    statements: Sequence[Statement | Unreadable]
    if isinstance(program, str):
        reading = read(Source(program, name), after)
        statements, program = reading.statements, reading.program
    elif not isinstance(program, Program | Statement):
        message = f"a program is source text, a Program or a tree, not {type(program).__name__}"
        raise NmnError(message, hint="for a file, pass its text")
    else:
        program = program if isinstance(program, Program) else Program([program])
        statements = program.statements
        if not statements:
            raise NmnError("the program is empty: it has no statement")
    found = diagnose(statements, after=after.statements if after else ())
    raise_errors(found)
    return program, found


def diagnose(
    statements: Iterable[Statement | Unreadable],
    *,
    after: Iterable[Statement] = (),
    need_pool: bool = True,
) -> list[Diagnostic]:
    """List the statements' errors, then their warnings, without raising.

    Without `need_pool`, a Refer may come first, as in a round that is taken out of its dialog.
    """
    checker = _Checker(need_pool)
    for earlier in after:
        checker.statement(earlier)
    checker.warnings.clear()  # they have been given
    for statement in statements:
        checker.statement(statement)
    unused = (
        Diagnostic(f"'{let.name}' {NEVER_USED}", let.span, severity="warning")
        for let in checker.unused.values()
    )
    return [*checker.errors, *checker.warnings, *unused]


class _Checker:
    """Checks statements in order, and keeps what later ones depend on."""

    def __init__(self, need_pool: bool) -> None:
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self.unused: dict[str, Let] = {}
        self._depths: dict[str, int] = {}  # of each name's value
        self._hidden: set[str] = set()
        self._modules = 0
        self._need_pool = need_pool
        self._has_pool = self._has_caption = self._has_round = False

    def statement(self, statement: Statement | Unreadable) -> None:
        if isinstance(statement, Unreadable):
            self.errors += statement.errors
            self._has_caption |= statement.is_caption
            if statement.name:
                self._depths[statement.name] = 0
            else:  # it may have been a round, so blame no later Refer
                self._has_pool = True
            return
        value = value_of(statement)
        self._modules += value.size
        if self._modules > limits.MAX_MODULES:
            raise limits.too_many_modules(value.span)
        if isinstance(statement, Let) and statement.name in self._depths:
            message = f"'{statement.name}' is already defined"
            self._error(message, statement.span, "a name is given once; choose another")
        if isinstance(statement, Caption):
            self._place_caption(statement)
        depth = self._expression(value)
        if isinstance(statement, Let):
            self._needs_attention("let", value, statement)
            self._depths[statement.name] = depth
            self._hidden.add(folded(statement.name))
            self.unused[statement.name] = statement
        elif isinstance(statement, Caption):
            self._needs_attention("caption", value, statement)
            self._has_pool = self._has_caption = True
        elif any(map(is_context, postorder(value))):
            self._has_pool = self._has_round = True

    def _place_caption(self, caption: Caption) -> None:
        if self._has_round:
            hint = "it is round 0: move it to the top"
            self._error("a caption must come before the first round", caption.span, hint)
        elif self._has_caption:
            self._error("a dialog has only one caption", caption.span, "join the two with |")

    def _expression(self, root: Expression) -> int:
        """Check every node, and return the tree's depth."""
        depths: list[int] = []
        for node in postorder(root):
            if isinstance(node, Name):
                if node.name not in self._depths:
                    self._error(f"'{node.name}' is used before its let", node.span)
                self.unused.pop(node.name, None)
                depths.append(self._depths.get(node.name, 0))
                continue
            depths.append(1 + max(pop_inputs(depths, len(node.inputs)), default=0))
            if depths[-1] == limits.MAX_DEPTH + 1:
                self.errors += limits.too_deep(node.span).diagnostics
                return depths[-1]
            if any(map(lookup, re.findall(r"\b(\w+)\[", node.text or ""))):
                message = f"the text of {node.module} seems to run on into another module"
                self.warnings.append(
                    Diagnostic(message, node.word_span, "is a ] missing?", "warning")
                )
            if folded(node.module) in self._hidden:
                self._error(f"a let hides the module {node.module}", node.span)
            if node.signature.reads_pool and self._need_pool and not self._has_pool:
                self._error(
                    f"{node.module} has nothing to refer to: the pool is empty until a round ends",
                    node.span,
                    "first ask a round, such as Count(Find[red]), or give a caption; "
                    "a Find alone is a peek, and does not fill the pool",
                )
            for operand in node.inputs:
                self._needs_attention(node.module, operand, root)
        return depths[0]

    def _needs_attention(self, taker: str, operand: Expression, whole: Statement) -> None:
        if isinstance(operand, Node) and is_context(operand):
            meant = _repaired(whole)
            hint = f"{operand.module} ends a round" + (f"; did you mean {meant}?" if meant else "")
            message = f"{taker} needs an attention here, but {operand.module} gives a context"
            self._error(message, operand.span, hint)

    def _error(self, message: str, span: Span | None, hint: str | None = None) -> None:
        self.errors.append(Diagnostic(message, span, hint))


def _repaired(statement: Statement) -> str | None:
    """A short statement with one context module left, the outermost, and that at its root."""
    if value_of(statement).size > 30:
        return None
    stack: list[Expression] = []
    last = None
    for node in postorder(value_of(statement)):
        inputs = pop_inputs(stack, len(node.inputs))
        if isinstance(node, Name):
            stack.append(node)
        elif is_context(node):
            if len(inputs) > 1:
                return None
            last = node
            stack.append(inputs[0])
        else:
            stack.append(Node(node.module, inputs, node.text))
    if isinstance(statement, Let):
        return shortened(infix(Let(statement.name, stack[0])), 200)
    if isinstance(statement, Caption):
        return shortened(infix(Caption(stack[0])), 200)
    return (
        shortened(infix(Node(last.module, (stack[0],), last.text)), 200)
        if last is not None
        else None
    )
