"""Names an input of the wrong type, and suggests a repair that keeps the rest of the statement."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nmn_lang.errors import Diagnostic, shortened
from nmn_lang.signatures import COMPARISONS, Type
from nmn_lang.syntax.constructors import Count, Exist, Find
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import (
    Caption,
    Expression,
    Let,
    Name,
    Node,
    Statement,
    is_well_typed,
    pop_inputs,
    postorder,
    type_of,
    value_of,
)

Names = Mapping[str, Type | None]  # the type of each let; None if its statement had an error
_MOST_MODULES = 30  # a longer statement is not written out again
_ADVICE: dict[tuple[Type, Type], str] = {  # by the type wanted, and the type given
    ("truth", "attention"): "Exist(a) is whether an attention holds anything",
    ("number", "attention"): "Count(a) is how many things an attention holds",
    ("truth", "number"): "a comparison makes a truth of a number, as in n > 0",
    ("attribute", "attention"): "to test for one value, write Exist(a & Find[red])",
    ("attribute", "number"): "to test for one value, write Exist(a & Find[4])",
    ("number", "attribute"): "an attribute is a word: to test for one, write Exist(a & Find[4])",
}


def wrong_inputs(
    node: Node, given: Sequence[Type | None], statement: Statement, names: Names
) -> Iterator[Diagnostic]:
    """An error for each input of `node` that its nearest form does not take."""
    forms = node.signature.forms
    matches = [sum(a == b for a, b in zip(form.inputs, given, strict=True)) for form in forms]
    nearest = [form for form, count in zip(forms, matches, strict=True) if count == max(matches)]
    if max(matches):  # in `Exist(a) & b`, it is b that is blamed
        nearest = nearest[-1:]
    for place, (operand, type_) in enumerate(zip(node.inputs, given, strict=True)):
        wanted = [*dict.fromkeys(form.inputs[place] for form in nearest)]
        if type_ is not None and type_ not in wanted:
            yield _wrong_type(node.module, operand, wanted, type_, statement=statement, names=names)


def not_a_caption(caption: Caption, names: Names) -> Diagnostic:
    """The error for a caption that gives a context."""
    value, given = caption.value, type_of(caption.value, names) or "context"
    return _wrong_type("caption", value, ["attention"], given, statement=caption, names=names)


def _wrong_type(
    taker: str,
    operand: Expression,
    wanted: Sequence[Type],
    given: Type,
    *,
    statement: Statement,
    names: Names,
) -> Diagnostic:
    """The error for an operand of the type `given`, where `taker` needs one of those `wanted`."""
    if isinstance(operand, Name) or operand.signature.number is not None:
        found = f"{shortened(infix(operand))} is {_a(given)}"
    else:
        found = f"{operand.module} gives {_a(given)}"
    *others, last = map(_a, wanted)
    needed = f"{', '.join(others)} or {last}" if others else last

    advice = next((_ADVICE[type_, given] for type_ in wanted if (type_, given) in _ADVICE), None)
    if given == "context":
        advice = "a module that declares no type can only end a round"
    elif advice is None and "attention" in wanted:
        advice = f"{_a(given)} is an answer, and marks no place in the image"
    hints = [advice] if advice else []
    if value_of(statement).size <= _MOST_MODULES:
        repairs = (_with_value(statement, r) for r in _repairs(statement, operand, wanted, given))
        meant = next((r for r in repairs if _is_valid(r, names)), None)
        if meant is not None:
            hints.append(f"did you mean {shortened(infix(meant), 200)}?")
    message = f"{taker} needs {needed} here, but {found}"
    return Diagnostic(message, operand.span, "; ".join(hints) or None)


def _a(type_: Type) -> str:
    return f"an {type_}" if type_.startswith("a") else f"a {type_}"


def _repairs(
    statement: Statement, operand: Expression, wanted: Sequence[Type], given: Type
) -> Iterator[Expression]:
    """Guesses at the statement's expression. None drops a module or merges two questions."""
    root = value_of(statement)
    if given == "attention" and wanted in (["truth"], ["number"]):
        yield _replaced(root, operand, Exist(operand) if wanted == ["truth"] else Count(operand))
    for node in postorder(root):  # `~n > 2`, where ~ was meant for the whole comparison
        if isinstance(node, Node) and node.signature.operator in COMPARISONS:
            left, right = node.inputs
            if isinstance(left, Node) and left.module == "Not" and left.inputs[0] is operand:
                yield _replaced(root, node, ~Node(node.signature.spelling, (operand, right)))
    if "attention" not in wanted or isinstance(operand, Name):
        return
    if operand.signature.number is not None:
        yield _replaced(root, operand, Find(operand.module))
        return
    contexts = [
        n for n in postorder(root) if isinstance(n, Node) and n.signature.output == "context"
    ]
    is_negated = "truth" in wanted  # `~Count(a)` might ask whether the count is zero
    if contexts == [operand] and len(operand.inputs) == 1 and not is_negated:  # a ) came too early
        inside = _replaced(root, operand, operand.inputs[0])
        is_caption = isinstance(statement, Caption)  # which shows a map, and asks nothing
        yield inside if is_caption else Node(operand.module, (inside,), operand.text)


def _replaced(root: Expression, old: Expression, new: Expression) -> Expression:
    """A copy of a tree, with `new` in the place of the node `old`."""
    stack: list[Expression] = []
    for node in postorder(root):
        inputs = pop_inputs(stack, len(node.inputs))
        if node is old or isinstance(node, Name):
            stack.append(new if node is old else node)
        else:
            stack.append(Node(node.signature.spelling, inputs, node.text))
    return stack[0]


def _with_value(statement: Statement, value: Expression) -> Statement:
    return replace(statement, value=value) if isinstance(statement, Let | Caption) else value


def _is_valid(statement: Statement, names: Names) -> bool:
    root = value_of(statement)
    can_stand = not isinstance(statement, Caption) or type_of(root, names) == "attention"
    return can_stand and is_well_typed(root, names)
