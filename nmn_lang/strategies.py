"""Hypothesis strategies over whatever modules are registered. Needs `corefnmn[strategies]`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nmn_lang.signatures import Signature, is_reserved, lookup, registered
from nmn_lang.syntax.limits import MAX_DEPTH, MAX_MODULES
from nmn_lang.syntax.printers import rpn_tokens
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Caption, Expression, Let, Name, Node, Statement, is_context

try:
    from hypothesis import strategies as st
except ModuleNotFoundError as error:
    error.add_note("nmn_lang.strategies needs hypothesis: pip install hypothesis")
    raise

__all__ = ["ill_typed", "layouts", "programs"]

Texts = st.SearchStrategy[str] | Mapping[str, Sequence[str]]

_ANY_TEXT = st.one_of(
    st.sampled_from(("red", "4", "left", "it")),  # repeats, so that steps merge
    st.text("[]\\#;()~&| a", min_size=1, max_size=6),
    st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1, max_size=12),
).filter(str.strip)
_NAMES = st.text("abxyLé_1", min_size=1, max_size=3).filter(
    lambda name: not name[0].isdigit() and not is_reserved(name) and not lookup(name)
)


def programs(
    *, max_statements: int = 5, max_modules: int = 9, texts: Texts | None = None
) -> st.SearchStrategy[Program]:
    """Programs that compile and lack no text: rounds, peeks, lets and captions.

    `max_modules` bounds each statement. `texts` is a strategy for every text argument, or maps a
    module's name to the words that it may take; by default any legal text is drawn.
    """
    if max_statements < 1 or not 2 <= max_modules <= MAX_DEPTH:
        raise ValueError(f"max_statements must be at least 1, and max_modules 2 to {MAX_DEPTH}")
    if max_statements * max_modules > MAX_MODULES:
        raise ValueError(f"a program may have {MAX_MODULES:,} modules at most")
    return _programs(max_statements, max_modules, _ANY_TEXT if texts is None else texts)


def layouts(*, max_statements: int = 5, max_modules: int = 9) -> st.SearchStrategy[Program]:
    """Programs that compile and have no text."""
    drawn = programs(max_statements=max_statements, max_modules=max_modules, texts=st.just("x"))
    return drawn.map(Program.layout)


@st.composite
def ill_typed(draw: st.DrawFn, *, max_modules: int = 9) -> str:
    """The RPN source of one statement of known modules, with an error of arity or type."""
    if max_modules < 3:
        raise ValueError("max_modules must be at least 3")
    scope = _Scope(draw, _ANY_TEXT)
    taker = draw(st.sampled_from([s for s in registered() if 0 < s.arity <= max_modules - 2]))
    fault = draw(st.sampled_from(("an input too few", "an input too many", "a context as input")))
    count = taker.arity + (fault == "an input too many") - (fault == "an input too few")
    room = max_modules - 1 - (fault == "a context as input")
    inputs = [scope.tree("attention", room // count) for _ in range(count)]
    if fault == "a context as input":
        place = draw(st.integers(0, count - 1))
        inputs[place] = scope.tree("context", room // count + 1)
    last = rpn_tokens(Node(taker.name, (Name("a"),) * taker.arity, scope.text(taker)))[-1]
    return " ".join([*(token for tree in inputs for token in rpn_tokens(tree)), last])


@st.composite
def _programs(draw: st.DrawFn, max_statements: int, max_modules: int, texts: Texts) -> Program:
    scope = _Scope(draw, texts)
    statements: list[Statement] = []
    for _ in range(draw(st.integers(1, max_statements))):
        kind = draw(st.sampled_from(("round", "round", "round", "peek", "let", "caption")))
        if kind == "round" or (kind == "caption" and scope.has_pool):
            statements.append(scope.tree("context", max_modules))
        else:
            value = scope.tree("attention", max_modules)
            name = draw(_NAMES) if kind == "let" else ""
            if name and name not in scope.names and scope.depth + 2 * max_modules <= MAX_DEPTH:
                statements.append(Let(name, value))
                scope.names.append(name)
                scope.depth += value.size
            else:
                statements.append(Caption(value) if kind == "caption" else value)
        scope.has_pool |= kind == "caption" or is_context(statements[-1])
    return Program(statements)


@dataclass
class _Scope:
    """Draws trees, and tracks what the next statement may use: earlier names, and the pool."""

    draw: st.DrawFn
    texts: Texts
    names: list[str] = field(default_factory=list)
    depth: int = 0  # no name's value is deeper
    has_pool: bool = False

    def tree(self, output: str, most: int) -> Expression:
        """A well-typed tree of at most `most` modules."""
        choices: list[Signature | None] = [
            s
            for s in registered()
            if s.output == output and s.arity < most and (self.has_pool or not s.reads_pool)
        ]
        if output == "attention" and self.names:
            choices += [None, None]  # a name
        signature = self.draw(st.sampled_from(choices))
        if signature is None:
            return Name(self.draw(st.sampled_from(list(self.names))))
        inputs: list[Expression] = []
        room = most - 1
        for later in reversed(range(signature.arity)):
            inputs.append(self.tree("attention", room - later))
            room -= max(1, inputs[-1].size)
        return Node(signature.name, tuple(inputs), self.text(signature))

    def text(self, signature: Signature) -> str | None:
        """Draw a text argument for the module, or None where it may have none."""
        if signature.text == "none" or (signature.text == "optional" and self.draw(st.booleans())):
            return None
        if not isinstance(self.texts, Mapping):
            return self.draw(self.texts)
        words = self.texts.get(signature.name)
        if not words and signature.text == "needed":
            raise ValueError(f"texts has no words for {signature.name}")
        return self.draw(st.sampled_from(words)) if words else None
