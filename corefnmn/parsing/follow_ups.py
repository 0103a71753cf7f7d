"""Completes a question that leaves words out, such as "and blue ones?", from the rounds before it.

A Refer in an earlier program meant an earlier subject than it would now. So where a part of that
program is used again, the Refer is replaced by the expression that it stood for.
"""

from collections.abc import Sequence
from typing import NamedTuple

from corefnmn.core.sketch import SCENE, Sketch, all_of, any_of, call
from corefnmn.parsing.expansion import VALUES
from corefnmn.text.digits import ATTRIBUTE_OF, ATTRIBUTES, PRONOUNS

MAX_SIZE = 80  # modules of an earlier program that is used again
_IT, _THEM = call("Refer", text="it"), call("Refer", text="them")
_PLACES = ("Row", "Column", "Half", "Region", "Scene")
_LINES = {"left": "Column1", "right": "Column4", "top": "Row1", "bottom": "Row4"}


class UnclearError(Exception):
    """The dialog does not supply what a follow-up leaves out. The message says why."""


class Turn(NamedTuple):
    """An earlier round or the caption. Its sketch has no follow-up shorthands, and no tokens."""

    sketch: Sketch
    answer: str | None

    @property
    def is_empty(self) -> bool:
        """Whether its answer shows that its subject is empty, so that a Refer passes over it."""
        return self.sketch.module in ("Exist", "Count") and self.answer in ("no", "zero")

    @property
    def is_single(self) -> bool:
        parts = _conjuncts(self.subject)
        is_named = any(part.module in ("Refer", "Most") and part != _THEM for part in parts)
        is_of_one = self.sketch.module == "Exist" and is_named
        return is_of_one or self.sketch.module in ("Describe", "Match") or self.answer == "one"

    @property
    def subject(self) -> Sketch:
        return any_of(_subjects(self.sketch))


def needs_the_dialog(sketch: Sketch) -> bool:
    """Whether the sketch has a superlative of "them", which may turn out to be a follow-up."""
    return any(_is_most_of_them(part) for part in sketch.postorder())


class FollowUp:
    """Completes one sketch. `is_guess` then says whether another reading was nearly as good."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns, self.is_guess = turns, False

    def completed(self, sketch: Sketch) -> Sketch:
        """Raises `UnclearError` if the dialog leaves it open."""
        module, inputs = sketch.module, sketch.inputs
        if module == "Again":
            return self._again(inputs[0])
        if module == "Exist" and inputs[0].module == "Others" and self._turns:
            self.is_guess = True
            if self._last.sketch.module != "Count":  # "is there a 4?" "any others?"
                return self._another(self._kind())
        if _is_most_of_them(sketch) and self._turns and self._last.is_single:
            ranked = self._last.subject  # "the leftmost 4", and then "the rightmost one"
            self.is_guess |= ranked.module != "Most"
            among = self._reused(ranked.inputs[0]) if ranked.module == "Most" else SCENE
            return sketch._replace(inputs=(among,))
        parts = sketch.operands("And")
        if any(part.module == "Implied" for part in parts):
            said = [self.completed(part) for part in parts if part.module != "Implied"]
            return all_of([self._implied(said), *said])
        if module in ("All", "Mostly") and inputs[0].module == "Implied":
            return sketch._replace(inputs=(self._implied(inputs[1:]), self.completed(inputs[1])))
        inputs = tuple(map(self.completed, inputs))
        match module:
            case "Subject":
                return self._subject()
            case "Others":
                return self._others()
            case "Kind":
                return self._kind()
            case "Another":
                return self._another(inputs[0])
            case "Toward":
                return self._toward(sketch)
        return sketch._replace(inputs=inputs)

    @property
    def _last(self) -> Turn:
        if not self._turns:
            raise UnclearError("it leaves words out, and no round before it supplies them")
        return self._turns[-1]

    def _subject(self) -> Sketch:
        if not self._turns:
            return _THEM
        last = self._last
        self.is_guess |= len(_subjects(last.sketch)) > 1
        is_sure = last.sketch.module in ("Exist", "Count", "Describe") and not last.is_empty
        return _THEM if is_sure else self._reused(last.subject)

    def _others(self) -> Sketch:
        """After "how many of them are red?", the others are also of them."""
        if not self._turns:
            return call("Not", _THEM)
        parts = _conjuncts(self._last.subject)
        self.is_guess |= self._last.sketch.module in ("Exist", "Describe")
        scope = self._reused(_THEM) if _THEM in parts and len(parts) > 1 else SCENE
        return all_of([scope, call("Not", self._subject())])

    def _implied(self, said: Sequence[Sketch]) -> Sketch:
        """After "how many 4's?", "how many are red?" is of them, and "how many are 5's?" is not."""
        if not self._turns or len(_subjects(self._last.sketch)) > 1:
            return SCENE
        last, kinds = self._last, {_kind_of(part) for whole in said for part in _conjuncts(whole)}
        parts = _conjuncts(last.subject)
        kept = [part for part in parts if _kind_of(part) not in kinds]
        if last.is_single or last.is_empty:
            scope = self._reused(_THEM) if _THEM in kept and kept != [_THEM] * len(parts) else SCENE
        elif parts and kept == parts:
            scope = _THEM
        else:
            scope = self._reused(all_of(kept))
        self.is_guess |= scope != SCENE
        return scope

    def _kind(self) -> Sketch:
        """What "another one" is another of."""
        last = self._last
        if last.sketch.module in ("Exist", "Count") and not last.is_single:
            return self._reused(last.subject)
        for subject in (last.subject, _pinned(last.subject, self._turns[:-1])):
            named = subject.inputs[0] if subject.module == "Most" else subject
            if parts := [part for part in _conjuncts(named) if _kind_of(part) in ATTRIBUTES]:
                self.is_guess |= len(parts) > 1
                return _as_finds(all_of(parts))
        raise UnclearError("the round before it does not say what it is another of")

    def _another(self, sought: Sketch) -> Sketch:
        """After "is there a 4?", "it" is every 4, so another one means more than one."""
        last = self._last if self._turns else None
        if last is not None and last.sketch.module == "Exist" and not last.is_single:
            found, wanted = self._reused(last.subject), _conjuncts(sought.without_tokens())
            if {*_conjuncts(found)} == {*wanted}:
                return call("Greater", call("Count", sought), call("Number", text="1"))
        if sought.module == "Find":
            return call("Exist", sought._replace(module="Exclude", inputs=(_IT,)))
        return call("Exist", all_of([sought, call("Not", _IT)]))

    def _toward(self, sketch: Sketch) -> Sketch:
        if self._turns and self._last.is_single:
            self.is_guess = True
            return sketch._replace(module="Relocate", inputs=(_IT,))
        return sketch._replace(module="Most", inputs=(_THEM if self._turns else SCENE,))

    def _again(self, fragment: Sketch) -> Sketch:
        """The last question, with the fragment in the place of its counterpart."""
        asked = self._last.sketch
        if _subjects(asked) == [asked]:  # a caption
            raise UnclearError("it leaves words out, and no question before it supplies them")
        if turned := _turned(asked, fragment):
            return self._reused(turned)
        subjects = _subjects(asked)
        if fragment.module == "Others":
            return self._reused(_swapped(asked, subjects[0], _marked(self._others(), fragment)))
        if fragment.module == "Toward":
            fragment = self._toward(fragment)
        elif fragment.module == "Most" and fragment.inputs[0].module == "Scene":
            line = _LINES[fragment.text or ""]
            fragment = Sketch(line[:-1], line[-1], token=fragment.token)
        fragment = fragment.mapped(lambda s: SCENE if s.module == "Implied" else s)
        fragment = _marked(self.completed(fragment), fragment)
        old, new = self._counterpart(asked, subjects, _conjuncts(fragment))
        return self._reused(_swapped(asked, old, new))

    def _counterpart(
        self, asked: Sketch, subjects: list[Sketch], new: list[Sketch]
    ) -> tuple[Sketch, Sketch]:
        """The part of the last question that changes, and what it becomes."""
        kinds = {*map(_kind_of, new)}
        fitting = [s for s in subjects if kinds <= {*map(_kind_of, _conjuncts(s))}]
        if asked.module == "Describe" and ("number" in kinds or not fitting):
            self.is_guess |= subjects[0].module == "Relocate"  # "left of the 4" "and the 5?"
            return subjects[0], all_of(new)
        words = [
            part for part in asked.postorder() if not part.inputs and {_kind_of(part)} == kinds
        ]
        if not fitting and len({*words}) == 1:
            return words[0], all_of(new)
        subject = (fitting or subjects)[0]
        parts = _conjuncts(subject)
        kept = [part for part in parts if _kind_of(part) not in kinds]
        if not fitting and not kinds.isdisjoint(ATTRIBUTES):  # "how many are red?" "and 7's?"
            is_named = any(part.module == "Refer" for part in new)  # "is it red?" "and the 7?"
            if is_named and _IT in kept:
                kept.remove(_IT)
            else:
                kept = [p for p in kept if p.module == "Refer" or _kind_of(p) not in ATTRIBUTES]
        is_plain = len(parts) == 1 and not kept
        keeps_words = any(part.module != "Refer" and _kind_of(part) in ATTRIBUTES for part in kept)
        self.is_guess |= len(fitting or subjects) > 1 or not (fitting or is_plain)
        self.is_guess |= keeps_words and "number" in kinds
        return subject, all_of([*kept, *new])

    def _reused(self, sketch: Sketch) -> Sketch:
        """A part of the last program, as it must be written now. New parts have tokens."""
        last, earlier = self._last, self._turns[:-1]
        if last.is_empty:
            return sketch

        def now(part: Sketch) -> Sketch:
            if part.module != "Refer" or part.token is not None:
                return part
            has_moved = part.text in PRONOUNS or _names(last, part.text)
            return _pinned(part, earlier) if has_moved and part != last.subject else part

        return sketch.mapped(now)


def _pinned(sketch: Sketch, turns: Sequence[Turn]) -> Sketch:
    """The sketch with each Refer replaced by what it meant after these turns."""

    def meant(part: Sketch) -> Sketch:
        if part.module != "Refer":
            return part
        for place, turn in reversed([*enumerate(turns)]):
            if not turn.is_empty and (part.text in PRONOUNS or _names(turn, part.text)):
                subject = _pinned(turn.subject, turns[:place])
                if subject.size <= MAX_SIZE:
                    return subject
                break
        raise UnclearError("it leaves words out, and what they refer to is too far back")

    return sketch.mapped(meant)


def _names(turn: Turn, word: str | None) -> bool:
    finds = (part for part in turn.sketch.postorder() if part.module in ("Find", "Exclude"))
    return turn.answer == word or any(part.text == word for part in finds)


def _subjects(sketch: Sketch) -> list[Sketch]:
    """The distinct attentions that a round asks about. An attention is its own subject."""
    if sketch.module in ("Exist", "Count", "Describe", "All", "Mostly", "Alike"):
        return [sketch.inputs[0]]
    if sketch.module == "Match":
        return [*sketch.inputs]
    if sketch.module == "Number" or sketch.module.isdecimal():
        return []
    below = [_subjects(part) for part in sketch.inputs]
    if all(found == [part] for found, part in zip(below, sketch.inputs, strict=True)):
        return [sketch]
    return [*dict.fromkeys(subject for found in below for subject in found)] or [SCENE]


def _conjuncts(sketch: Sketch) -> list[Sketch]:
    if sketch.module == "Exclude":
        return [sketch._replace(module="Find", inputs=()), call("Not", *sketch.inputs)]
    parts = sketch.operands("And")
    if len(parts) > 1:
        return [conjunct for part in parts for conjunct in _conjuncts(part)]
    return [] if sketch.module == "Scene" else parts


def _kind_of(part: Sketch) -> str:
    """An attribute's name, "place", "scope" or "relation". A fragment replaces its own kind."""
    if part.module in ("Find", "Refer"):
        return ATTRIBUTE_OF.get(part.text or "", "scope" if part.module == "Refer" else "word")
    if part.module in VALUES:
        return "number"
    if part.module in _PLACES:
        return "place"
    kinds = {*map(_kind_of, part.inputs)}
    if part.module == "Most":
        return "place" if kinds == {"place"} else "relation"
    return kinds.pop() if part.module in ("Or", "Not") and len(kinds) == 1 else "relation"


def _turned(asked: Sketch, fragment: Sketch) -> Sketch | None:
    """The question with another direction, if the fragment is only one: "and below?"."""
    bare = fragment.without_tokens()._replace(text=None)
    modules = {
        call("Relocate", _IT): ("Relocate", "Having"),
        call("Most", SCENE): ("Most",),
        call("Toward"): ("Relocate", "Having", "Most"),
    }.get(bare, ())
    found = {part for part in asked.postorder() if part.module in modules}
    if len(found) != 1:
        return None
    (old,) = found
    return _swapped(asked, old, old._replace(text=fragment.text, token=fragment.token))


def _swapped(sketch: Sketch, old: Sketch, new: Sketch) -> Sketch:
    if sketch == old:
        return new
    return sketch._replace(inputs=tuple(_swapped(part, old, new) for part in sketch.inputs))


def _marked(sketch: Sketch, source: Sketch) -> Sketch:
    """With a token on every part, which tells it from the parts of an earlier program."""
    token = source.token or 0
    return sketch.mapped(lambda part: part._replace(token=token) if part.token is None else part)


def _as_finds(sketch: Sketch) -> Sketch:
    return sketch.mapped(lambda s: s._replace(module="Find") if s.module == "Refer" else s)


def _is_most_of_them(sketch: Sketch) -> bool:
    return sketch.module == "Most" and sketch.inputs[0]._replace(token=None) == _THEM
