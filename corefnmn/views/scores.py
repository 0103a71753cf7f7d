"""What `nmn eval` prints: a table with a column for each kind of answer history, or JSON."""

from collections.abc import Callable
from dataclasses import asdict

from corefnmn.evaluation.scores import Evaluation
from nmn_lang.errors import printable

_PROGRAMS = {
    "predicted": "predicted programs",
    "soft": "predicted layouts on soft word attention",
    "gold": "gold programs",
    "none": "no programs",
}


def as_text(title: str, result: Evaluation) -> str:
    columns = [result, *filter(None, [result.other_history])]
    lines = [
        f"{title}: {result.accuracy:.2%} of {result.questions:,} questions",
        f"({_PROGRAMS[result.programs]}, {result.history} answers as history)",
        "",
        f"{'':<26}" + "".join(f"{f'{c.history} history':>14}" for c in columns),
    ]

    def row(name: str, figure: Callable[[Evaluation], float | None], form: str = ".2%") -> None:
        if figure(result) is not None:
            lines.append(f"{name:<26}" + "".join(f"{figure(c):>14{form}}" for c in columns))

    def group(name: str, field: str) -> None:
        lines.extend([name] if getattr(result, field) else [])
        for key in getattr(result, field):
            row(f"  {key}", lambda c: getattr(c, field)[key])  # noqa: B023

    row("answers", lambda c: c.accuracy)
    row("mean confidence", lambda c: c.confidence)
    if result.programs in ("predicted", "soft"):
        row("programs", lambda c: c.program_accuracy)
        row("layouts", lambda c: c.layout_accuracy)
        row("invalid programs", lambda c: c.invalid, ",")
        row("questions not read", lambda c: c.unread, ",")
    group("by type", "by_type")
    group("by round", "by_round")
    group("by distance to referent", "by_distance")
    row("  all but 1", lambda c: c.distant_accuracy)
    return "\n".join(map(printable, lines))


def as_json(model: str, split: str, result: Evaluation) -> dict[str, object]:
    figures = asdict(result)
    if figures["other_history"] is not None:
        del figures["other_history"]["other_history"]
    return {"model": model, "split": split} | figures
