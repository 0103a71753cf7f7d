"""Hypothesis strategies over whatever modules are registered. Needs `corefnmn[strategies]`."""

from collections.abc import Mapping, Sequence
from typing import Literal

from nmn_lang.compiler.masks import fewest_modules
from nmn_lang.signatures import (
    EXTREMES,
    INPUT_TYPES,
    TEXT_AS_IN,
    Signature,
    Type,
    is_built_in,
    is_reserved,
    lookup,
    registered,
)
from nmn_lang.syntax.limits import MAX_DEPTH, MAX_MODULES
from nmn_lang.syntax.printers import rpn_tokens
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Caption, Expression, Let, Name, Node, Statement, postorder, type_of

try:
    from hypothesis import reject
    from hypothesis import strategies as st
except ModuleNotFoundError as error:
    error.add_note("nmn_lang.strategies needs hypothesis: pip install hypothesis")
    raise

__all__ = ["ill_typed", "layouts", "programs"]

Texts = st.SearchStrategy[str] | Mapping[str, Sequence[str]]
Modules = Literal["all"] | Sequence[str] | None

_ANY_TEXT = st.one_of(
    st.sampled_from(("red", "4", "left", "it")),  # repeats, so that steps merge
    st.text("[]\\#;()~&| a", min_size=1, max_size=6),
    st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1, max_size=12),
).filter(str.strip)
_NAMES = st.text("abxyLé_1", min_size=1, max_size=3).filter(
    lambda name: not name[0].isdigit() and not is_reserved(name) and not lookup(name)
)
_NUMERALS = ("0", "1", "2", "3", "4", "5", "8", "16", "17", "100")


def programs(
    *,
    max_statements: int = 5,
    max_modules: int = 9,
    texts: Texts | None = None,
    modules: Modules = None,
) -> st.SearchStrategy[Program]:
    """Programs that compile and lack no text: rounds, peeks, lets and captions.

    `max_modules` bounds each statement. `texts` is a strategy for every text argument, or maps a
    module's name to the words that it may take; by default any legal text is drawn.
    In a mapping, Filter falls back on Find's words, and Same on Describe's.

    By default no module takes a context, and the modules are the paper's ten and a user's own.
    `modules` is "all", or a list of names, to draw from those with all their types. Whole numbers
    come with any module that takes one, unless the list names some.
    """
    if max_statements < 1 or not 2 <= max_modules <= MAX_DEPTH:
        raise ValueError(f"max_statements must be at least 1, and max_modules 2 to {MAX_DEPTH}")
    if max_statements * max_modules > MAX_MODULES:
        raise ValueError(f"a program may have {MAX_MODULES:,} modules at most")
    return _programs(max_statements, max_modules, _ANY_TEXT if texts is None else texts, modules)


def layouts(
    *, max_statements: int = 5, max_modules: int = 9, modules: Modules = None
) -> st.SearchStrategy[Program]:
    """Programs that compile and have no text."""
    return programs(
        max_statements=max_statements, max_modules=max_modules, texts=st.just("x"), modules=modules
    ).map(Program.layout)


@st.composite
def ill_typed(draw: st.DrawFn, *, max_modules: int = 9, modules: Modules = None) -> str:
    """The RPN source of one statement of known modules, with an error of arity or type."""
    if max_modules < 3:
        raise ValueError("max_modules must be at least 3")
    scope = _Scope(draw, _ANY_TEXT, modules)
    takers = [
        form
        for form in scope.forms
        if form.arity and (form.arity + 1) * max(map(scope.least, form.inputs)) < max_modules
    ]
    if not takers:
        raise ValueError(f"none of the modules takes inputs within {max_modules} modules")
    taker = draw(st.sampled_from(takers))
    fault = draw(st.sampled_from(("an input too few", "an input too many", "a context as input")))
    count = taker.arity + (fault == "an input too many") - (fault == "an input too few")
    room = max_modules - 1 - (fault == "a context as input")
    types = [*taker.inputs, taker.inputs[-1]][:count]
    inputs = [scope.tree(type_, room // count) for type_ in types]
    if fault == "a context as input":
        place = draw(st.integers(0, count - 1))
        inputs[place] = scope.misfit(taker, place, room // count + 1)
    last = rpn_tokens(Node(taker.spelling, (Name("a"),) * taker.arity, scope.text(taker)))[-1]
    return " ".join([*(token for tree in inputs for token in rpn_tokens(tree)), last])


@st.composite
def _programs(
    draw: st.DrawFn, max_statements: int, max_modules: int, texts: Texts, modules: Modules
) -> Program:
    scope = _Scope(draw, texts, modules)
    statements: list[Statement] = []
    has_started = False  # whether it is too late for a caption
    for _ in range(draw(st.integers(1, max_statements))):
        kind = draw(st.sampled_from(("round", "round", "round", "peek", "let", "caption")))
        if kind == "round" or (kind == "caption" and has_started):
            value = scope.tree("context", max_modules)
            statements.append(value)
        else:
            names_context = kind == "let" and modules is not None and draw(st.booleans())
            value = scope.tree("context" if names_context else "attention", max_modules)
            name = draw(_NAMES) if kind == "let" else ""
            if name and name not in scope.names and scope.depth + 2 * max_modules <= MAX_DEPTH:
                statements.append(Let(name, value))
                scope.define(name, value)
                continue
            statements.append(Caption(value) if kind == "caption" else value)
        if kind == "caption" or type_of(value, scope.names) != "attention":
            has_started = True
            scope.has_pool |= scope.reads_map(value)
    return Program(statements)


def _forms(modules: Modules) -> list[Signature]:
    """The signatures to draw from, with one for each of a module's overloads."""
    if modules is None:
        plain = (s for s in registered() if not s.takes_context)
        return [s for s in plain if is_reserved(s.name) or not is_built_in(s)]
    if modules == "all":
        modules = [signature.name for signature in registered()]
    elif isinstance(modules, str):
        raise ValueError('modules is "all" or a list of names')
    if unknown := [name for name in modules if lookup(name) is None]:
        raise ValueError(f"there is no module {unknown[0]}")
    forms = [form for s in filter(None, map(lookup, modules)) for form in s.forms]
    if any("number" in form.inputs for form in forms) and all(f.number is None for f in forms):
        forms += filter(None, map(lookup, _NUMERALS))
    return forms


class _Scope:
    """Draws trees, and tracks what the next statement may use: earlier names, and the pool."""

    def __init__(self, draw: st.DrawFn, texts: Texts, modules: Modules) -> None:
        self._draw, self._texts, self._is_plain = draw, texts, modules is None
        forms = _forms(modules)
        self.forms = [form for form in forms if form.number is None]
        self._numbers = [form for form in forms if form.number is not None]
        self._sizes = fewest_modules([form for form in forms if not form.reads_pool])
        self._with_maps: set[str] = set()  # the names whose values involve an attention
        self.names: dict[str, Type | None] = {}
        self.depth = 0  # no name's value is deeper
        self.has_pool = False

    def least(self, type_: Type) -> int:
        """The fewest modules in a tree of this type, or more than any statement has."""
        return int(min(self._sizes[type_], MAX_MODULES))

    def define(self, name: str, value: Expression) -> None:
        self.names[name] = type_of(value, self.names)
        self.depth += value.size
        if self.reads_map(value):
            self._with_maps.add(name)

    def reads_map(self, value: Expression) -> bool:
        """Whether a round of this expression has a subject, and so fills the pool."""
        return any(
            node.name in self._with_maps
            if isinstance(node, Name)
            else not node.inputs and node.signature.type == "attention"
            for node in postorder(value)
        )

    def tree(self, wanted: Type, most: int) -> Expression:
        """A well-typed tree of at most `most` modules. "context" stands for any context."""

        def fits(type_: Type | None) -> bool:
            return type_ == wanted or (wanted == "context" and type_ != "attention")

        choices: list[Signature | str] = [
            form
            for form in self.forms
            if fits(form.type)
            and sum(map(self.least, form.inputs)) < most
            and (self.has_pool or not form.reads_pool)
        ]
        names = [name for name, type_ in self.names.items() if fits(type_)]
        if names:
            choices += ["a name", "a name"]
        if self._numbers and fits("number"):
            choices.append("a number")
        if not choices:
            raise ValueError(f"the modules make no {wanted} in {most} modules or fewer")
        form = self._draw(st.sampled_from(choices))
        if form == "a name":
            return Name(self._draw(st.sampled_from(names)))
        if isinstance(form, str):
            return Node(self._draw(st.sampled_from(self._numbers)).name)
        inputs: list[Expression] = []
        room = most - 1
        for place, type_ in enumerate(form.inputs):
            inputs.append(self.tree(type_, room - sum(map(self.least, form.inputs[place + 1 :]))))
            room -= max(1, inputs[-1].size)
        return Node(form.spelling, tuple(inputs), self.text(form))

    def misfit(self, taker: Signature, place: int, most: int) -> Expression:
        """A tree that the module of the form `taker` does not take in this place."""
        module = lookup(taker.spelling)
        assert module is not None

        def is_taken(type_: Type | None) -> bool:
            return bool(
                module.forms_for([*taker.inputs[:place], type_, *taker.inputs[place + 1 :]])
            )

        if self._is_plain:
            tree = self.tree("context", most)
            if isinstance(tree, Node) and is_taken(tree.signature.type):  # as Not takes a truth
                return Node("Count", tree.inputs[:1] or (Node("Find"),), tree.text)
            return tree
        types = [t for t in INPUT_TYPES if not is_taken(t) and self.least(t) <= most]
        if not types:
            reject()
        return self.tree(self._draw(st.sampled_from(types)), most)

    def text(self, signature: Signature) -> str | None:
        """Draw a text argument for the module, or None where it may have none."""
        draw, name = self._draw, signature.name
        if signature.text == "none" or (signature.text == "optional" and draw(st.booleans())):
            return None
        texts = self._texts if isinstance(self._texts, Mapping) else {}
        words = texts.get(name)
        if not words and is_built_in(signature):
            words = EXTREMES if name == "Most" else texts.get(TEXT_AS_IN.get(name, name))
        if words:
            return draw(st.sampled_from(words))
        if not isinstance(self._texts, Mapping):
            return draw(self._texts)
        if signature.text == "needed":
            raise ValueError(f"texts has no words for {name}")
        return None
