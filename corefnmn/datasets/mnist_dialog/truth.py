"""What a program means on a known scene, worked out symbolically.

It labels training data and scores results. No model reads it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from corefnmn.text.digits import ATTRIBUTES, CELLS, COUNTS, PRONOUNS, SIDE, WORDS
from nmn_lang.syntax.tree import Caption, Expression, Let, Name, Node, Statement, is_context

Cells = int  # a set of cells: bit 4 * row + column
_ALL = (1 << CELLS) - 1
_FIRST_COLUMN = sum(1 << SIDE * row for row in range(SIDE))
_LAST_COLUMN = _FIRST_COLUMN << SIDE - 1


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


class Truth:
    """One dialog about a scene. Text arguments must be the plain words, such as `red`."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.round = 1
        self.referents: dict[str, Referent] = {}  # what Refer[word] gives now
        self._names: dict[str, tuple[Cells, set[str]]] = {}

    def run(self, statement: Statement, heard: str | None = None) -> str | None:
        """Take one statement, and return its answer if it has exactly one.

        Describe has none unless its input is one cell; the dialog then goes on as if the answer
        had been `heard`. Raises KeyError for a Refer that nothing fits.
        """
        named: set[str] = set()
        if isinstance(statement, Let):
            self._names[statement.name] = self.cells(statement.value, named), named
        elif isinstance(statement, Caption):
            self._remember(0, self.cells(statement.value, named), named)
        elif isinstance(statement, Node) and is_context(statement):
            subject = self.cells(statement.inputs[0], named)
            answer = self._answer(statement, subject)
            self._remember(self.round, subject, named | {answer or heard or ""})
            self.round += 1
            return answer
        return None

    def cells(self, expression: Expression, named: set[str] | None = None) -> Cells:
        """An attention's cells. The words of its Finds are added to `named`."""
        named = set() if named is None else named
        if isinstance(expression, Name):
            cells, words = self._names[expression.name]
            named |= words
            return cells
        word = expression.argument or ""
        inputs = [self.cells(operand, named) for operand in expression.inputs]
        match expression.module:
            case "Find" | "Exclude":
                named.add(word)
                return self.scene.found[word] & ~(inputs[0] if inputs else 0)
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
        raise ValueError(f"{expression.module} has no meaning on a scene")

    def _answer(self, last: Node, subject: Cells) -> str | None:
        if last.module == "Exist":
            return "yes" if subject else "no"
        if last.module == "Count":
            return COUNTS[subject.bit_count()]
        if subject.bit_count() != 1:
            return None
        return self.scene.cells[subject.bit_length() - 1][last.text or ""]

    def _remember(self, round_: int, subject: Cells, named: set[str]) -> None:
        if subject:
            words = sorted(word for word in named if word in self.scene.found)
            self.referents |= dict.fromkeys([*PRONOUNS, *words], Referent(round_, subject))
