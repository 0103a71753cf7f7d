"""The syntax tree. It is immutable, and equality ignores spelling and position."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from nmn_lang.errors import NmnError, Span, nearest, shortened
from nmn_lang.signatures import (
    Signature,
    Type,
    is_built_in,
    is_identifier,
    is_reserved,
    lookup,
    registered,
)
from nmn_lang.syntax import limits

T = TypeVar("T")


class _Operand:
    """What can stand as an input. `~`, `&` and `|` build trees as they do in the language."""

    __slots__ = ()

    def __bool__(self) -> bool:
        raise TypeError("a tree is neither true nor false: write &, | and ~ for and, or and not")

    def __invert__(self) -> "Node":
        return Node("Not", (self,))  # type: ignore[arg-type]

    def __and__(self, other: "Expression") -> "Node":
        return Node("And", (self, other))  # type: ignore[arg-type]

    def __or__(self, other: "Expression") -> "Node":
        return Node("Or", (self, other))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Name(_Operand):
    """A use of a name that a `let` gave."""

    name: str
    span: Span | None = field(default=None, compare=False, repr=False)

    inputs = ()
    size = 0


@dataclass(frozen=True, eq=False, repr=False, slots=True, weakref_slot=True)
class Node(_Operand):
    """One module applied to its inputs. Arity and text are checked here, types by the checker.

    `module` may be given as a name in any spelling, as an operator, or as a whole number: "3".
    """

    module: str
    inputs: tuple["Expression", ...] = ()
    text: str | None = None
    span: Span | None = field(default=None, repr=False)  # with its inputs
    word_span: Span | None = field(default=None, repr=False)  # of the module and its text alone
    signature: Signature = field(init=False, repr=False)
    size: int = field(init=False, repr=False)  # modules in the tree
    _hash: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        signature = lookup(self.module)
        if signature is None:
            raise unknown_module(self.module, self.span)
        inputs = tuple(self.inputs)
        for operand in inputs:
            _require_expression(operand, f"an input of {signature.name}")
        if len(inputs) != signature.arity:
            raise wrong_arity(signature, f"has {len(inputs) or 'none'}", self.span)
        put = object.__setattr__
        put(self, "signature", signature)
        put(self, "module", signature.name)
        put(self, "inputs", inputs)
        put(self, "text", legal_text(signature, self.text, self.span))
        put(self, "size", 1 + sum(operand.size for operand in inputs))
        put(self, "_hash", hash((self.module, self.argument, inputs)))

    @property
    def argument(self) -> str | None:
        """The text that the module is run with: its own, or else its default."""
        return self.text or self.signature.default_text

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Node):
            return NotImplemented
        return self is other or (self._hash == other._hash and self._rpn_key() == other._rpn_key())

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # String hashes differ between processes, so a copy must compute its own.
        return Node, (self.signature.spelling, self.inputs, self.text, self.span, self.word_span)

    def __deepcopy__(self, memo: object) -> "Node":
        return self  # as for any immutable value; a copy would recurse as deep as the tree

    def __repr__(self) -> str:
        """As a dataclass's, but without recursion."""
        shown: list[str] = []
        for node in postorder(self):
            if isinstance(node, Name):
                shown.append(repr(node))
                continue
            inputs = ", ".join(pop_inputs(shown, len(node.inputs))) + "," * (len(node.inputs) == 1)
            shown.append(f"Node(module={node.module!r}, inputs=({inputs}), text={node.text!r})")
        return shown[0]

    def _repr_svg_(self) -> str | None:
        from nmn_lang.syntax.program import Program

        return Program([self])._repr_svg_()

    def _rpn_key(self) -> list[object]:
        return [(e.signature, e.argument) if isinstance(e, Node) else e for e in postorder(self)]


Expression = Node | Name


@dataclass(frozen=True)
class Let:
    """`let name = value`. The span is that of the name."""

    name: str
    value: Expression
    span: Span | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        _require_expression(self.value, "the value of a let")
        if not is_identifier(self.name):
            raise NmnError(f"'{self.name}' cannot be a name: use letters, digits and _", self.span)
        if is_reserved(self.name):
            raise reserved_name(self.name, self.span)


@dataclass(frozen=True)
class Caption:
    """`caption value`, round 0. The span is that of the keyword."""

    value: Expression
    span: Span | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        _require_expression(self.value, "the caption")


def _require_expression(value: object, role: str) -> None:
    if not isinstance(value, Node | Name):
        raise NmnError(f"{role} is {shortened(repr(value))}, not an expression")


Statement = Let | Caption | Node | Name
_WRAPPERS = Let, Caption


def value_of(statement: Statement) -> Expression:
    """The expression of a statement, without its `let` or `caption`."""
    return statement.value if isinstance(statement, _WRAPPERS) else statement


def type_of(root: Expression, names: Mapping[str, Type | None] | None = None) -> Type | None:
    """The type of an expression, given those of its `names`; None if they leave it open."""
    if isinstance(root, Node) and not root.signature.overloads:
        return root.signature.type
    types: list[Type | None] = []
    for node in postorder(root):
        if isinstance(node, Name):
            types.append(names.get(node.name) if names else None)
        else:
            types.append(node.signature.type_for(pop_inputs(types, len(node.inputs))))
    return types[0]


def is_well_typed(root: Expression, names: Mapping[str, Type | None]) -> bool:
    """Whether each module takes its inputs. It is quadratic, and meant for checking a hint."""
    return all(
        node.signature.forms_for([type_of(operand, names) for operand in node.inputs])
        for node in postorder(root)
        if isinstance(node, Node)
    )


def is_context(statement: Statement, names: Mapping[str, Type | None] | None = None) -> bool:
    """Whether a statement gives a context, which makes it a round. `names` is as in `type_of`."""
    if isinstance(statement, Let | Caption):
        return False
    return type_of(statement, names) not in (None, "attention")


def postorder(*roots: Expression) -> Iterator[Expression]:
    """The nodes of each tree in RPN order, without recursion."""
    stack, backwards = list(roots), []
    while stack:
        node = stack.pop()
        backwards.append(node)
        stack += node.inputs
    return reversed(backwards)


def pop_inputs(stack: list[T], count: int) -> tuple[T, ...]:
    """Take the last `count` values off an RPN stack, in the order in which they were pushed."""
    first = len(stack) - count
    taken = tuple(stack[first:])
    del stack[first:]
    return taken


def legal_text(signature: Signature, text: str | None, span: Span | None) -> str | None:
    """Trim a module's text, and raise `NmnError` if the module may not take it."""
    if text is None:
        return None
    name = signature.name
    if not isinstance(text, str):
        raise NmnError(f"the text of {name} is {text!r}, not a string")
    if signature.text == "none":
        hint = f"remove the brackets: {usage(signature)}"
        if not is_built_in(signature):
            hint += '; or give its Signature text="needed"'
        raise NmnError(f"{name} takes no text", span, hint)
    if not text.strip():
        hint = f"put a word between the brackets: {usage(signature)}"
        optional = signature.text == "optional"
        raise NmnError(f"the text of {name} is empty", span, "remove them" if optional else hint)
    if "\n" in text.strip() or "\r" in text.strip():
        raise NmnError(f"the text of {name} must stand on one line", span)
    return text.strip()


def usage(signature: Signature) -> str:
    """How a module is written in infix, such as `Describe[text](a)`."""
    inputs = ", ".join(placeholders(signature))
    text = "[text]" if signature.reads_text else ""
    return f"{signature.name}{text}" + (f"({inputs})" if inputs else "")


def operator_usage(signature: Signature) -> str:
    """How a module that has an operator is written with it, such as `a & b`."""
    *left, right = placeholders(signature)
    return f"{left[0]} {signature.operator} {right}" if left else f"{signature.operator}{right}"


def placeholders(signature: Signature) -> list[str]:
    """A letter for each of a module's inputs: from `a` for attentions, from `x` for contexts."""
    first = 23 if signature.takes_context else 0
    return [chr(ord("a") + (first + i) % 26) for i in range(signature.arity)]


def wrong_arity(
    signature: Signature, found: str, span: Span | None, hint: str | None = None
) -> NmnError:
    """The error for a module with too many or too few inputs; `found` says how many."""
    wanted = {0: "takes no inputs", 1: "needs 1 input"}.get(
        signature.arity, f"needs {signature.arity} inputs"
    )
    message = f"{signature.name} {wanted}, but {found}"
    return NmnError(message, span, hint or f"write {usage(signature)}")


def unknown_module(word: str, span: Span | None) -> NmnError:
    """The error for an unknown module, with the nearest known name as its hint."""
    if word.isascii() and word.isdecimal():
        return limits.number_too_large(span)
    names = [signature.name for signature in registered()]
    close = nearest(word, names)
    listed = f"the modules are {', '.join(names)}; one of your own needs --plugin FILE"
    hint = f"did you mean {close[0]}?" if close else listed
    return NmnError(f"unknown module '{shortened(word)}'", span, hint)


def reserved_name(name: str, span: Span | None) -> NmnError:
    """The error for a `let` of a reserved word."""
    return NmnError(f"'{name}' is reserved and cannot be a name", span, "choose another name")


def rewritten(root: Node, change: Callable[[int, Node], tuple[str, str | None]]) -> Node:
    """A copy of a tree, each node with the (module, text) of `change(RPN position, node)`."""
    stack: list[Expression] = []
    for place, node in enumerate(postorder(root)):
        if isinstance(node, Name):
            stack.append(node)
            continue
        module, text = change(place, node)
        if module == node.module:
            module = node.signature.spelling
        stack.append(Node(module, pop_inputs(stack, len(node.inputs)), text))
    assert isinstance(stack[0], Node)
    return stack[0]
