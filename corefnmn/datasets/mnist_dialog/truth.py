"""What a program means on a known scene, worked out symbolically.

It labels training data and scores results. No model reads it.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

from corefnmn.text.digits import ATTRIBUTES, CELLS, COUNTS, PRONOUNS, SIDE, WORDS
from nmn_lang.signatures import Type, is_built_in
from nmn_lang.syntax.tree import Caption, Expression, Let, Name, Statement, type_of, value_of

Cells = int  # a set of cells: bit 4 * row + column
# Cells, a truth, a number or a word; None if it rests on a Describe that is not of one cell.
Value = bool | int | str | None
_ALL = (1 << CELLS) - 1
_FIRST_COLUMN = sum(1 << SIDE * row for row in range(SIDE))
_LAST_COLUMN = _FIRST_COLUMN << SIDE - 1
_COLUMNS = [_FIRST_COLUMN << column for column in range(SIDE)]
_ROWS = [(1 << SIDE) - 1 << SIDE * row for row in range(SIDE)]
_FURTHEST_FIRST = {  # for Most; all cells have one size
    **{"left": _COLUMNS, "right": _COLUMNS[::-1], "top": _ROWS, "bottom": _ROWS[::-1]},
    **{"large": [_ALL], "small": [_ALL]},
}
_ON_CONTEXTS: dict[str, Callable[..., bool]] = {
    "Not": operator.not_,
    "And": operator.and_,
    "Or": operator.or_,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "Less": operator.lt,
}


class Scene:
    """Built from each cell's number, color, background and style, as places in `ATTRIBUTES`."""

    def __init__(self, cells: Sequence[Sequence[int]]) -> None:
        self.cells = [
            {name: words[i] for (name, words), i in zip(ATTRIBUTES.items(), cell, strict=True)}
            for cell in cells
        ]
        self.found: dict[str, Cells] = dict.fromkeys(WORDS, 0)
        for index, cell in enumerate(self.cells):
            for word in cell.values():
                self.found[word] |= 1 << index


def moved(cells: Cells, direction: str) -> Cells:
    """The cells next to these on one side."""
    if direction == "left":
        return (cells & ~_FIRST_COLUMN) >> 1
    if direction == "right":
        return (cells & ~_LAST_COLUMN) << 1
    return cells >> SIDE if direction == "above" else cells << SIDE & _ALL


@dataclass(frozen=True)
class Referent:
    round: int
    subject: Cells


@dataclass
class _Mentions:
    """What an expression speaks of, which a later Refer may mean."""

    words: set[str] = field(default_factory=set)  # of its Finds and Filters
    subject: Cells = 0  # the union of the cells that its Exist, Count and Describe read


class Truth:
    """One dialog about a scene. Text arguments must be the plain words, such as `red`."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.round = 1
        self.referents: dict[str, Referent] = {}  # what Refer[word] gives now
        self._names: dict[str, tuple[Value, _Mentions]] = {}
        self._types: dict[str, Type | None] = {}

    def run(self, statement: Statement, heard: str | None = None) -> str | None:
        """Take one statement, and return its answer if it has exactly one.

        It has none if it uses a Describe whose input is not one cell; the dialog then goes on as if
        the answer had been `heard`. Raises KeyError for a Refer that nothing fits.
        """
        expression, mentions = value_of(statement), _Mentions()
        type_ = type_of(expression, self._types)
        value = (self._cells if type_ == "attention" else self._context)(expression, mentions)
        if isinstance(statement, Let):
            self._names[statement.name], self._types[statement.name] = (value, mentions), type_
        elif isinstance(statement, Caption):
            self._remember(0, cast(Cells, value), mentions.words)
        elif type_ != "attention":
            answer = _as_answer(value)
            self._remember(self.round, mentions.subject, mentions.words | {answer or heard or ""})
            self.round += 1
            return answer
        return None

    def cells(self, expression: Expression) -> Cells:
        """An attention's cells. The dialog stays as it is."""
        return self._cells(expression, _Mentions())

    def _cells(self, expression: Expression, mentions: _Mentions) -> Cells:
        if isinstance(expression, Name):
            return cast(Cells, self._named(expression, mentions))
        word, found = expression.argument or "", self.scene.found
        inputs = [self._cells(operand, mentions) for operand in expression.inputs]
        match expression.module:
            case "Find" | "Exclude":
                mentions.words.add(word)
                return found[word] & ~(inputs[0] if inputs else 0)
            case "Refer":
                return self.referents[word].subject
            case "Relocate":
                return moved(inputs[0], word)
            case "Not":
                return _ALL & ~inputs[0]
            case "And":
                return inputs[0] & inputs[1]
            case "Or":
                return inputs[0] | inputs[1]
        match expression.module if is_built_in(expression.signature) else None, inputs:
            case "Scene", []:
                return _ALL
            case "Filter", [a]:
                mentions.words.add(word)
                return found[word] & a
            case "Same", [a]:
                return sum(found[value] for value in ATTRIBUTES[word] if found[value] & a) & ~a
            case "Most", [a]:
                return next((a & line for line in _FURTHEST_FIRST[word] if a & line), 0)
        raise ValueError(f"{expression.module} has no meaning on a scene")

    def _context(self, expression: Expression, mentions: _Mentions) -> Value:
        if isinstance(expression, Name):
            return self._named(expression, mentions)
        module, signature = expression.module, expression.signature
        if module in ("Exist", "Count", "Describe"):
            cells = self._cells(expression.inputs[0], mentions)
            mentions.subject |= cells
            if module != "Describe":
                return bool(cells) if module == "Exist" else cells.bit_count()
            is_one = cells.bit_count() == 1
            return (
                self.scene.cells[cells.bit_length() - 1][expression.text or ""] if is_one else None
            )
        if signature.number is not None:
            return signature.number
        if signature.operator is None:
            raise ValueError(f"{module} has no meaning on a scene")
        inputs = [self._context(operand, mentions) for operand in expression.inputs]
        return None if None in inputs else _ON_CONTEXTS[module](*inputs)

    def _named(self, name: Name, mentions: _Mentions) -> Value:
        value, own = self._names[name.name]
        mentions.words |= own.words
        mentions.subject |= own.subject
        return value

    def _remember(self, round_: int, subject: Cells, named: set[str]) -> None:
        if subject:
            words = sorted(word for word in named if word in self.scene.found)
            self.referents |= dict.fromkeys([*PRONOUNS, *words], Referent(round_, subject))


def _as_answer(value: Value) -> str | None:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return COUNTS[value] if value < len(COUNTS) else str(value)
    return value
