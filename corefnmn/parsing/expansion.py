"""Writes a sketch's shorthands out in the language's modules, for a 4x4 grid of digits."""

from collections.abc import Callable, Container

from corefnmn.core.sketch import SCENE, SHORTHANDS, Sketch, UnclearError, all_of, any_of, call
from corefnmn.text.digits import DIRECTIONS, SIDE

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
    parts = sketch.operands("And")
    bounds = [part for part in parts if part.module in VALUES and part.module in shorthands]
    if bounds:
        rest = (expanded(part, shorthands) for part in parts if part not in bounds)
        return all_of([*rest, _digits_within(bounds)])
    inputs = tuple(expanded(part, shorthands) for part in sketch.inputs)
    if sketch.module not in shorthands:
        return sketch._replace(inputs=inputs)
    text = sketch.text or ""
    if sketch.module == "Number":
        written = Sketch(text)
    elif not inputs:
        written = _place(sketch.module, text)
    elif SHORTHANDS[sketch.module].type == "attention":
        written = _relation(sketch.module, text, *inputs)
    else:
        written = _truth(sketch.module, text, inputs)
    return written if written.token is not None else written._replace(token=sketch.token)


def _digits_within(bounds: list[Sketch]) -> Sketch:
    """One list of digits for "between 3 and 5", and not the And of two."""
    values = list(range(10))
    for bound in bounds:
        values = [value for value in values if VALUES[bound.module](value, bound.text or "")]
    finds = [call("Find", text=str(value)) for value in values]
    return any_of(finds or [call("Not", SCENE)])._replace(token=bounds[0].token)


def _place(shorthand: str, text: str) -> Sketch:
    match shorthand:
        case "Row" | "Column":
            first, last = ("top", "bottom") if shorthand == "Row" else ("left", "right")
            side = first if text in ("1", "2") else last
            return _edge(side) if text in ("1", "4") else _next_to_edge(side)
        case "Half":
            return any_of([_edge(text), _next_to_edge(text)])
        case "Region":
            rows, columns = [_edge("top"), _edge("bottom")], [_edge("left"), _edge("right")]
            if text == "corner":
                return all_of([any_of(rows), any_of(columns)])
            edge = any_of([*rows, *columns])
            return edge if text == "edge" else call("Not", edge)
    raise ValueError(f"{shorthand} needs the dialog")


def _relation(shorthand: str, text: str, anchor: Sketch) -> Sketch:
    match shorthand:
        case "Beside":
            return any_of(_moved(anchor, direction) for direction in DIRECTIONS)
        case "Having":
            return _moved(anchor, _OPPOSITE[text])
        case "Steps" if anchor.module == "Relocate":
            return _moved(anchor, anchor.text or "", int(text) - 1)
        case "Steps":
            raise UnclearError("it gives a distance, but no direction")
        case "InLine":
            ways = ("left", "right") if text == "row" else ("above", "below")
            return any_of(_moved(anchor, way, steps) for way in ways for steps in range(1, SIDE))
        case "Like":
            return call("Same", anchor, text=text)
        case "Unlike":
            return call("Not", any_of([anchor, call("Same", anchor, text=text)]))
    raise ValueError(f"{shorthand} needs the dialog")


def _truth(shorthand: str, text: str, inputs: tuple[Sketch, ...]) -> Sketch:
    match shorthand, inputs:
        case "Is", (digit, predicate):
            return call("Exist", all_of([digit, *predicate.operands("And")]))
        case "Match", (a, b):
            return call("Equal", call("Describe", a, text=text), call("Describe", b, text=text))
        case "Alike", (group,):
            first = call("Most", call("Most", group, text="top"), text="left")
            return _truth("All", "", (group, any_of([first, call("Same", first, text=text)])))
        case "All", (group, predicate):  # by counts, so that the round's subject is the group
            return call("Equal", call("Count", all_of([group, predicate])), call("Count", group))
        case "Only", (group, _):
            return call("And", call("Exist", group), _truth("All", "", inputs))
        case "Mostly", (group, predicate):
            those, rest = all_of([group, predicate]), all_of([group, call("Not", predicate)])
            return call("Greater", call("Count", those), call("Count", rest))
    raise ValueError(f"{shorthand} needs the dialog")


def _edge(side: str) -> Sketch:
    return call("Most", SCENE, text=side)


def _next_to_edge(side: str) -> Sketch:
    return _moved(_edge(side), _INWARDS[side])


def _moved(sketch: Sketch, direction: str, steps: int = 1) -> Sketch:
    for _ in range(steps):
        sketch = call("Relocate", sketch, text=direction)
    return sketch
