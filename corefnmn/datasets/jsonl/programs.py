"""Parses the programs of a JSON Lines data set, and the keys of its `maps`."""

from dataclasses import replace
from functools import lru_cache

from corefnmn.datasets.ground_truth import lowered
from corefnmn.text.vocabulary import plain_words, refuse_operators
from nmn_lang.compiler.checker import diagnose
from nmn_lang.compiler.lowering import lower
from nmn_lang.errors import NmnError, raise_errors, shortened
from nmn_lang.syntax.limits import MAX_MODULES, too_many_modules
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import (
    Expression,
    Let,
    Name,
    Node,
    is_context,
    pop_inputs,
    postorder,
    type_of,
)


@lru_cache(maxsize=65536)
def parse_round(source: str, lets: tuple[Let, ...], has_pool: bool) -> tuple[Node, tuple[Let, ...]]:
    """Parse a round's program. Returns it with names inlined, and the dialog's lets so far."""
    *new, last = statements = parse(source, after=Program(lets)).statements
    raise_errors(diagnose([*lets, *statements], need_pool=False))
    names = {let.name: type_of(let.value) for let in lets}
    for let in new:
        if isinstance(let, Let):
            names[let.name] = type_of(let.value, names)
    if not (is_context(last, names) and all(isinstance(statement, Let) for statement in new)):
        hint = "after any lets, it ends in a module that answers, as in Exist(Find[red])"
        raise NmnError(f"'{shortened(source)}' is not one round", hint=hint)
    assert isinstance(last, Node | Name)
    earlier = {let.name for let in lets if _refers(let.value)}
    for statement in statements:
        value = statement.value if isinstance(statement, Let) else last
        if used := [e for e in postorder(value) if isinstance(e, Name) and e.name in earlier]:
            message = f"'{used[0].name}' holds a Refer, so it serves only the round of its let"
            raise NmnError(message, used[0].span)
        if isinstance(statement, Let):
            lets = (*lets, Let(statement.name, _inlined(value, lets)))
    program = _inlined(last, lets)
    raise_errors(diagnose([program], need_pool=not has_pool))
    for node in Program([program]).nodes():
        refuse_operators(node.module, node.text, node.word_span)
        if node.signature.lacks(node.text) or (node.text and not plain_words(node.text)):
            raise NmnError(f"{node.module} lacks its text", node.word_span)
    return program, lets


@lru_cache(maxsize=65536)
def fills_pool(program: Node) -> bool:
    """A round such as `2 > 1` does not."""
    return bool(lower(Program([program])).pool)


def _refers(value: Expression) -> bool:
    return any(isinstance(e, Node) and e.signature.reads_pool for e in postorder(value))


def _inlined(root: Expression, lets: tuple[Let, ...]) -> Node:
    values = {let.name: let.value for let in lets}
    stack: list[Expression] = []
    for e in postorder(root):
        inputs = pop_inputs(stack, len(e.inputs))
        if isinstance(e, Name):
            stack.append(values[e.name])
        else:
            stack.append(replace(e, module=e.signature.spelling, inputs=inputs))
    assert isinstance(stack[0], Node)
    if stack[0].size > MAX_MODULES:
        raise too_many_modules(root.span)
    return stack[0]


@lru_cache(maxsize=65536)
def named_part(key: str, program: Node, lets: tuple[Let, ...]) -> Node:
    """The lowered subtree of `program` that a key of `maps` names."""
    try:
        value, *more = parse(key, after=Program(lets)).statements
    except NmnError as error:
        hint = "a key is a whole expression, such as Relocate[left](Find[red])"
        raise NmnError(f"the key {shortened(key)} of maps: {error.message}", hint=hint) from None
    if not more and isinstance(value, Node | Name):
        tree = lowered(_inlined(value, lets))[-1]
        if tree in lowered(program)[:-1]:
            return tree
    raise NmnError(
        f"{shortened(key)} has a map, but is no attention of {shortened(infix(program))}"
    )
