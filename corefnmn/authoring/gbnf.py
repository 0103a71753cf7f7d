"""Builds a grammar without recursion, and prints it in GBNF, the format of llama.cpp.

A `Pattern` knows the size of its largest sentence, so a grammar can promise to stay within limits.
None stands for a pattern with no sentence: a sequence that holds one is None, and a choice
passes over it.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import groupby


@dataclass(frozen=True)
class Pattern:
    """The right side of a rule, or a part of one."""

    gbnf: str
    most_bytes: int
    most_modules: int = 0
    is_atom: bool = True  # whether it can be repeated without parentheses
    is_choice: bool = False  # whether it needs parentheses inside a sequence


class Rules:
    """The named patterns of one grammar."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by right side, so that equal rules are printed once

    def add(self, name: str, pattern: Pattern | None) -> Pattern | None:
        """Make a pattern a rule, and return the reference to it."""
        if pattern is None:
            return None
        if pattern.gbnf not in self._names:
            name = re.sub("[^a-z0-9]", "-", name)
            is_taken = name in self._names.values()
            self._names[pattern.gbnf] = f"{name}-{len(self._names)}" if is_taken else name
        return Pattern(self._names[pattern.gbnf], pattern.most_bytes, pattern.most_modules)

    def as_gbnf(self, root: Pattern) -> str:
        """The root's rule, and then the others, each before those that it uses."""
        rules = (f"{name} ::= {gbnf}" for gbnf, name in reversed(self._names.items()))
        return "\n".join([f"root ::= {root.gbnf}", *rules])


def literal(text: str, *, modules: int = 0) -> Pattern:
    """Exactly this text, which spells that many modules."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return Pattern(f'"{escaped}"', len(text.encode()), modules)


def one_of(characters: Collection[str]) -> Pattern | None:
    """One of these ASCII letters or digits."""
    runs = groupby(enumerate(sorted(characters)), key=lambda pair: ord(pair[1]) - pair[0])
    ranges = ("".join(character for _, character in run) for _, run in runs)
    listed = "".join(run if len(run) < 3 else f"{run[0]}-{run[-1]}" for run in ranges)
    return Pattern(f"[{listed}]", 1) if listed else None


def sequence(*parts: Pattern | str | None) -> Pattern | None:
    """One part after another. A string stands for its `literal`."""
    patterns = [literal(part) if isinstance(part, str) else part for part in parts if part]
    if None in parts:
        return None
    if len(patterns) == 1:
        return patterns[0]
    return Pattern(
        " ".join(f"({p.gbnf})" if p.is_choice else p.gbnf for p in patterns),
        sum(p.most_bytes for p in patterns),
        sum(p.most_modules for p in patterns),
        is_atom=False,
    )


def choice(*options: Pattern | None) -> Pattern | None:
    patterns = [option for option in dict.fromkeys(options) if option]
    if len(patterns) < 2:
        return next(iter(patterns), None)
    return Pattern(
        " | ".join(p.gbnf for p in patterns),
        max(p.most_bytes for p in patterns),
        max(p.most_modules for p in patterns),
        is_atom=False,
        is_choice=True,
    )


def at_most(times: int, pattern: Pattern | None) -> Pattern | str:
    """A pattern, from none to that many times. With no pattern, that leaves the empty text."""
    if pattern is None:
        return ""
    repeated = pattern.gbnf if pattern.is_atom else f"({pattern.gbnf})"
    return Pattern(
        repeated + ("?" if times == 1 else f"{{0,{times}}}"),
        times * pattern.most_bytes,
        times * pattern.most_modules,
        is_atom=False,
    )


def optional(pattern: Pattern | None) -> Pattern | str:
    return at_most(1, pattern)


def as_module(pattern: Pattern | None) -> Pattern | None:
    """The same pattern, counted as one module."""
    return pattern and replace(pattern, most_modules=1)
