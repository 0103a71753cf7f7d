"""Results as HTML that needs no network and no script. The template escapes all text."""

import base64
import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray
from PIL import Image

from corefnmn.core.results import Candidate, Result, Round, Step
from corefnmn.views import boxes, labels, layout
from nmn_lang.errors import NmnError, printable, shortened

_MOST_CELLS = 500_000  # in all the maps of a page
_TILE, _LABEL, _GAP_X, _GAP_Y = 128, 22, 56, 12  # pixels
_PHOTO_TILE, _NARROWEST, _SUMMARY = 232, 184, 20  # a map over regions has a line under it
_JPEG_SIDE, _JPEG_QUALITY = 640, 80
_SHOWN_WEIGHT, _FEWEST_SHOWN, _MOST_LISTED = 0.02, 3, 200  # of a pool's entries


@dataclass(frozen=True)
class Focus:
    """Highlights one step of the last round on a page, with a note, as `nmn probe` does."""

    step: int
    note: str
    wrong: NDArray[np.bool_] | None = None  # [N] cells to mark


@dataclass(frozen=True)
class _Tile:
    """The size of each step's tile in one dialog's drawing, in pixels."""

    width: int  # of a map
    height: int
    column: int  # the width of a step, with its label
    row: int  # the height of a step, with its label
    outlet: int  # how far from a step's left side its edges start
    summary: bool = False  # whether a line of text stands under each map

    @property
    def last_row(self) -> int:
        """The height of the lowest row, which leaves room for the answers."""
        return max(self.row, _LABEL + _TILE)


def document(results: Sequence[Result], focus: Focus | None = None) -> str:
    """A whole HTML page that traces the results."""
    if (cells := sum(map(count_cells, results))) > _MOST_CELLS:
        message = f"the trace would have {cells:,} cells, over the limit of {_MOST_CELLS:,}"
        raise NmnError(message, hint="trace fewer images or rounds; --json has no limit")
    dialogs = [dialog_context(result, f"d{index}") for index, result in enumerate(results)]
    return environment().get_template("page.html").render(dialogs=dialogs, focus=focus)


def fragment(result: Result) -> str:
    """A result's trace as HTML for a notebook. Its ids are hashed, since many share a page."""
    if count_cells(result) > _MOST_CELLS:
        return "<p>This result is too large to draw.</p>"
    programs = repr([round_.program for round_ in result.turns]).encode()
    name = "d" + hashlib.sha256(result.pixels.tobytes() + programs).hexdigest()[:10]
    template = environment().get_template("trace.html")
    return template.render(dialogs=[dialog_context(result, name)], focus=None)


def count_cells(result: Result) -> int:
    """How many map cells and pool entries a result's trace draws, as a measure of its size."""
    steps = (step for round_ in result.turns for step in round_.steps)
    return sum(
        step.attention.size + min(_MOST_LISTED, 0 if step.weights is None else len(step.weights))
        for step in steps
        if step.attention is not None
    )


@cache
def environment() -> Environment:
    """The templates of this package."""
    templates = Environment(
        loader=PackageLoader("corefnmn.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"printable": printable, "shortened": shortened}
    templates.globals |= {"boxes": boxes, "labels": labels}
    return templates


def dialog_context(result: Result, name: str, photo_side: int = _PHOTO_TILE) -> dict[str, Any]:
    """The template's variables for one result. `name` starts each of its HTML ids.

    `photo_side` is the longer side of a map over regions, in pixels.
    """
    anchors = [f"{name}-{index}" for index in range(len(result.turns))]
    tile = _tile(result, photo_side)
    return {
        "name": name,
        "result": result,
        "photo": result.regions is not None,
        "url": _image_url(result),
        "tile": tile,
        "turns": [
            _round_context(round_, a, tile) for round_, a in zip(result.turns, anchors, strict=True)
        ],
        "anchors": {round_.number: a for round_, a in zip(result.turns, anchors, strict=True)},
        "steps": {step.id: step for round_ in result.turns for step in round_.steps},
    }


def _image_url(result: Result) -> str:
    encoded, kind = io.BytesIO(), "png" if result.regions is None else "jpeg"
    if result.regions is None:
        Image.fromarray(result.pixels).save(encoded, kind)
    else:
        side = min(_JPEG_SIDE, max(result.pixels.shape[:2]))
        boxes.photograph(result, side).save(encoded, kind, quality=_JPEG_QUALITY, optimize=True)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _tile(result: Result, photo_side: int) -> _Tile:
    if result.regions is None:
        width, height = boxes.fitted(result, _TILE)
        row = _LABEL + max(height, _TILE * 3 // 4)
        return _Tile(width, height, column=_TILE, row=row, outlet=_TILE)
    width, height = boxes.fitted(result, photo_side)
    row = _LABEL + height + _SUMMARY
    column = max(width, _NARROWEST)
    return _Tile(width, height, column=column, row=row, outlet=width, summary=True)


def _round_context(round_: Round, anchor: str, tile: _Tile) -> dict[str, Any]:
    """The template's variables for one round: where its steps and edges are drawn."""
    corners = {
        index: (column * (tile.column + _GAP_X), round(row * (tile.row + _GAP_Y)))
        for index, (column, row) in (layout.places(round_.steps) if round_.steps else {}).items()
    }
    return {
        "round": round_,
        "anchor": anchor,
        "corners": corners,
        "edges": [_edge(corners, s, i, tile) for s in round_.steps for i in range(len(s.inputs))],
        "width": max((x for x, _ in corners.values()), default=0) + tile.column + _GAP_X,
        "height": max((y for _, y in corners.values()), default=0) + tile.last_row,
        "pools": [
            (step, *_pool_entries(step)) for step in round_.steps if step.weights is not None
        ],
    }


def _edge(corners: dict[int, tuple[int, int]], step: Step, place: int, tile: _Tile) -> str:
    """The SVG path of the arrow into a step from its input number `place`, counted from the top."""
    (x0, y0), (x1, y1) = corners[step.inputs[place]], corners[step.id]
    skips = x1 - x0 > tile.column + _GAP_X
    after, low = x0 + tile.column + _GAP_X, max(y0, y1) + tile.row + _GAP_Y // 2
    x0, y0 = x0 + tile.outlet + 3, y0 + _LABEL + tile.height // 2
    x1, y1 = x1 - 10, y1 + _LABEL + tile.height * (place + 1) // (len(step.inputs) + 1)
    bend = _GAP_X // 2
    # A level edge that skips a column dips under the steps in between.
    dip = tile.height if skips and abs(y1 - y0) < tile.height / 2 else 0
    path = f"M{x0} {y0}C{x0 + bend} {y0 + dip} {x1 - bend} {y1 + dip} {x1} {y1}"
    if dip and tile.summary:  # and under their text
        down = f"C{after - bend} {y0} {after - bend} {low} {after} {low}"
        before = x1 + 10 - _GAP_X
        path = f"M{x0} {y0}{down}H{before}C{before + bend} {low} {x1 - bend} {y1} {x1} {y1}"
    return f"{path}h7m-6 -4l6 4l-6 4"


def _pool_entries(step: Step) -> tuple[Sequence[Candidate], Sequence[Candidate], int]:
    """A Refer's pool entries by weight: those shown, those folded away, and the number left out."""
    assert step.weights is not None
    least = np.sort(step.weights)[-_MOST_LISTED:][0]
    ranked = step.referents(float(least))[:_MOST_LISTED]
    shown = max(_FEWEST_SHOWN, sum(entry.weight >= _SHOWN_WEIGHT for entry in ranked))
    return ranked[:shown], ranked[shown:], len(step.weights) - len(ranked)
