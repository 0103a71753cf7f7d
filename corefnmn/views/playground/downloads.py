"""The files that a page can download: its dialog as a program, and as a trace."""

from collections.abc import Callable, Iterator

from corefnmn.views import labels, page
from corefnmn.views.playground.editing import Entry, Transcript
from nmn_lang.errors import printable


def as_program(transcript: Transcript) -> str:
    """A program for `nmn run`, with the questions and answers as comments."""
    result = transcript.result
    lines = [f"# A dialog about {result.image}, with the model {result.model}."]
    given = {step.id: step for turn in result.turns for step in turn.steps if step.replaced}
    if given:
        lines.append(f"# These maps were given: {', '.join(map(labels.of_step, given.values()))}.")
        lines.append("# A run uses the model's own, so it may answer otherwise.")
    lines = [*map(printable, lines), *(s for entry in transcript.entries for s in _lines(entry))]
    return "\n".join([*lines, ""])


def as_trace(transcript: Transcript) -> str:
    return page.document([transcript.result])


# By file name, how each is made.
DOWNLOADS: dict[str, Callable[[Transcript], str]] = {
    "dialog.nmn": as_program,
    "trace.html": as_trace,
}


def _lines(entry: Entry) -> Iterator[str]:
    line = entry.line
    if not entry.statements:
        yield printable(f"# Not run: {line.program or line.english}")
    elif line.english is not None:
        yield printable(f"# {line.english}" + ("" if line.program is None else " (edited)"))
    for statement in entry.statements:
        yield statement + ("" if entry.answer is None else printable(f"  # {entry.answer}"))
