"""The earlier rounds of a dialog as sketches, and what a follow-up needs to know of them."""

from collections.abc import Sequence
from typing import NamedTuple

from corefnmn.core.sketch import SCENE, Sketch, UnclearError, any_of, call
from corefnmn.parsing.expansion import VALUES
from corefnmn.text.digits import ATTRIBUTE_OF, PRONOUNS

MAX_SIZE = 80  # modules of an earlier program that is used again
IT, THEM = call("Refer", text="it"), call("Refer", text="them")
COMPARING_ATTRIBUTES = ("Match", "Alike", "Like", "Unlike")
_ABOUT_THE_FIRST_INPUT = ("Exist", "Count", "Describe", "Is", "All", "Only", "Mostly", "Alike")
_PLACES = ("Row", "Column", "Half", "Region", "Scene")


class Turn(NamedTuple):
    """An earlier round or the caption. Its sketch has no follow-up shorthands, and no tokens."""

    sketch: Sketch
    answer: str | None
    sought_one: bool = False  # it asked "is there a 4?", and not "are there 4's?"

    @property
    def subject(self) -> Sketch:
        return any_of(subjects(self.sketch))

    @property
    def is_caption(self) -> bool:
        return subjects(self.sketch) == [self.sketch]

    @property
    def is_empty(self) -> bool:
        """Whether its answer shows that it added no cell to the pool. A Refer passes over it."""
        return self.sketch.module in ("Exist", "Count", "Is") and self.answer in ("no", "zero")

    @property
    def is_of_one_digit(self) -> bool:
        return self.sketch.module in ("Describe", "Is")

    @property
    def topic(self) -> Sketch | None:
        """What "it" means after this round, where a Refer would give something else."""
        module = self.sketch.module
        if module == "Match" or (module == "Is" and self.is_empty):  # "is the 5 red?" "no"
            return self.sketch.inputs[0]
        if module == "Count" and self.answer != "one" and IT in self.sketch.postorder():
            return IT  # "how many red digits are next to it?"
        return None

    @property
    def is_plain(self) -> bool:
        """Whether a whole question after it means what it would after any other round."""
        compares = any(part.module in COMPARING_ATTRIBUTES for part in self.sketch.postorder())
        return self.topic is None and not (self.sought_one or compares)


def subjects(sketch: Sketch) -> list[Sketch]:
    """The distinct attentions that a round asks about. An attention is its own subject."""
    if sketch.module in _ABOUT_THE_FIRST_INPUT:
        return [sketch.inputs[0]]
    if sketch.module == "Match":
        return list(sketch.inputs)
    if sketch.module == "Number" or sketch.module.isdecimal():
        return []
    below = [subjects(part) for part in sketch.inputs]
    is_attention = below == [[part] for part in sketch.inputs]
    if is_attention:
        return [sketch]
    return list(dict.fromkeys(subject for found in below for subject in found)) or [SCENE]


def conjuncts(sketch: Sketch) -> list[Sketch]:
    """The conditions that an attention's cells all meet. Scene has none."""
    if sketch.module == "Exclude":
        return [sketch._replace(module="Find", inputs=()), call("Not", *sketch.inputs)]
    if sketch.module == "And":
        return [conjunct for part in sketch.inputs for conjunct in conjuncts(part)]
    return [] if sketch.module == "Scene" else [sketch]


def kind_of(condition: Sketch) -> str:
    """What a condition is about: an attribute's name, "place", "pronoun" or "relation"."""
    if condition.module in ("Find", "Refer"):
        return (
            "pronoun" if condition.text in PRONOUNS else ATTRIBUTE_OF.get(condition.text or "", "")
        )
    if condition.module in VALUES:
        return "number"
    if condition.module in _PLACES:
        return "place"
    kinds = {kind_of(part) for part in condition.inputs}
    if condition.module in ("Or", "Not") and len(kinds) == 1:
        return kinds.pop()
    return "place" if condition.module == "Most" and kinds == {"place"} else "relation"


def kinds_in(sketch: Sketch) -> set[str]:
    return {kind_of(condition) for condition in conjuncts(sketch)}


def reused(sketch: Sketch, turns: Sequence[Turn]) -> Sketch:
    """A part of the last turn's program, as it must be written to mean the same now.

    That turn has added to the pool, so a Refer in it may now give something else. Such a Refer is
    replaced by the expression that it stood for. Parts with tokens are new, and are left alone.
    """
    *earlier, last = turns
    if last.is_empty:
        return sketch

    def now(part: Sketch) -> Sketch:
        is_old_refer = part.module == "Refer" and part.token is None
        has_moved = is_old_refer and _fits(last, part) and part != last.subject
        return pinned(part, earlier) if has_moved else part

    return sketch.mapped(now)


def pinned(sketch: Sketch, turns: Sequence[Turn]) -> Sketch:
    """The sketch with each Refer replaced by what it meant after these turns."""

    def meant(part: Sketch) -> Sketch:
        if part.module != "Refer":
            return part
        fitting = [place for place, turn in enumerate(turns) if _fits(turn, part)]
        if fitting:
            subject = pinned(turns[fitting[-1]].subject, turns[: fitting[-1]])
            if subject.size <= MAX_SIZE:
                return subject
        raise UnclearError("it leaves words out, and the dialog does not say what they refer to")

    return sketch.mapped(meant)


def _fits(turn: Turn, refer: Sketch) -> bool:
    """Whether a Refer may mean this turn's subject, by the rule of docs/digits.md."""
    if turn.is_empty:
        return False
    named = [part.text for part in turn.sketch.postorder() if part.module in ("Find", "Exclude")]
    return refer.text in (*PRONOUNS, turn.answer, *named)
