"""Sketches: programs as the generator writes them, with shorthands beside the language's modules.

A shorthand is one token for what takes many modules to say, such as "next to", or for what only
the dialog can supply, such as the rest of "and blue ones?". The parser replaces every shorthand
(parsing/follow_ups.py and parsing/expansion.py), so users see and run the language alone.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import NamedTuple

from nmn_lang.signatures import BUILT_IN, Signature

PAPER_MODULES = (
    *("Find", "Refer", "Relocate", "Exclude", "Not", "And", "Or"),
    *("Exist", "Count", "Describe"),
)
_SHORTHANDS = (
    Signature("Number", 0, text="needed", type="number", summary="the whole number in its text"),
    Signature("Class", 0, text="needed", summary="the odd, even or prime digits"),
    Signature("Over", 0, text="needed", summary="the digits greater than its text"),
    Signature("Under", 0, text="needed", summary="the digits less than its text"),
    Signature("From", 0, text="needed", summary="the digits that are at least its text"),
    Signature("UpTo", 0, text="needed", summary="the digits that are at most its text"),
    Signature("Row", 0, text="needed", summary="row 1 to 4"),
    Signature("Column", 0, text="needed", summary="column 1 to 4"),
    Signature("Half", 0, text="needed", summary="the left, right, top or bottom half"),
    Signature("Region", 0, text="needed", summary="the corners, the edge or the center"),
    Signature("Beside", 1, summary="what is next to the input, on any of the four sides"),
    Signature("Having", 1, text="needed", summary="what has the input on that side of it"),
    Signature("InLine", 1, text="needed", summary="what shares a row or a column with the input"),
    Signature("Steps", 1, text="needed", summary="the input's Relocate, that many times"),
    Signature("Like", 1, text="needed", summary='Same, which can also take the attribute "asked"'),
    Signature("Unlike", 1, text="needed", summary="what differs from the input in that attribute"),
    Signature("Match", 2, text="needed", type="truth", summary="whether two share that attribute"),
    Signature("Alike", 1, text="needed", type="truth", summary="whether all share that attribute"),
    Signature("Is", 2, type="truth", summary="whether one digit, the first, is in the second"),
    Signature("All", 2, type="truth", summary="whether all of the first are in the second"),
    Signature("Only", 2, type="truth", summary="as All, but false if there are none of the first"),
    Signature("Mostly", 2, type="truth", summary="whether most of the first are in the second"),
)
_FROM_THE_DIALOG = (
    Signature("Again", 1, "context", reads_pool=True, summary="the last question, about the input"),
    Signature("Subject", 0, reads_pool=True, summary="the last round's subject, even if empty"),
    Signature("Both", 0, reads_pool=True, summary="the subjects of the last two rounds"),
    Signature("Former", 0, reads_pool=True, summary="the first of two that were just counted"),
    Signature("Latter", 0, reads_pool=True, summary="the second of them"),
    Signature("Implied", 0, reads_pool=True, summary='what "how many are red?" is asked of'),
    Signature("Others", 0, reads_pool=True, summary="all but the last round's subject"),
    Signature("Kind", 0, reads_pool=True, summary="the kind of thing that the last round sought"),
    Signature("Toward", 0, text="needed", summary='"the one on the left": of them, or of it'),
    Signature("Another", 1, type="truth", reads_pool=True, summary="whether there is one more"),
)
SHORTHANDS = {signature.name: signature for signature in (*_SHORTHANDS, *_FROM_THE_DIALOG)}
FOLLOW_UPS = frozenset(signature.name for signature in _FROM_THE_DIALOG)
TOKENS = BUILT_IN | SHORTHANDS
ASKED = "asked"  # the attribute of "is the 5 the same?": the one that the last round asked for


class UnclearError(Exception):
    """A sketch cannot be made a program where it stands. The message says why."""


class Sketch(NamedTuple):
    """A module or a shorthand, applied to its inputs."""

    module: str
    text: str | None = None
    inputs: tuple["Sketch", ...] = ()
    token: int | None = None  # the place of the generator's token that it came from

    @property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.inputs)

    def postorder(self) -> Iterator["Sketch"]:
        """Its calls in RPN order."""
        for part in self.inputs:
            yield from part.postorder()
        yield self

    def mapped(self, change: Callable[["Sketch"], "Sketch"]) -> "Sketch":
        """A copy with `change` applied to each call, inputs first."""
        return change(self._replace(inputs=tuple(part.mapped(change) for part in self.inputs)))

    def without_tokens(self) -> "Sketch":
        return self.mapped(lambda part: part._replace(token=None))

    def operands(self, module: str) -> list["Sketch"]:
        """What a chain of And or of Or joins. Anything else is its own one operand."""
        if self.module != module:
            return [self]
        return [operand for part in self.inputs for operand in part.operands(module)]


SCENE = Sketch("Scene")


def call(module: str, *inputs: Sketch, text: str | None = None) -> Sketch:
    return Sketch(module, text, inputs)


def all_of(parts: Iterable[Sketch]) -> Sketch:
    """The And of the parts, in which Scene need not be said."""
    narrowing = [part for part in parts if part.module != "Scene"]
    return reduce(lambda a, b: call("And", a, b), narrowing) if narrowing else SCENE


def any_of(parts: Iterable[Sketch]) -> Sketch:
    return reduce(lambda a, b: call("Or", a, b), parts)


def in_plain_modules(sketch: Sketch) -> Sketch:
    """For a generator that has no shorthands: without those that the paper's modules can spare."""

    def plain(part: Sketch) -> Sketch:
        if part.module == "Is":
            return call("Exist", all_of(a for side in part.inputs for a in side.operands("And")))
        if part.module == "And":
            return all_of(part.inputs)
        return SCENE if part.module == "Implied" else part

    return sketch.mapped(plain)
