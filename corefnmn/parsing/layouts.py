"""Layouts: the generator's programs, whose texts are still word attention and not yet words."""

from collections.abc import Sequence

from corefnmn.core.sketch import Sketch
from corefnmn.parsing.prompts import Start
from nmn_lang.signatures import Signature, Type, lookup
from nmn_lang.syntax.tree import Expression, Node, pop_inputs


def sketch_of(modules: Sequence[Signature], start: Start, *, typed: bool) -> Sketch | None:
    """The tree of RPN tokens, if they are one well-typed statement that can stand at `start`.

    And, Or and Not take truths only from a generator that is `typed`.
    """
    stack: list[tuple[Sketch, Type]] = []
    for place, module in enumerate(modules):
        first = len(stack) - module.arity
        if first < 0 or (module.reads_pool and start is not Start.LATER_ROUND):
            return None
        forms = module.forms_for([type_ for _, type_ in stack[first:]])
        if not forms or (forms[0].takes_context and not typed):
            return None
        inputs = tuple(sketch for sketch, _ in stack[first:])
        stack[first:] = [(Sketch(module.name, None, inputs, place), forms[0].type)]
    if len(stack) != 1 or (stack[0][1] == "attention") != (start.goal == "attention"):
        return None
    return stack[0][0]


def layout_of(modules: Sequence[Signature]) -> Node | None:
    """The tree of well-typed RPN tokens, unless one of them is not a module of the language."""
    stack: list[Expression] = []
    for module in modules:
        if lookup(module.spelling) != module:
            return None
        stack.append(Node(module.spelling, pop_inputs(stack, module.arity)))
    assert isinstance(stack[0], Node)
    return stack[0]
