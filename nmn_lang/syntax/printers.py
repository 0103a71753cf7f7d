"""The printers: syntax trees to infix or RPN text. Parsing either gives the tree back."""

from collections.abc import Callable, Collection

from nmn_lang.signatures import COMPARISONS, folded, lookup
from nmn_lang.syntax.tree import (
    Caption,
    Expression,
    Let,
    Name,
    Node,
    Statement,
    pop_inputs,
    postorder,
)

_BINDING = {"|": 1, "&": 2, "==": 3, ">": 3, "<": 3, "~": 4}
_ATOM = 5


def spelled(module: str, text: str | None) -> str:
    """A module with its text, such as `Find[red]`."""
    if text is None:
        return module
    escaped = text.replace("\\", "\\\\").replace("]", "\\]")
    return f"{module}[{escaped}]"


def rpn_tokens(expression: Expression, hidden: Collection[str] = ()) -> list[str]:
    """The words of an expression in RPN order, such as `["Find[red]", "Count"]`.

    A comparison is written as its operator if a plug-in or a let hides its name. `hidden` has the
    folded names of the program's lets.
    """
    nodes = list(postorder(expression))
    used = {folded(node.name) for node in nodes if isinstance(node, Name)}

    def word(node: Node) -> str:
        if node.signature.operator in COMPARISONS:
            name = folded(node.module)
            if name in hidden or name in used or lookup(name) != node.signature:
                return node.signature.spelling
        return spelled(node.module, node.text)

    return [node.name if isinstance(node, Name) else word(node) for node in nodes]


def rpn(statement: Statement, hidden: Collection[str] = ()) -> str:
    """A statement in RPN, such as `Find[red] Count`. `hidden` is as in `rpn_tokens`."""
    return _statement(statement, lambda expression: " ".join(rpn_tokens(expression, hidden)))


def infix(statement: Statement) -> str:
    """A statement in infix, such as `Count(Find[red])`."""
    return _statement(statement, _infix)


def _statement(statement: Statement, printer: Callable[[Expression], str]) -> str:
    if isinstance(statement, Let):
        return f"let {statement.name} = {printer(statement.value)}"
    if isinstance(statement, Caption):
        return f"caption {printer(statement.value)}"
    return printer(statement)


def _infix(expression: Expression) -> str:
    stack: list[tuple[str, int]] = []  # each operand's text, and how tightly it is bound
    for node in postorder(expression):
        if isinstance(node, Name):
            stack.append((node.name, _ATOM))
            continue
        inputs = pop_inputs(stack, len(node.inputs))
        operator = node.signature.operator
        if operator is None:
            arguments = f"({', '.join(text for text, _ in inputs)})" if inputs else ""
            stack.append((spelled(node.module, node.text) + arguments, _ATOM))
            continue
        binding = _BINDING[operator]
        first = _operand(inputs[0], binding + (operator in COMPARISONS))  # which does not chain
        if len(inputs) == 1:
            stack.append((operator + first, binding))
        else:  # left-associative, so an equal operator on the right needs parentheses
            stack.append((f"{first} {operator} {_operand(inputs[1], binding + 1)}", binding))
    return stack[0][0]


def _operand(operand: tuple[str, int], needed: int) -> str:
    """An operand's text, in parentheses if it binds less tightly than `needed`."""
    text, binding = operand
    return text if binding >= needed else f"({text})"
