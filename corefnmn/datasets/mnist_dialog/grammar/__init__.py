"""The grammar of questions about a digit grid: its rules, in the text files here, and their reader.

questions.txt explains the notation.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import NamedTuple

Tokens = list[tuple[str, str | None]]  # a sketch in RPN: each module with its text
VERB_MARK, GAP_MARK = "^", "@"  # a question's verb, and where a statement would have it
MARKS = (VERB_MARK, GAP_MARK)

_FILES = ("questions", "comparisons", "dialog", "things", "predicates", "words")
_SECTION = re.compile(r"^\[(?P<name>\w+)\]\n(?P<lines>(?:.+\n)+)", re.MULTILINE)
_RULE = re.compile(r"(?:(?P<weight>[\d.]+): )?(?P<text>.*?)(?: => (?P<sketch>.*))?")
_PIECE = re.compile(r"[(|)^]|\{\w+\}|[^\s(|)^{]+")
_TOKEN = re.compile(r"(?P<module>\w*)(?:\[(?P<text>\w+)\]|\{(?P<label>[\w*]+)\})?")
_SYNONYMS = re.compile(r"^([^#\s]+): (.*)", re.MULTILINE)


class _Phrase(NamedTuple):
    label: str  # as the rule's sketch names it: "color2"
    name: str  # of the rules that it is drawn from: "color"


_Text = tuple["str | _Phrase | list[_Text]", ...]  # words, phrases, and lists of alternatives


class _Token(NamedTuple):
    """`Find[red]`, `{color}` or `Refer{color}` in a rule's sketch. A part that it lacks is ""."""

    module: str
    text: str
    label: str


class _Rule(NamedTuple):
    text: _Text
    sketch: list[_Token] | None


class _Rules(NamedTuple):
    """The alternatives for one name."""

    rules: list[_Rule]
    cumulative_weights: list[float]


def expand(name: str, rng: Random) -> tuple[list[str], Tokens]:
    """Draw one phrase: its words, with the marks still in them, and its sketch."""
    rules, cumulative_weights = _grammar()[name]
    (rule,) = rng.choices(rules, cum_weights=cumulative_weights)
    words: list[str] = []
    phrases: dict[str, Tokens] = {}
    _write(rule.text, words, phrases, rng)
    if rule.sketch is None:
        return words, [token for tokens in phrases.values() for token in tokens]
    return words, _filled_in(rule.sketch, phrases)


def words() -> Iterator[str]:
    """Every word of the rules."""
    waiting = [rule.text for rules, _ in _grammar().values() for rule in rules]
    while waiting:
        for piece in waiting.pop():
            if isinstance(piece, list):
                waiting += piece
            elif isinstance(piece, str) and piece not in (*MARKS, "*"):
                yield piece


def synonyms() -> dict[str, list[str]]:
    """The lines of synonyms.txt: each word, with the words and set phrases that are read as it."""
    table: dict[str, list[str]] = {}
    for word, others in _SYNONYMS.findall(_read("synonyms")):
        table.setdefault(word, []).extend(other.replace("_", " ") for other in others.split())
    return table


def _write(text: _Text, words: list[str], phrases: dict[str, Tokens], rng: Random) -> None:
    """Add a rule's words to `words`, and the sketch of each phrase that is drawn to `phrases`."""
    for piece in text:
        if isinstance(piece, list):
            _write(rng.choice(piece), words, phrases, rng)
        elif isinstance(piece, _Phrase):
            more, phrases[piece.label] = expand(piece.name, rng)
            words += more
        elif piece == "*":
            words.append(_text_of(phrases["quality"]) or "")
        else:
            words.append(piece)


def _filled_in(sketch: list[_Token], phrases: dict[str, Tokens]) -> Tokens:
    tokens: Tokens = []
    for module, text, label in sketch:
        if label == "*":
            named = {token.label for token in sketch}
            unnamed = (drawn for other, drawn in phrases.items() if drawn and other not in named)
            tokens += next(unnamed, [("Scene", None)])
        elif not module:
            tokens += phrases[label]
        elif label:
            tokens.append((module, _text_of(phrases[label])))
        else:
            tokens.append((module, text or None))
    return tokens


def _text_of(phrase: Tokens) -> str | None:
    ((_, text),) = phrase
    return text


@cache
def _grammar() -> dict[str, _Rules]:
    grammar = {}
    for name, lines in _SECTION.findall("\n".join(map(_read, _FILES))):
        rules, weights = zip(*map(_rule_and_weight, lines.splitlines()), strict=True)
        grammar[name] = _Rules(list(rules), list(accumulate(weights)))
    return grammar


def _rule_and_weight(line: str) -> tuple[_Rule, float]:
    parts = _RULE.fullmatch(line)
    assert parts is not None
    (text,) = _alternatives(iter(_PIECE.findall(parts["text"])))
    sketch = None
    if parts["sketch"]:
        sketch = [_Token(*_TOKEN.findall(token)[0]) for token in parts["sketch"].split()]
    return _Rule(text, sketch), float(parts["weight"] or 1)


def _alternatives(pieces: Iterator[str]) -> list[_Text]:
    """The alternatives up to the closing bracket, or to the end."""
    alternatives: list[_Text] = [()]
    for piece in pieces:
        if piece == ")":
            break
        if piece == "|":
            alternatives.append(())
        elif piece == "(":
            alternatives[-1] += (_alternatives(pieces),)
        elif piece.startswith("{"):
            label = piece.strip("{}")
            alternatives[-1] += (_Phrase(label, label.rstrip("2345")),)
        else:
            alternatives[-1] += (piece,)
    return alternatives


def _read(name: str) -> str:
    return Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8")
