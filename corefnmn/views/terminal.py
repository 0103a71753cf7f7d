"""A result in the terminal: each round's program, answer and confidence, and its maps."""

import json
import sys
from collections.abc import Iterable
from functools import cache

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from corefnmn.core.results import Result, Round, Step
from corefnmn.views import boxes, labels
from nmn_lang.errors import printable, shortened

_INDENT, _GAP = "  ", "   "
_LISTED_WEIGHT = 0.05  # pool entries with less are left out
_MOST_BOXES = 4  # listed under one map


@cache
def _console() -> Console:
    return Console(highlight=False, soft_wrap=True)


def show_json(result: Result) -> None:
    print(json.dumps(result.to_json()))


def warn(warnings: Iterable[str], place: str = "") -> None:
    """Print warnings to stderr, after what is already on stdout. `place` starts each line."""
    for warning in warnings:
        sys.stdout.flush()
        print(printable(f"{place}warning: {warning}"), file=sys.stderr)


def show(result: Result, *, first: bool = True, titled: bool = True) -> None:
    """Print a result. `titled` opens with the image's name, after a blank line unless `first`."""
    console = _console()
    # Five shades from 0 to 1, which read without colour too.
    shades = ("..", "--", "++", "**", "##")
    if console.encoding.startswith("utf"):
        shades = ("· ", "░░", "▒▒", "▓▓", "██")
    lines = [] if first else [Text()]
    lines.append(Text(printable(result.image or "image"), "underline"))
    for round_ in result.turns:
        lines += [Text(), *_heading(round_)]
        if result.regions is None:
            lines += _grid_maps(round_, shades, console.width)
            lines += [_referents(step) for step in round_.steps if step.weights is not None]
        else:
            lines += _region_maps(round_, result, console)
        lines += _inner_answers(round_)
        if round_.answer is not None:
            answer = (printable(round_.answer), "bold green")
            confidence = f"  (confidence {round_.confidence:.2f})"
            lines.append(Text.assemble(_INDENT, "answer: ", answer, confidence))
        lines += _runners_up(round_)
    console.print(Text("\n").join(lines if titled else lines[2:]))


def _heading(round_: Round) -> list[Text]:
    label = labels.of_round(round_)
    if round_.question is not None:  # the program has a line of its own, to be copied whole
        asked = Text.assemble((f"{label}: ", "cyan"), printable(round_.question))
        if round_.kind == "unread":
            return [asked, Text(f"{_INDENT}no answer: the model cannot read this question", "red")]
        return [asked, Text(_INDENT + printable(round_.program), "bold")]
    *lets, statement = map(printable, round_.program.split("\n"))
    return [*map(Text, lets), Text.assemble((f"{label}: ", "cyan"), (statement, "bold"))]


def _runners_up(round_: Round) -> list[Text]:
    """The likeliest programs with their probabilities and answers, if they were asked for."""
    if round_.runners_up is None:
        return []
    rows = [(other.probability, other.program, other.answer) for other in round_.runners_up]
    if not rows:
        return [Text(f"{_INDENT}no runners-up: the search found no other program", "dim")]
    own = round_.program_confidence
    against = "" if own is None else f", against {_chance(own)} for the program above"
    return [
        Text(f"{_INDENT}runners-up, by probability{against}:", "dim"),
        *(
            Text.assemble(
                f"{2 * _INDENT}{_chance(probability):<8} {printable(program)}{_GAP}answer: ",
                (printable(answer or ""), "green"),
            )
            for probability, program, answer in rows
        ),
    ]


def _chance(probability: float) -> str:
    return "<0.001" if probability < 0.001 else f"{probability:.2g}"


def _inner_answers(round_: Round) -> list[Text]:
    """A line for each context that another step takes. A number that is written out needs none."""
    lines, numbers = [], {step.id: step.module for step in round_.steps if step.module.isdecimal()}
    for step in round_.steps[:-1]:
        if step.answer is not None and step.id not in numbers:
            call = f"{_INDENT}{labels.of_step(step)}{labels.of_inputs(step, numbers)}: "
            confidence = f"  ({step.confidence:.2f})", "dim"
            lines.append(Text.assemble(call, (printable(step.answer), "green"), confidence))
    return lines


def _grid_maps(round_: Round, shades: tuple[str, ...], width: int) -> list[Text]:
    """A round's maps over a grid, side by side, wrapped to the terminal's width."""
    lines: list[Text] = []
    row: list[Text] = []
    for step in round_.steps:
        if step.membership is None:
            continue
        block = [Text(labels.of_step(step) + labels.of_inputs(step))]
        for values in step.membership.tolist():
            levels = [round(value * (len(shades) - 1)) for value in values]
            block.append(Text(" ").join(Text(shades[n], "yellow" if n else "dim") for n in levels))
        size = max(cell_len(line.plain) for line in block)
        if row and row[0].cell_len + size > width:
            lines, row = lines + row, []
        row = row or [Text(_INDENT) for _ in block]
        for line, part in zip(row, block, strict=True):
            line.append(part).append(" " * (size - part.cell_len) + _GAP)
    for line in (lines := lines + row):
        line.rstrip()
    return lines


def _region_maps(round_: Round, result: Result, console: Console) -> list[Text]:
    """A round's maps over regions, one under another. A Refer also says where it looked."""
    lines: list[Text] = []
    for step in round_.steps:
        if step.membership is not None:
            lines += _regions(result, step, console.width)
        if step.weights is not None:
            first, *rest = _referents(step).wrap(console, max(20, console.width - 6))
            lines += [first, *(Text(3 * _INDENT) + line for line in rest)]
    for line in lines:
        line.rstrip()
    return lines


def _regions(result: Result, step: Step, width: int) -> list[Text]:
    """Lines that say how many regions a step selects, and list the first few with their boxes."""
    ranked = boxes.of(result, step)
    members = boxes.members(ranked)
    title = Text(f"{_INDENT}{labels.of_step(step)}{labels.of_inputs(step)}:")
    if not ranked:
        return _wrapped(title, [Text("the image has no regions", "dim")], width)
    if not members:
        none = f"no region over {boxes.MEMBER} (best: {ranked[0]})"
        return _wrapped(title, [Text(none, "dim")], width)
    count = f"{len(members)} of {len(ranked)} region{'s' if len(ranked) > 1 else ''}"
    parts = [
        Text.assemble((str(box), "yellow"), (f" [{','.join(map(str, box.corners))}]", "dim"))
        for box in members[:_MOST_BOXES]
    ]
    if len(members) > _MOST_BOXES:
        parts.append(Text(f"and {len(members) - _MOST_BOXES} more"))
    first = Text(3 * _INDENT) + parts[0]
    return [*_wrapped(title, [Text(count)], width), *_wrapped(first, parts[1:], width, _GAP)]


def _wrapped(first: Text, parts: list[Text], width: int, gap: str = " ") -> list[Text]:
    """Append `parts` to `first`, starting a new line wherever the next part does not fit."""
    lines = [first]
    for part in parts:
        if lines[-1].cell_len + len(gap) + part.cell_len > width:
            lines.append(Text(3 * _INDENT) + part)
        else:
            lines[-1] += Text(gap) + part
    return lines


def _referents(step: Step) -> Text:
    """A line that names the pool entries to which a Refer gave most weight."""
    shown = step.referents(_LISTED_WEIGHT)
    parts = (
        f"{c.weight:.2f} to #{c.step} of round {c.round} ({shortened(c.text, 80)})" for c in shown
    )
    thing = f'is "{shortened(step.referent)}", and ' if step.referent else ""
    return Text(printable(f"{_INDENT}#{step.id} {thing}refers {', '.join(parts)}"), "dim")
