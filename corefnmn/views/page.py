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
    """One step of the last round that a page is about."""

    step: int
    note: str
    wrong: NDArray[np.bool_] | None = None  # [N] cells to mark


@dataclass(frozen=True)
class _Tile:
    """The room that a dialog's steps take, in pixels."""

    width: int  # of a map
    height: int
    column: int  # of a step, with its label
    row: int
    last_row: int  # which leaves room for the answers
    outlet: int  # how far from a step's left its edges start
    summary: bool = False  # whether a line of text stands under each map


def document(results: Sequence[Result], focus: Focus | None = None) -> str:
    if (cells := sum(map(_cells, results))) > _MOST_CELLS:
        message = f"the trace would have {cells:,} cells, over the limit of {_MOST_CELLS:,}"
        raise NmnError(message, hint="trace fewer images or rounds; --json has no limit")
    dialogs = [_dialog(result, f"d{index}") for index, result in enumerate(results)]
    return _environment().get_template("page.html").render(dialogs=dialogs, focus=focus)


def fragment(result: Result) -> str:
    """For a notebook, where many share one document, and so need names of their own."""
    if _cells(result) > _MOST_CELLS:
        return "<p>This result is too large to draw.</p>"
    programs = repr([round_.program for round_ in result.turns]).encode()
    name = "d" + hashlib.sha256(result.pixels.tobytes() + programs).hexdigest()[:10]
    template = _environment().get_template("trace.html")
    return template.render(dialogs=[_dialog(result, name)], focus=None)


def _cells(result: Result) -> int:
    steps = (step for round_ in result.turns for step in round_.steps)
    return sum(
        step.attention.size + min(_MOST_LISTED, 0 if step.weights is None else len(step.weights))
        for step in steps
        if step.attention is not None
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("corefnmn.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"printable": printable, "shortened": shortened}
    environment.globals |= {"boxes": boxes, "labels": labels}
    return environment


def _dialog(result: Result, name: str) -> dict[str, Any]:
    anchors = [f"{name}-{index}" for index in range(len(result.turns))]
    tile = _tile(result)
    return {
        "name": name,
        "result": result,
        "photo": result.regions is not None,
        "url": _url(result),
        "tile": tile,
        "turns": [_turn(round_, a, tile) for round_, a in zip(result.turns, anchors, strict=True)],
        "anchors": {round_.number: a for round_, a in zip(result.turns, anchors, strict=True)},
        "steps": {step.id: step for round_ in result.turns for step in round_.steps},
    }


def _url(result: Result) -> str:
    encoded, kind = io.BytesIO(), "png" if result.regions is None else "jpeg"
    if result.regions is None:
        Image.fromarray(result.pixels).save(encoded, kind)
    else:
        side = min(_JPEG_SIDE, max(result.pixels.shape[:2]))
        boxes.photograph(result, side).save(encoded, kind, quality=_JPEG_QUALITY, optimize=True)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _tile(result: Result) -> _Tile:
    if result.regions is None:
        width, height = boxes.fitted(result, _TILE)
        row = _LABEL + max(height, _TILE * 3 // 4)
        return _Tile(width, height, _TILE, row, max(row, _LABEL + _TILE), _TILE)
    width, height = boxes.fitted(result, _PHOTO_TILE)
    row = _LABEL + height + _SUMMARY
    column = max(width, _NARROWEST)
    return _Tile(width, height, column, row, max(row, _LABEL + _TILE), width, summary=True)


def _turn(round_: Round, anchor: str, tile: _Tile) -> dict[str, Any]:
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
        "pools": [(step, *_entries(step)) for step in round_.steps if step.weights is not None],
    }


def _edge(corners: dict[int, tuple[int, int]], step: Step, place: int, tile: _Tile) -> str:
    """An SVG path. A step's inputs reach it from top to bottom."""
    (x0, y0), (x1, y1) = corners[step.inputs[place]], corners[step.id]
    skips = x1 - x0 > tile.column + _GAP_X
    after, low = x0 + tile.column + _GAP_X, max(y0, y1) + tile.row + _GAP_Y // 2
    x0, y0 = x0 + tile.outlet + 3, y0 + _LABEL + tile.height // 2
    x1, y1 = x1 - 10, y1 + _LABEL + tile.height * (place + 1) // (len(step.inputs) + 1)
    bend = _GAP_X // 2
    dip = tile.height * (skips and abs(y1 - y0) < tile.height / 2)  # under those between
    path = f"M{x0} {y0}C{x0 + bend} {y0 + dip} {x1 - bend} {y1 + dip} {x1} {y1}"
    if dip and tile.summary:  # and under their text
        down = f"C{after - bend} {y0} {after - bend} {low} {after} {low}"
        before = x1 + 10 - _GAP_X
        path = f"M{x0} {y0}{down}H{before}C{before + bend} {low} {x1 - bend} {y1} {x1} {y1}"
    return f"{path}h7m-6 -4l6 4l-6 4"


def _entries(step: Step) -> tuple[Sequence[Candidate], Sequence[Candidate], int]:
    """The heaviest, the next, and how many are left out."""
    assert step.weights is not None
    least = np.sort(step.weights)[-_MOST_LISTED:][0]
    ranked = step.referents(float(least))[:_MOST_LISTED]
    shown = max(_FEWEST_SHOWN, sum(entry.weight >= _SHOWN_WEIGHT for entry in ranked))
    return ranked[:shown], ranked[shown:], len(step.weights) - len(ranked)
