"""What a program means on a known scene, worked out symbolically.

It labels training data and scores results. No model reads it.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from corefnmn.text.digits import ATTRIBUTES, CELLS, PRONOUNS, SIDE, WORDS, count_words
from nmn_lang.signatures import Type, is_built_in
from nmn_lang.syntax.tree import Caption, Expression, Let, Name, Statement, value_of

Cells = int  # a set of cells: bit 4 * row + column
_ALL = (1 << CELLS) - 1
_FIRST_COLUMN = sum(1 << SIDE * row for row in range(SIDE))
_LAST_COLUMN = _FIRST_COLUMN << SIDE - 1
_COLUMNS = [_FIRST_COLUMN << column for column in range(SIDE)]
_ROWS = [(1 << SIDE) - 1 << SIDE * row for row in range(SIDE)]
_FURTHEST_FIRST = {  # for Most; all cells have one size
    **{"left": _COLUMNS, "right": _COLUMNS[::-1], "top": _ROWS, "bottom": _ROWS[::-1]},
    **{"large": [_ALL], "small": [_ALL]},
}
_NAMING = ("Find", "Exclude", "Filter")  # a later Refer may use their words
_ON_CONTEXTS: dict[str, Callable[..., bool]] = {
    **{"Not": operator.not_, "And": operator.and_, "Or": operator.or_},
    **{"Equal": operator.eq, "Greater": operator.gt, "Less": operator.lt},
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


class Evaluated(NamedTuple):
    """An expression on a scene."""

    type: Type
    # Cells, a bool, a number or a word. None where a Describe is not of exactly one cell.
    value: int | str | None
    subject: Cells  # the union of the cells that its Exist, Count and Describe read
    words: frozenset[str]  # of its Finds and Filters


class Truth:
    """One dialog about a scene. Text arguments must be the plain words, such as `red`."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.round = 1
        self.referents: dict[str, Referent] = {}  # what Refer[word] gives now
        self._names: dict[str, Evaluated] = {}

    def run(self, statement: Statement, heard: str | None = None) -> str | None:
        """Take one statement, and return its answer if it has exactly one.

        It has none if it uses a Describe whose input is not one cell; the dialog then goes on as if
        the answer had been `heard`. Raises KeyError for a Refer that nothing fits.
        """
        result = self.evaluate(value_of(statement))
        if isinstance(statement, Let):
            self._names[statement.name] = result
        elif isinstance(statement, Caption):
            self._remember(0, _cells(result), result.words)
        elif result.type != "attention":
            answer = _as_answer(result)
            self._remember(self.round, result.subject, result.words | {answer or heard or ""})
            self.round += 1
            return answer
        return None

    def cells(self, expression: Expression) -> Cells:
        """An attention's cells."""
        return _cells(self.evaluate(expression))

    def evaluate(self, expression: Expression) -> Evaluated:
        """A well-typed expression's value now. The dialog stays as it is."""
        if isinstance(expression, Name):
            return self._names[expression.name]
        signature, word = expression.signature, expression.argument or ""
        if not is_built_in(signature):
            raise ValueError(f"{signature.name} has no meaning on a scene")
        inputs = [*map(self.evaluate, expression.inputs)]
        subject, words = 0, frozenset([word] if signature.name in _NAMING else [])
        for operand in inputs:
            subject, words = subject | operand.subject, words | operand.words
        if signature.number is not None:
            return Evaluated("number", signature.number, subject, words)
        if inputs and inputs[0].type != "attention":
            values = [operand.value for operand in inputs]
            holds = None if None in values else _ON_CONTEXTS[signature.name](*values)
            return Evaluated("truth", holds, subject, words)
        maps = [*map(_cells, inputs)]
        if signature.output == "context":
            return Evaluated(signature.type, self._read(signature.name, word, *maps), *maps, words)
        return Evaluated("attention", self._attend(signature.name, word, maps), subject, words)

    def _attend(self, module: str, word: str, maps: Sequence[Cells]) -> Cells:
        found = self.scene.found
        match module, maps:
            case "Scene", []:
                return _ALL
            case "Find", []:
                return found[word]
            case "Refer", []:
                return self.referents[word].subject
            case "Filter", [a]:
                return found[word] & a
            case "Exclude", [a]:
                return found[word] & ~a
            case "Same", [a]:
                return sum(found[value] for value in ATTRIBUTES[word] if found[value] & a) & ~a
            case "Most", [a]:
                return next((a & line for line in _FURTHEST_FIRST[word] if a & line), 0)
            case "Relocate", [a]:
                return moved(a, word)
            case "Not", [a]:
                return _ALL & ~a
            case "And", [a, b]:
                return a & b
            case "Or", [a, b]:
                return a | b
        raise ValueError(f"{module} has no meaning on a scene")

    def _read(self, module: str, word: str, cells: Cells) -> int | str | None:
        if module == "Exist":
            return bool(cells)
        if module == "Count":
            return cells.bit_count()
        return self.scene.cells[cells.bit_length() - 1][word] if cells.bit_count() == 1 else None

    def _remember(self, round_: int, subject: Cells, named: frozenset[str]) -> None:
        if subject:
            words = sorted(word for word in named if word in self.scene.found)
            self.referents |= dict.fromkeys([*PRONOUNS, *words], Referent(round_, subject))


def _cells(attention: Evaluated) -> Cells:
    assert isinstance(attention.value, int)
    return attention.value


def _as_answer(context: Evaluated) -> str | None:
    if not isinstance(context.value, int):
        return context.value
    if context.type == "truth":
        return "yes" if context.value else "no"
    return count_words(context.value)[-1]
