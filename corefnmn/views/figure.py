"""Results as a figure for print: one row of maps for each round. Lengths are in inches."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path

from corefnmn.results import Result, Round, Step
from corefnmn.views import labels, layout
from nmn_lang.errors import NmnError, printable, shortened

_MOST_ROUNDS, _MOST_STEPS = 40, 24  # in the figure, and in a row
_DPI = 200
_TILE, _PITCH, _IMAGE, _MARGIN = 0.9, 1.3, 1.3, 0.12
_LINE, _CHARACTER = 0.16, 0.078  # of a heading
_BLUE, _PALE, _ORANGE, _GREY, _VEIL = "#0072b2", "#a9d6f2", "#e69f00", "#565e68", (32, 38, 52)
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 7}


def drawn(results: Sequence[Result], kind: str) -> bytes:
    """The contents of a `png`, `pdf` or `svg` file."""
    rounds = [round_ for result in results for round_ in result.turns]
    steps = max((len(round_.steps) for round_ in rounds), default=0)
    if len(rounds) > _MOST_ROUNDS or steps > _MOST_STEPS:
        message = f"a figure holds at most {_MOST_ROUNDS} rounds of {_MOST_STEPS} steps"
        raise NmnError(message, hint="a .html trace holds far more")
    file = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        sheet = _Sheet(_MARGIN + _IMAGE + 0.25, max(steps, 3) * _PITCH + 0.1)
        for result in results:
            sheet.add(result)
        sheet.finished().savefig(file, format=kind, dpi=_DPI, facecolor="white")
    return file.getvalue()


class _Sheet:
    """Filled from the top down. Its y runs downwards."""

    def __init__(self, left: float, width: float) -> None:
        self._figure = Figure()
        self._axes = self._figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
        self._left, self._width, self._y = left, width, _MARGIN

    def finished(self) -> Figure:
        width = self._left + self._width + _MARGIN
        self._figure.set_size_inches(width, self._y)
        self._axes.set(xlim=(0, width), ylim=(self._y, 0))
        return self._figure

    def add(self, result: Result) -> None:
        bottom = self._y + self._image(result.pixels, _MARGIN, self._y, _IMAGE)[1] + _MARGIN
        for round_ in result.turns:
            self._heading(round_)
            if round_.steps:
                self._steps(round_, result)
        self._y = max(self._y, bottom)

    def _heading(self, round_: Round) -> None:
        title = f"{labels.of_round(round_).capitalize()}: "
        program = "; ".join(round_.program.split("\n"))
        if round_.question is None:
            self._paragraph(title + program, family="monospace", weight="bold", size=8)
        else:
            self._paragraph(title + round_.question, weight="bold", size=8.5)
            self._paragraph(program, family="monospace", size=8, color=_GREY)
        self._y += 0.05

    def _paragraph(self, text: str, **style: Any) -> None:
        for line in textwrap.wrap(printable(text), int(self._width / _CHARACTER), max_lines=4):
            self._text(self._left, self._y, line, **style)
            self._y += _LINE

    def _steps(self, round_: Round, result: Result) -> None:
        x = {i: self._left + place * _PITCH for place, i in enumerate(layout.places(round_.steps))}
        notes = {step.id: _notes(step) for step in round_.steps}
        top, skips = self._y + 0.15, 0
        rule = top + _TILE + 0.04 + 0.12 * max(map(len, notes.values()))
        for step in round_.steps:
            self._text(x[step.id], self._y, shortened(labels.of_step(step), 22), family="monospace")
            if step.membership is None:
                self._answers(round_, x[step.id], top)
            else:
                self._map(step, result, x[step.id], top)
            for line, note in enumerate(notes[step.id]):
                self._text(
                    x[step.id], top + _TILE + 0.04 + 0.12 * line, note, color=_GREY, size=6.5
                )
            for source in step.inputs:
                start, end, middle = x[source] + _TILE, x[step.id] - 0.03, top + _TILE / 2
                if end - start < _PITCH:
                    self._arrow([(start + 0.03, middle), (end, middle)])
                    continue
                low, skips = rule + 0.04 + 0.06 * skips, skips + 1  # around the steps in between
                y, out, back = top + 0.8 * _TILE, start + 0.14, end - 0.12
                self._arrow(
                    [(start + 0.03, y), (out, y), (out, low), (back, low), (back, y), (end, y)]
                )
        self._y = rule + 0.06 * skips + 0.14

    def _map(self, step: Step, result: Result, x: float, y: float) -> None:
        assert step.membership is not None
        rows, columns = step.membership.shape
        height, width = result.pixels.shape[:2]
        cells = np.ix_(np.arange(height) * rows // height, np.arange(width) * columns // width)
        veil = 0.8 * (1 - step.membership[cells])[..., None]
        veiled = (result.pixels * (1 - veil) + veil * _VEIL).round().astype(np.uint8)
        side = self._image(veiled, x, y, _TILE)[0] / columns
        for (row, column), share in np.ndenumerate(step.membership):
            if share >= 0.05:
                corner, inner = (x + (column + 0.03) * side, y + (row + 0.03) * side), 0.94 * side
                frame: Any = {"fill": False, "edgecolor": _ORANGE, "linewidth": 5 * side}
                self._axes.add_patch(
                    Rectangle(corner, inner, inner, alpha=min(1, float(share)), **frame)
                )

    def _answers(self, round_: Round, x: float, y: float) -> None:
        chances = list(round_.distribution.items())[:3]
        y += (_TILE - 0.22 * len(chances)) / 2
        for answer, chance in chances:
            for width, color in ((1, "#eceef1"), (chance, _PALE)):
                self._axes.add_patch(
                    Rectangle((x, y), 1.25 * width, 0.19, color=color, linewidth=0)
                )
            style = {"weight": "bold", "color": _BLUE} if answer == round_.answer else {}
            self._text(x + 0.04, y + 0.04, printable(shortened(answer, 13)), size=7.5, **style)
            self._text(x + 1.21, y + 0.045, f"{chance:.2f}", ha="right")
            y += 0.22

    def _image(self, pixels: Any, x: float, y: float, side: float) -> tuple[float, float]:
        """Returns its width and height."""
        height, width = (side * n / max(pixels.shape[:2]) for n in pixels.shape[:2])
        extent = x, x + width, y + height, y
        self._axes.imshow(pixels, extent=extent, aspect="auto", interpolation="none")
        return width, height

    def _arrow(self, points: list[tuple[float, float]]) -> None:
        style: Any = {"arrowstyle": "->", "mutation_scale": 7, "linewidth": 0.7, "color": _GREY}
        self._axes.add_patch(FancyArrowPatch(path=Path(points), **style))

    def _text(self, x: float, y: float, text: str, **style: Any) -> None:
        self._axes.text(x, y, text, va="top", **style)


def _notes(step: Step) -> list[str]:
    """Under a map: the word that it attended to most, and where a Refer looked."""
    notes = ["given"] * step.replaced
    if step.words and step.text is not None:
        word, weight = max(step.words, key=lambda pair: pair[1])
        notes.append(f"“{printable(shortened(word, 14))}” {weight:.2f}")
    for entry in step.referents(0.2)[:2]:
        notes.append(f"round {entry.round}, #{entry.step}: {entry.weight:.2f}")
    return notes
