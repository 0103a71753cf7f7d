"""Reprints a source in one form, keeping its comments and paragraphs."""

from typing import Literal

from nmn_lang.compiler.checker import diagnose
from nmn_lang.errors import NmnError, Source, Span, raise_errors
from nmn_lang.syntax.parser import read
from nmn_lang.syntax.printers import infix, rpn
from nmn_lang.syntax.program import hidden_modules


def format_source(
    source: str, to: Literal["infix", "rpn"] | None = None, *, name: str = "<program>"
) -> str:
    """One statement a line, in the form `to` or else in its own.

    A comment from inside a statement moves to the line above it. The source must be well-typed,
    but may be a lone round that starts with a Refer.
    """
    if to not in ("infix", "rpn", None):
        raise NmnError(f"unknown form '{to}'", hint="the forms are infix and rpn")
    reading = read(Source(source, name))
    raise_errors(diagnose(reading.statements, need_pool=False))
    hidden = hidden_modules(reading.program)
    printed = (
        rpn(statement, hidden) if to == "rpn" or (to is None and in_rpn) else infix(statement)
        for statement, in_rpn in zip(reading.program.statements, reading.in_rpn, strict=True)
    )
    pieces = [*zip(reading.spans, printed, strict=True)]
    pieces += [(span, span.text.rstrip()) for span in reading.comments]
    pieces.sort(key=lambda piece: piece[0].start)

    lines: list[str] = []
    last: Span | None = None
    for span, text in pieces:
        if last and span.start < last.end:
            lines.insert(-1, text)
            continue
        gap = span.line - Span(last.source, last.end, last.end).line if last else 1
        if gap == 0 and text.startswith("#"):
            lines[-1] += f"  {text}"
        else:
            lines += ["", text] if gap > 1 else [text]
        last = span
    return "".join(f"{line}\n" for line in lines)
