"""The labels of rounds and steps, shared by the terminal, the page and the figure."""

from collections.abc import Mapping

from corefnmn.core.results import Round, Step
from nmn_lang.errors import printable, shortened
from nmn_lang.syntax.printers import spelled


def of_round(round_: Round) -> str:
    """A round's label: `round 2`, `peek` or `not read`."""
    return {"peek": "peek", "unread": "not read"}.get(round_.kind, f"round {round_.number}")


def of_step(step: Step, length: int = 40) -> str:
    """A step's label, such as `#2 Relocate[left]`. Its text is cut to `length` characters."""
    if step.module.isdecimal():
        return f"#{step.id} = {step.module}"
    return printable(
        f"#{step.id} {spelled(step.module, step.text and shortened(step.text, length))}"
    )


def of_inputs(step: Step, written: Mapping[int, str] | None = None) -> str:
    """A step's inputs, such as `(#0, #1)`, if it has any. Those in `written` are shown so."""
    inputs = [(written or {}).get(index, f"#{index}") for index in step.inputs]
    return f"({', '.join(inputs)})" if inputs else ""
