"""Tells what a typed line is, where one box takes programs, captions and questions alike."""

import re

from nmn_lang.errors import NmnError
from nmn_lang.signatures import lookup
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Let


def is_program(line: str, earlier: Program) -> bool:
    """Whether a line is a program. A faulty one counts too, if no question looks like it."""
    call = re.match(r"\s*~?(\w+)\(", line)
    if "[" in line or re.match(r"\s*let\s+\w+\s*=", line) or (call and lookup(call[1])):
        return True
    names = {s.name for s in earlier.statements if isinstance(s, Let)}
    compared = re.match(r"[\s(~]*(\w+)\s*(?:[<>=≤≥≠]|!=)", line)
    if compared and (compared[1] in names or compared[1].isdecimal()):
        return True
    words = re.findall(r"\w+", line)
    if re.search("[<>=]", line) and all(w in names or lookup(w) for w in words):
        return True
    try:
        parse(line, after=earlier)
    except NmnError:
        return False
    return True


def english_caption(line: str) -> str | None:
    """The text of a line such as `caption: a cup on a table`; None for a question."""
    caption = re.fullmatch(r"(?is)\s*caption:?\s+(.*)", line)
    return caption[1] if caption else None
