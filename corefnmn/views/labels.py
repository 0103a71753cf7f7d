"""What the terminal, the page and the figure all call things."""

from corefnmn.core.results import Round, Step
from nmn_lang.errors import printable, shortened
from nmn_lang.syntax.printers import spelled


def of_round(round_: Round) -> str:
    return {"peek": "peek", "unread": "not read"}.get(round_.kind, f"round {round_.number}")


def of_step(step: Step, length: int = 40) -> str:
    """As in `#2 Relocate[left]`."""
    return printable(
        f"#{step.id} {spelled(step.module, step.text and shortened(step.text, length))}"
    )


def of_inputs(step: Step) -> str:
    return f"({', '.join(f'#{i}' for i in step.inputs)})" if step.inputs else ""
