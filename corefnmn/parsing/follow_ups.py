"""Completes a question that leaves words out, such as "how many?", from the rounds before it."""

from collections.abc import Sequence, Set

from corefnmn.core.sketch import (
    ASKED,
    FOLLOW_UPS,
    SCENE,
    Sketch,
    UnclearError,
    all_of,
    any_of,
    call,
)
from corefnmn.parsing import fragments
from corefnmn.parsing.turns import (
    COMPARING_ATTRIBUTES,
    IT,
    THEM,
    Turn,
    conjuncts,
    kind_of,
    kinds_in,
    pinned,
    reused,
    subjects,
)
from corefnmn.text.digits import ATTRIBUTES

_OF_A_GROUP = ("Most", "All", "Alike")
_LINES = {"left": "Column 1", "right": "Column 4", "top": "Row 1", "bottom": "Row 4"}


def needs_the_dialog(sketch: Sketch, shorthands: Set[str]) -> bool:
    """Whether the program for a sketch depends on the earlier rounds, whatever they were."""
    incomplete = FOLLOW_UPS & shorthands
    return has_an_inner_pronoun(sketch) or any(
        part.module in incomplete or part.text == ASKED or _is_of_them(part)
        for part in sketch.postorder()
    )


def has_an_inner_pronoun(sketch: Sketch) -> bool:
    """Whether it is like "is the 5 the same color as the digit above it?", where "it" is the 5."""
    if sketch.module != "Match":
        return False
    named, neighbor = sketch.without_tokens().inputs
    return (
        neighbor.module == "Relocate" and neighbor.inputs == (IT,) and IT not in named.postorder()
    )


class FollowUp:
    """Completes one question's sketch. `is_guess` then says if another reading is nearly as good.

    The parts that come from the question have tokens, and those from earlier rounds have none.
    """

    def __init__(self, turns: Sequence[Turn], words: Sequence[str]) -> None:
        self._turns, self._words = turns, words
        self.is_guess = False

    def completed(self, sketch: Sketch) -> Sketch:
        """The sketch without follow-up shorthands, or else `UnclearError`."""
        if sketch.module == "Again":
            return self._again(sketch.inputs[0])
        if has_an_inner_pronoun(sketch):
            self.is_guess = bool(self._turns)  # "it" may also be from an earlier round
            named, neighbor = sketch.inputs
            sketch = sketch._replace(inputs=(named, neighbor._replace(inputs=(named,))))
        if self._turns and (whole := self._whole_question(sketch)):
            return whole
        return self._part(sketch)

    @property
    def _last(self) -> Turn:
        if not self._turns:
            raise UnclearError("it leaves words out, and no round before it supplies them")
        return self._turns[-1]

    def _reused(self, sketch: Sketch) -> Sketch:
        return reused(sketch, self._turns)

    def _says(self, *words: str) -> bool:
        return any(word in self._words for word in words)

    # Whole questions

    def _whole_question(self, sketch: Sketch) -> Sketch | None:
        """The reading of a question that means something special after the last round."""
        last, about = self._last, [part.without_tokens() for part in sketch.inputs]
        if sketch.module == "Exist" and about == [call("Others")]:
            self.is_guess = True
            if last.sketch.module != "Count":  # "is there a 4?" "any others?"
                return self._another(self._kind())
        elif sketch.module == "Exist" and last.sought_one:  # "is there a 4?" "any other 4's?"
            if {*conjuncts(about[0])} == {*conjuncts(last.subject), call("Not", IT)}:
                return self._another(self._kind())
        elif sketch.module == "Count" and last.sketch.module in ("All", "Mostly"):
            return self._count_after_all(about[0])
        elif sketch.module == "Describe" and about == [IT] and not self._says("it", "its"):
            return self._in_another_attribute(sketch)
        return None

    def _count_after_all(self, counted: Sketch) -> Sketch | None:
        """After "are all the 4's red?", "how many aren't?" counts the 4's that are not red."""
        if counted != call("Others") or not self._says("not", "arent", "dont"):
            return None
        group, predicate = self._last.sketch.inputs
        return call("Count", self._reused(all_of([group, call("Not", predicate)])))

    def _in_another_attribute(self, describe: Sketch) -> Sketch | None:
        """After "are they the same color?", "and the background?" is a comparison too."""
        asked = self._last.sketch
        comparisons = [part for part in asked.postorder() if part.module in COMPARING_ATTRIBUTES]
        if len(comparisons) != 1 or asked.module == "Describe" or self._says("is", "whats"):
            return None
        (old,) = comparisons
        new = old._replace(text=describe.text, token=describe.token)
        return self._replaced(fragments.Replacement(old, new, is_guess=True))

    def _again(self, fragment: Sketch) -> Sketch:
        """The last question, with the fragment in the place of its counterpart."""
        asked = self._last.sketch
        if self._last.is_caption:
            raise UnclearError("it leaves words out, and no question before it supplies them")
        if turned := fragments.other_direction(asked, fragment, self._words):
            return self._replaced(turned)
        if fragment.module == "Most" and fragment.inputs[0].module == "Scene":  # "and on top?"
            module, text = _LINES[fragment.text or ""].split()
            fragment = Sketch(module, text, token=fragment.token)
        is_whole_subject = any(p.module in ("Subject", "Others") for p in fragment.postorder())
        fragment = fragment.mapped(lambda part: SCENE if part.module == "Implied" else part)
        fragment = _as_new(self._part(fragment), fragment.token or 0)
        if is_whole_subject:  # "just the red ones", "and the rest?"
            first, *others = subjects(asked)
            return self._replaced(fragments.Replacement(first, fragment, is_guess=bool(others)))
        return self._replaced(fragments.counterpart(asked, fragment, self._words))

    def _replaced(self, replacement: fragments.Replacement) -> Sketch:
        self.is_guess |= replacement.is_guess
        return self._reused(replacement.applied(self._last.sketch))

    # Parts of a question

    def _part(self, sketch: Sketch) -> Sketch:
        if sketch.text == ASKED:
            sketch = sketch._replace(text=self._asked_attribute())
        if _is_of_them(sketch) and self._turns:
            rest = map(self._part, sketch.inputs[1:])
            return sketch._replace(inputs=(self._group(sketch.module), *rest))
        if sketch.module == "And" and sketch.operands("And")[0].module == "Implied":
            said = all_of(map(self._part, sketch.operands("And")[1:]))
            return all_of([*conjuncts(self._implied(said)), *said.operands("And")])
        if sketch.module in ("All", "Mostly") and sketch.inputs[0].module == "Implied":
            said = self._part(sketch.inputs[1])
            return sketch._replace(inputs=(self._implied(said), said))
        sketch = sketch._replace(inputs=tuple(map(self._part, sketch.inputs)))
        match sketch.module:
            case "Refer" if sketch.text == "it" and self._turns:
                return self._it(sketch)
            case "Subject":
                return self._subject()
            case "Both":
                return self._both()
            case "Former" | "Latter":
                return self._counted_pair()[sketch.module == "Latter"]
            case "Implied":
                return self._implied(SCENE)
            case "Others":
                return self._others()
            case "Kind":
                return self._kind()
            case "Another":
                return self._another(sketch.inputs[0])
            case "Toward":
                return self._toward(sketch)
        return sketch

    def _it(self, refer: Sketch) -> Sketch:
        """After "is the 5 red?", "it" is the 5 even if the answer was no."""
        last = self._last
        if last.topic is None:
            return refer
        self.is_guess |= last.sketch.module == "Match"
        try:
            return pinned(last.topic, self._turns[:-1])
        except UnclearError:
            return refer

    def _asked_attribute(self) -> str:
        """What "the same" is the same in. With no attribute in the air, it is the number."""
        parts = self._last.sketch.postorder() if self._turns else ()
        asked = [p.text for p in parts if p.module in ("Describe", *COMPARING_ATTRIBUTES)]
        self.is_guess |= len(asked) != 1 or self._says("and", "as")
        return (asked[-1] if asked else None) or "number"

    def _subject(self) -> Sketch:
        """What "how many?" counts. Unlike a Refer, it does not pass over an empty round."""
        if not self._turns:
            return THEM
        last = self._last
        self.is_guess |= len(subjects(last.sketch)) > 1 or last.sketch.module in ("All", "Mostly")
        is_in_the_pool = last.sketch.module in ("Exist", "Count", "Describe") and not last.is_empty
        return THEM if is_in_the_pool else self._reused(last.subject)

    def _parallel_subjects(self) -> list[Sketch]:
        """The subjects of the latest rounds that asked alike: "how many 2's?" "and 3's?"."""
        last, found = self._last, list[Sketch]()
        for place, turn in reversed(list(enumerate(self._turns))):
            is_alike = turn.is_of_one_digit or kinds_in(turn.subject) == kinds_in(last.subject)
            narrows = found and THEM in conjuncts(self._turns[place + 1].subject)
            if narrows or not is_alike or turn.sketch.module != last.sketch.module:
                break
            found.insert(0, pinned(turn.subject, self._turns[:place]))
        return list(dict.fromkeys(found))

    def _both(self) -> Sketch:
        """What "how many altogether?" counts."""
        parallel = self._parallel_subjects()
        if len(parallel) < 2:
            self.is_guess |= self._last.sketch.module != "Exist"
            return self._subject()
        self.is_guess |= len(parallel) > 2
        return any_of(parallel)

    def _counted_pair(self) -> list[Sketch]:
        """What "fewer?" compares: the two sides of the last comparison, or the last two counts."""
        last = self._last
        sides = subjects(last.sketch)
        if len(sides) == 2 and any(part.module == "Count" for part in last.sketch.postorder()):
            return [pinned(side, self._turns[:-1]) for side in sides]
        parallel = self._parallel_subjects()
        if last.sketch.module != "Count" or len(parallel) < 2:
            raise UnclearError("it compares two things, and the dialog does not say which")
        self.is_guess |= len(parallel) > 2 or not self._says("same", "equal", "as", "tied")
        return parallel[-2:]

    def _group(self, module: str) -> Sketch:
        """Who "they" are in "the leftmost of them" or "are they the same color?"."""
        last = self._last
        is_of_one = last.is_of_one_digit
        if module == "Most" and is_of_one:  # "the leftmost 4", and then "the rightmost one"
            ranked = pinned(last.subject, self._turns[:-1])
            self.is_guess |= ranked.module != "Most"
            return ranked.inputs[0] if ranked.module == "Most" else SCENE
        if is_of_one or last.sought_one:  # "the 4", "the 5", and then "they"
            parallel = self._parallel_subjects()
            self.is_guess |= is_of_one != (len(parallel) == 2)
            return any_of(parallel[-2:]) if len(parallel) > 1 else THEM
        return THEM

    def _implied(self, said: Sketch) -> Sketch:
        """After "how many 4's?", "how many are red?" is of them, and "how many are 5's?" is not."""
        if not self._turns or len(subjects(self._last.sketch)) > 1:
            return SCENE
        last, parts = self._last, conjuncts(self._last.subject)
        kept = [part for part in parts if kind_of(part) not in kinds_in(said)]
        if last.is_of_one_digit:
            self.is_guess |= len(kept) < len(parts) > 1  # "the red 4", and then "the blue one"
            return SCENE
        scope = self._subject() if parts and kept == parts else self._reused(all_of(kept))
        self.is_guess |= scope != SCENE
        return scope

    def _others(self) -> Sketch:
        """After "how many of them are red?", the others are also of them."""
        if not self._turns:
            return call("Not", THEM)
        last, parts = self._last, conjuncts(self._last.subject)
        if len(parts) > 1 and self._says("not", "arent", "dont"):  # "how many 4's are red?"
            self.is_guess |= len(parts) > 2
            return self._reused(all_of([*parts[:-1], call("Not", parts[-1])]))
        self.is_guess |= last.sketch.module != "Count" or len(parts) > 1
        scope = self._reused(THEM) if THEM in parts and len(parts) > 1 else SCENE
        return all_of([scope, call("Not", self._subject())])

    def _kind(self) -> Sketch:
        """What "another one" is another of."""
        last = self._last
        if last.sketch.module in ("Exist", "Count"):
            return self._reused(last.subject)
        if last.sketch.module == "Is" and not last.is_empty:  # "is it a 4?" "yes"
            self.is_guess = True
        subject = pinned(last.subject, self._turns[:-1])
        named = subject.inputs[0] if subject.module == "Most" else subject
        described = [part for part in conjuncts(named) if kind_of(part) in ATTRIBUTES]
        if described:
            self.is_guess |= len(described) > 1
            return all_of(described)
        if last.sketch.module == "Describe":  # "what is in the top left?" "is there another one?"
            return any_of([THEM, call("Like", THEM, text=last.sketch.text)])
        raise UnclearError("the round before it does not say what it is another of")

    def _another(self, sought: Sketch) -> Sketch:
        """After "is there a 4?", "it" is every 4, so another one means more than one."""
        if self._turns and self._last.sketch.module == "Exist":
            found = self._reused(self._last.subject)
            if {*conjuncts(found)} == {*conjuncts(sought.without_tokens())}:
                return call("Greater", call("Count", sought), call("Number", text="1"))
        it = self._it(IT) if self._turns else IT
        if sought.module == "Find":
            return call("Exist", sought._replace(module="Exclude", inputs=(it,)))
        return call("Exist", all_of([sought, call("Not", it)]))

    def _toward(self, sketch: Sketch) -> Sketch:
        """After one digit, "the one on the left" is its neighbor; after several, the leftmost."""
        if self._turns and self._last.is_of_one_digit:
            self.is_guess = True
            return sketch._replace(module="Relocate", inputs=(IT,))
        return sketch._replace(module="Most", inputs=(THEM if self._turns else SCENE,))


def _is_of_them(sketch: Sketch) -> bool:
    return sketch.module in _OF_A_GROUP and (
        sketch.inputs[0].without_tokens() in (THEM, call("Subject"))
    )


def _as_new(sketch: Sketch, token: int) -> Sketch:
    """With a token on every part, which tells it from the parts of an earlier program."""
    return sketch.mapped(lambda part: part._replace(token=token) if part.token is None else part)
