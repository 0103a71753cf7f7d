"""A program: a dialog about one image, as a list of statements."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from nmn_lang.errors import NmnError
from nmn_lang.signatures import folded
from nmn_lang.syntax import printers
from nmn_lang.syntax.tree import Caption, Let, Node, Statement, postorder, rewritten, value_of


@dataclass(frozen=True, init=False, repr=False)
class Program:
    """An immutable list of statements. Programs are equal when their statements are."""

    statements: tuple[Statement, ...]

    def __init__(self, statements: Iterable[Statement] = ()) -> None:
        if not isinstance(statements, Iterable):
            raise NmnError("Program takes a list of statements", hint="write Program([tree])")
        object.__setattr__(self, "statements", tuple(statements))
        for statement in self.statements:
            if not isinstance(statement, Statement):
                raise NmnError(f"{statement!r} is not a statement", hint="parse() reads text")

    def to_infix(self) -> str:
        """The source text in infix, a statement a line."""
        return "\n".join(map(printers.infix, self.statements))

    def to_rpn(self) -> str:
        """The source text in RPN, a statement a line."""
        hidden = hidden_modules(self)
        return "\n".join(printers.rpn(statement, hidden) for statement in self.statements)

    def layout(self) -> "Program":
        """The same program with all its text dropped."""
        return Program(map(_without_text, self.statements))

    def nodes(self) -> Iterator[Node]:
        """Every module as it is written, statement by statement in RPN order."""
        for statement in self.statements:
            yield from (e for e in postorder(value_of(statement)) if isinstance(e, Node))

    def __add__(self, other: "Program") -> "Program":
        if not isinstance(other, Program):
            return NotImplemented
        whole = Program()  # its statements need no second check
        object.__setattr__(whole, "statements", self.statements + other.statements)
        return whole

    def __str__(self) -> str:
        return self.to_infix()

    def __repr__(self) -> str:
        return f"<Program {self.to_infix()!r}>"

    def _repr_svg_(self) -> str | None:
        """A notebook shows the DAG, or the text if the program does not compile."""
        from nmn_lang.compiler.graph import compile  # noqa: A004
        from nmn_lang.views.drawings import as_svg

        try:
            return as_svg(compile(self))
        except NmnError:
            return None


def hidden_modules(program: Program) -> set[str]:
    """The folded names of a program's lets, which hide any module that is spelled like them."""
    return {folded(s.name) for s in program.statements if isinstance(s, Let)}


def _without_text(statement: Statement) -> Statement:
    value = value_of(statement)
    bare = rewritten(value, lambda _, n: (n.module, None)) if isinstance(value, Node) else value
    return replace(statement, value=bare) if isinstance(statement, Let | Caption) else bare
