"""The grammar of questions about a digit grid: its rules, in the text files here, and their reader.

questions.txt explains the notation.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import NamedTuple

Tokens = list[tuple[str, str | None]]  # a sketch in RPN: each module with its text

_FILES = ("questions.txt", "phrases.txt", "words.txt")
_RULE = re.compile(r"(?:([\d.]+): )?(.*?)(?: => (.*))?")
_PIECE = re.compile(r"[(|)^]|\{\w+\}|[^\s(|)^{]+")
_TOKEN = re.compile(r"(\w*)(?:\[(\w+)\]|\{([\w*]+)\})?")


class _Phrase(NamedTuple):
    label: str  # as the rule's sketch names it: "color2"
    name: str


_Text = tuple["str | _Phrase | list[_Text]", ...]  # words, phrases and choices


class _Rule(NamedTuple):
    text: _Text
    sketch: list[tuple[str, str, str]] | None  # each token's module, text and phrase, or ""


def expand(name: str, rng: Random) -> tuple[list[str], Tokens]:
    """Draw one phrase: its words, with the marks ^ and @ still in them, and its sketch."""
    rules, totals = _rules()[name]
    rule = rules[bisect(totals, rng.random() * totals[-1])]
    words: list[str] = []
    drawn: dict[str, Tokens] = {}
    _write(rule.text, words, drawn, rng)
    if rule.sketch is None:
        return words, [token for tokens in drawn.values() for token in tokens]
    tokens: Tokens = []
    for module, text, label in rule.sketch:
        if label == "*":
            named = {label for _, _, label in rule.sketch}
            others = (drawn[other] for other in drawn if drawn[other] and other not in named)
            tokens += next(others, [("Scene", None)])
        elif not module:
            tokens += drawn[label]
        else:
            tokens.append((module, drawn[label][0][1] if label else text or None))
    return words, tokens


def words() -> Iterator[str]:
    """Every word of the rules."""
    waiting = [rule.text for rules, _ in _rules().values() for rule in rules]
    while waiting:
        for piece in waiting.pop():
            if isinstance(piece, list):
                waiting += piece
            elif isinstance(piece, str) and piece not in "^@*":
                yield piece


@cache
def synonyms() -> dict[str, list[str]]:
    """The lines of synonyms.txt: each word, with the words and set phrases that are read as it."""
    table: dict[str, list[str]] = {}
    for word, others in re.findall(r"(?m)^([^#\s]+): (.*)", _read("synonyms.txt")):
        table.setdefault(word, []).extend(other.replace("_", " ") for other in others.split())
    return table


def _write(text: _Text, words: list[str], drawn: dict[str, Tokens], rng: Random) -> None:
    for piece in text:
        if isinstance(piece, list):
            _write(piece[int(rng.random() * len(piece))], words, drawn, rng)
        elif isinstance(piece, _Phrase):
            more, drawn[piece.label] = expand(piece.name, rng)
            words += more
        elif piece == "*":
            words.append(drawn["quality"][0][1] or "")
        else:
            words.append(piece)


@cache
def _rules() -> dict[str, tuple[list[_Rule], list[float]]]:
    """Each name's rules, and their running total of weights."""
    grammar = {}
    for name, body in re.findall(r"(?m)^\[(\w+)\]\n((?:.+\n)+)", "\n".join(map(_read, _FILES))):
        rules, weights = [], []
        for line in body.splitlines():
            match = _RULE.fullmatch(line)
            assert match is not None
            weight, text, sketch = match.groups()
            tokens = sketch and [_TOKEN.findall(token)[0] for token in sketch.split()]
            (pieces,) = _choices(iter(_PIECE.findall(text)))
            rules.append(_Rule(pieces, tokens or None))
            weights.append(float(weight or 1))
        grammar[name] = rules, list(accumulate(weights))
    return grammar


def _choices(pieces: Iterator[str]) -> list[_Text]:
    """The alternatives up to the closing bracket, or to the end."""
    choices: list[_Text] = [()]
    for piece in pieces:
        if piece == ")":
            break
        if piece == "|":
            choices.append(())
        elif piece == "(":
            choices[-1] += (_choices(pieces),)
        elif piece[0] == "{":
            choices[-1] += (_Phrase(piece[1:-1], piece[1:-1].rstrip("2345")),)
        else:
            choices[-1] += (piece,)
    return choices


def _read(file: str) -> str:
    return Path(__file__).with_name(file).read_text(encoding="utf-8")
