"""Tells what a typed line is, where one box takes programs, captions and questions alike."""

import re

from corefnmn.parsing.labelling import words as english
from corefnmn.text.lexicon import split
from nmn_lang.errors import NmnError
from nmn_lang.signatures import lookup
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Let

_LIST_MARK = re.compile(r"^(?:\d+[.)]|[-*•])\s+")
_OPENS_QUESTION = english.AUXILIARIES | english.ASKING | {"any"}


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


def english_lines(text: str) -> list[str]:
    """The questions and captions of a pasted dialog, without a list's marks, comments and fences.

    A line goes on from the last, unless that one has ended or this one starts as a question does.
    """
    found: list[str] = []
    for written in map(str.strip, text.splitlines()):
        if not written or written.startswith(("#", "```")):
            continue
        line = _LIST_MARK.sub("", written)
        has_ended = not found or found[-1].endswith(("?", ".", "!")) or english_caption(found[-1])
        if has_ended or line != written or not _OPENS_QUESTION.isdisjoint(split(line)[:1]):
            found.append(line)
        else:
            found[-1] += f"\n{line}"
    return found


def english_caption(line: str) -> str | None:
    """The text of a line such as `caption: a cup on a table`; None for a question."""
    caption = re.fullmatch(r"(?is)\s*caption:?\s+(.*)", line)
    return caption[1] if caption else None
