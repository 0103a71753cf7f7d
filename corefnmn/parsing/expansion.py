"""Writes a sketch's shorthands out in the language's modules, for a 4x4 grid of digits."""

from collections.abc import Callable, Container

from corefnmn.core.sketch import SCENE, Sketch, all_of, any_of, call
from corefnmn.text.digits import DIRECTIONS

_OPPOSITE = {"left": "right", "right": "left", "above": "below", "below": "above"}
_INWARDS = {"left": "right", "right": "left", "top": "below", "bottom": "above"}
_CLASSES = {"odd": (1, 3, 5, 7, 9), "even": (0, 2, 4, 6, 8), "prime": (2, 3, 5, 7)}
VALUES: dict[str, Callable[[int, str], bool]] = {  # whether a shorthand takes in a digit's value
    "Class": lambda value, text: value in _CLASSES[text],
    "Over": lambda value, text: value > int(text),
    "Under": lambda value, text: value < int(text),
    "From": lambda value, text: value >= int(text),
    "UpTo": lambda value, text: value <= int(text),
}


def expanded(sketch: Sketch, shorthands: Container[str]) -> Sketch:
    """The sketch without these shorthands. What replaces one has its token."""
    bounds = [p for p in sketch.operands("And") if p.module in VALUES and p.module in shorthands]
    if bounds:  # "between 3 and 5" is one list of digits, and not the And of two
        values = [v for v in range(10) if all(VALUES[b.module](v, b.text or "") for b in bounds)]
        finds = [call("Find", text=str(value)) for value in values]
        listed = any_of(finds or [call("Not", SCENE)])._replace(token=bounds[0].token)
        rest = (expanded(part, shorthands) for part in sketch.operands("And") if part not in bounds)
        return all_of([*rest, listed])
    inputs = tuple(expanded(part, shorthands) for part in sketch.inputs)
    if sketch.module not in shorthands:
        return sketch._replace(inputs=inputs)
    return _written_out(sketch.module, sketch.text or "", inputs)._replace(token=sketch.token)


def _written_out(shorthand: str, text: str, inputs: tuple[Sketch, ...]) -> Sketch:
    match shorthand, inputs:
        case "Number", ():
            return Sketch(text)
        case "Row" | "Column", ():
            first, last = ("top", "bottom") if shorthand == "Row" else ("left", "right")
            side = first if text in "12" else last
            return _edge(side) if text in "14" else _moved(_edge(side), _INWARDS[side])
        case "Half", ():
            return any_of([_edge(text), _moved(_edge(text), _INWARDS[text])])
        case "Region", ():
            rows = any_of(map(_edge, ("top", "bottom")))
            columns = any_of(map(_edge, ("left", "right")))
            if text == "corner":
                return all_of([rows, columns])
            edge = any_of([rows, *columns.inputs])
            return edge if text == "edge" else call("Not", edge)
        case "Beside", (a,):
            return any_of(_moved(a, direction) for direction in DIRECTIONS)
        case "Having", (a,):
            return _moved(a, _OPPOSITE[text])
        case "InLine", (a,):
            directions = ("left", "right") if text == "row" else ("above", "below")
            return any_of(_moved(a, way, steps) for way in directions for steps in (1, 2, 3))
        case "Unlike", (a,):
            return call("Not", any_of([a, call("Same", a, text=text)]))
        case "Match", (a, b):
            return call("Equal", call("Describe", a, text=text), call("Describe", b, text=text))
        case "Alike", (a,):
            one = call("Most", call("Most", a, text="top"), text="left")
            return _written_out("All", "", (a, any_of([one, call("Same", one, text=text)])))
        case "All", (a, b):  # by counts, so that the round's subject is all of `a`
            return call("Equal", call("Count", all_of([a, b])), call("Count", a))
        case "Mostly", (a, b):
            those, rest = all_of([a, b]), all_of([a, call("Not", b)])
            return call("Greater", call("Count", those), call("Count", rest))
    raise ValueError(f"{shorthand} needs the dialog")


def _edge(side: str) -> Sketch:
    return call("Most", SCENE, text=side)


def _moved(sketch: Sketch, direction: str, steps: int = 1) -> Sketch:
    for _ in range(steps):
        sketch = call("Relocate", sketch, text=direction)
    return sketch
