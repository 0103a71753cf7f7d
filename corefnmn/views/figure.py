"""Results as a figure for print: one row of maps for each round. Lengths are in inches."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path

from corefnmn.core.results import Result, Round, Step
from corefnmn.views import boxes, labels, layout
from nmn_lang.errors import NmnError, printable, shortened

_MOST_ROUNDS, _MOST_STEPS = 40, 24  # in the figure, and in a row
_DPI = 200
_MARGIN = 0.12
_LINE_HEIGHT, _CHARACTER_WIDTH = 0.16, 0.078  # of a heading
_BLUE, _PALE, _ORANGE, _GREY = "#0072b2", "#a9d6f2", "#e69f00", "#565e68"
_DIM_COLOR = (32, 38, 52)  # laid over the parts of an image that a map leaves out
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 7}
_Pair = tuple[float, float]


@dataclass(frozen=True)
class _Sizes:
    tile: float  # a map's longer side
    pitch: float  # from one step to the next
    image: float  # the longer side of the image in the margin
    bar: float  # an answer's width
    label: int  # characters of a step's name
    answer: int  # characters of an answer


_GRIDS = _Sizes(tile=0.9, pitch=1.3, image=1.3, bar=1.25, label=22, answer=13)
_PHOTOS = _Sizes(tile=1.5, pitch=1.9, image=2.0, bar=1.5, label=30, answer=18)


def drawn(results: Sequence[Result], kind: str) -> bytes:
    """Draw the results, and return the contents of a file of this `kind`: png, pdf or svg."""
    rounds = [round_ for result in results for round_ in result.turns]
    steps = max((len(round_.steps) for round_ in rounds), default=0)
    if len(rounds) > _MOST_ROUNDS or steps > _MOST_STEPS:
        message = f"a figure holds at most {_MOST_ROUNDS} rounds of {_MOST_STEPS} steps"
        raise NmnError(message, hint="a .html trace holds far more")
    file = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        sizes = _GRIDS if all(result.regions is None for result in results) else _PHOTOS
        canvas = _Canvas(sizes, max(steps, 3) * sizes.pitch + 0.1)
        for result in results:
            canvas.add(result)
        canvas.finished().savefig(file, format=kind, dpi=_DPI, facecolor="white")
    return file.getvalue()


class _Canvas:
    """A matplotlib figure that is filled from the top down, so its y axis points down."""

    def __init__(self, sizes: _Sizes, width: float) -> None:
        self._figure = Figure()
        self._axes = self._figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
        self._sizes, self._width, self._y = sizes, width, _MARGIN
        self._left = _MARGIN + sizes.image + 0.25

    def finished(self) -> Figure:
        width = self._left + self._width + _MARGIN
        self._figure.set_size_inches(width, self._y)
        self._axes.set(xlim=(0, width), ylim=(self._y, 0))
        return self._figure

    def add(self, result: Result) -> None:
        if result.regions is None:
            height = self._image(result.pixels, _MARGIN, self._y, self._sizes.image)[1]
        else:
            height = self._overview(result, _MARGIN, self._y)
        bottom = self._y + height + _MARGIN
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
        for line in textwrap.wrap(
            printable(text), int(self._width / _CHARACTER_WIDTH), max_lines=4
        ):
            self._text(self._left, self._y, line, **style)
            self._y += _LINE_HEIGHT

    def _steps(self, round_: Round, result: Result) -> None:
        """Draw a round's steps in one row, with an arrow from each input."""
        pitch, wide, tall = self._sizes.pitch, self._sizes.tile, self._sizes.tile
        if result.regions is not None:
            wide, tall = (n / _DPI for n in boxes.fitted(result, round(wide * _DPI)))
        x = {i: self._left + place * pitch for place, i in enumerate(layout.places(round_.steps))}
        notes = {step.id: _notes(step, result) for step in round_.steps}
        top, skips = self._y + 0.15, 0
        rule = top + tall + 0.04 + 0.12 * max(map(len, notes.values()))
        for step in round_.steps:
            label = shortened(labels.of_step(step), self._sizes.label)
            self._text(x[step.id], self._y, label, family="monospace")
            if step.membership is None:
                is_last = step is round_.steps[-1]  # an arrow leaves any other
                self._answers(step, (x[step.id], top), (self._sizes.bar if is_last else wide, tall))
            elif result.regions is None:
                self._map(step, result, x[step.id], top)
            else:
                self._regions(step, result, x[step.id], top)
            for line, note in enumerate(notes[step.id]):
                y = top + tall + 0.04 + 0.12 * line
                self._text(x[step.id], y, note, color=_GREY, size=6.5)
            for source in step.inputs:
                start, end, middle = x[source] + wide, x[step.id] - 0.03, top + tall / 2
                if end - start < pitch - wide:
                    self._arrow([(start + 0.03, middle), (end, middle)])
                    continue
                low, skips = rule + 0.04 + 0.06 * skips, skips + 1  # around the steps in between
                y, out, back = top + 0.8 * tall, x[source] + self._sizes.tile + 0.14, end - 0.12
                self._arrow(
                    [(start + 0.03, y), (out, y), (out, low), (back, low), (back, y), (end, y)]
                )
        self._y = max(rule + 0.06 * skips, top + 0.66) + 0.14  # answers may outgrow a panorama

    def _map(self, step: Step, result: Result, x: float, y: float) -> None:
        """Draw a step's attention over a grid: dim the image, and frame the attended cells."""
        assert step.membership is not None
        rows, columns = step.membership.shape
        height, width = result.pixels.shape[:2]
        cells = np.ix_(np.arange(height) * rows // height, np.arange(width) * columns // width)
        dimmed = _dimmed(result.pixels, 0.8 * (1 - step.membership[cells]))
        side = self._image(dimmed, x, y, self._sizes.tile)[0] / columns
        for (row, column), share in np.ndenumerate(step.membership):
            if share >= 0.05:
                corner, inner = (x + (column + 0.03) * side, y + (row + 0.03) * side), 0.94 * side
                frame: Any = {"fill": False, "edgecolor": _ORANGE, "linewidth": 5 * side}
                self._axes.add_patch(
                    Rectangle(corner, inner, inner, alpha=min(1, float(share)), **frame)
                )

    def _overview(self, result: Result, x: float, y: float) -> float:
        """Draw the photograph with a faint frame around every region. Returns its height."""
        pixels = np.asarray(boxes.photograph(result, round(self._sizes.image * _DPI)))
        size = self._image(pixels, x, y, self._sizes.image)
        for box in boxes.of(result):
            self._frame(box, (x, y), size, edgecolor="white", linewidth=0.35, alpha=0.6)
        return size[1]

    def _regions(self, step: Step, result: Result, x: float, y: float) -> None:
        """Draw a step's attention over regions: dim the photo, and frame the attended boxes."""
        pixels = np.asarray(boxes.photograph(result, round(self._sizes.tile * _DPI)))
        height, width = pixels.shape[:2]
        lit, light = boxes.lit(boxes.of(result, step)), np.zeros((height, width))
        for box in lit:
            x0, y0, x1, y1 = np.multiply(box.shares, (width, height) * 2).round().astype(int)
            light[y0:y1, x0:x1] = box.value
        size = self._image(_dimmed(pixels, 0.72 * (1 - light)), x, y, self._sizes.tile)
        for box in lit:
            self._frame(
                box, (x, y), size, edgecolor=_ORANGE, linewidth=0.9, alpha=min(1, box.value)
            )

    def _frame(self, box: boxes.Box, corner: _Pair, size: _Pair, **style: Any) -> None:
        """Outline a box on the image that was drawn at `corner` with this `size`."""
        (x0, y0), (x1, y1) = corner + np.reshape(box.shares, (2, 2)) * size
        self._axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, **style))

    def _answers(self, step: Step, corner: _Pair, size: _Pair) -> None:
        """Draw the three likeliest answers of a context as bars."""
        (x, y), (bar, height) = corner, size
        probabilities = list(step.distribution.items())[:3]
        y += max(0, height - 0.22 * len(probabilities)) / 2
        for answer, probability in probabilities:
            for width, color in ((1, "#eceef1"), (probability, _PALE)):
                self._axes.add_patch(Rectangle((x, y), bar * width, 0.19, color=color, linewidth=0))
            style = {"weight": "bold", "color": _BLUE} if answer == step.answer else {}
            text = printable(
                shortened(answer, max(4, round(self._sizes.answer * bar / self._sizes.bar)))
            )
            self._text(x + 0.04, y + 0.04, text, size=7.5, **style)
            self._text(x + bar - 0.04, y + 0.045, f"{probability:.2f}", ha="right")
            y += 0.22

    def _image(self, pixels: Any, x: float, y: float, side: float) -> tuple[float, float]:
        """Draw pixels at (x, y) with a longer side of `side`. Returns the width and the height."""
        height, width = (side * n / max(pixels.shape[:2]) for n in pixels.shape[:2])
        extent = x, x + width, y + height, y
        self._axes.imshow(pixels, extent=extent, aspect="auto", interpolation="none")
        return width, height

    def _arrow(self, points: list[tuple[float, float]]) -> None:
        style: Any = {"arrowstyle": "->", "mutation_scale": 7, "linewidth": 0.7, "color": _GREY}
        self._axes.add_patch(FancyArrowPatch(path=Path(points), **style))

    def _text(self, x: float, y: float, text: str, **style: Any) -> None:
        self._axes.text(x, y, text, va="top", **style)


def _dimmed(pixels: Any, dimming: Any) -> Any:
    """Darken an image. `dimming` is [H, W], from 0 where it stays clear to 1 where it is hidden."""
    return (
        (pixels * (1 - dimming[..., None]) + dimming[..., None] * _DIM_COLOR)
        .round()
        .astype(np.uint8)
    )


def _notes(step: Step, result: Result) -> list[str]:
    """The lines under a map: its regions, its most attended word, and where a Refer looked."""
    notes = ["given"] if step.replaced else []
    if result.regions is not None and step.membership is not None:
        notes.append(boxes.summary(boxes.of(result, step), 30))
    if step.words and step.text is not None and any(weight for _, weight in step.words):
        word, weight = max(step.words, key=lambda pair: pair[1])
        notes.append(f"“{printable(shortened(word, 14))}” {weight:.2f}")
    for entry in step.referents(0.2)[:2]:
        thing = printable(shortened(step.referent or "", 18)) or f"#{entry.step}"
        notes.append(f"round {entry.round}, {thing}: {entry.weight:.2f}")
    return notes
