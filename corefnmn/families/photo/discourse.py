"""What one dialog has said so far: the words of its maps, its answers, and what it has mentioned.

The modules read and add to this as they run. It holds no tensor.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from corefnmn.families.photo import nouns, phrases
from corefnmn.families.photo.heads import Evidence
from corefnmn.families.photo.phrases import Phrase
from corefnmn.parsing.labelling.words import DENIALS
from corefnmn.text.lexicon import split
from nmn_lang.compiler.lowering import Dag, Entry, Step
from nmn_lang.signatures import is_built_in

Source = Literal["caption", "subject", "question", "answer"]
ThingFinder = Callable[[str], Sequence[str]]  # the phrases of a text that name things


class Mention(NamedTuple):
    """Something that a pronoun may stand for. An entry of the pool may hold several."""

    entry: int
    round: int
    source: Source
    order: int  # among those of its source and round
    phrase: Phrase
    has_map: bool  # whether the entry's map is of it; else it has to be found by its words
    is_denied: bool  # its round asked whether it is there, and the answer was no
    first_round: int | None = None  # where its words stand, if a later round has taken it up

    @property
    def named_in(self) -> int:
        return self.round if self.first_round is None else self.first_round


@dataclass
class Discourse:
    """One dialog. Steps and rounds are numbered as in its own DAG."""

    dag: Dag
    things_in: ThingFinder
    true_answers: Sequence[str | None] | None = None  # to hear in place of the model's own
    replaced: Collection[int] = ()  # the steps whose maps the user has given
    referents: dict[int, Mention] = field(default_factory=dict)  # of each Refer that has run
    answers: dict[int, str] = field(default_factory=dict)  # of each round that has run
    # The words of each Describe's columns, by its step; by its text for those of a Same.
    columns: dict[int | str, tuple[str, ...]] = field(default_factory=dict)
    evidence: dict[tuple[int, str], Evidence] = field(default_factory=dict)  # by step and head

    def __post_init__(self) -> None:
        self._phrases: dict[int, Phrase] = {}
        self._mentions: dict[int, list[Mention]] = {}  # by entry
        self.last_steps = [turn.step for turn in self.dag.turns if turn.kind == "round"]
        self.has_caption = any(turn.kind == "caption" for turn in self.dag.turns)

    def go_on_from(self, earlier: "Discourse") -> None:
        """Take over what a shorter program has run. That stays as it is, for `undo`."""
        for table in ("referents", "answers", "columns", "evidence", "_phrases", "_mentions"):
            getattr(self, table).update(getattr(earlier, table))

    def hear(self, round_: int | None, answer: str) -> None:
        """Note the answer of a step, if it ends a round."""
        if round_ is not None:
            self.answers[round_] = answer

    def phrase(self, index: int) -> Phrase:
        """The words of an attention step. Every Refer under it must have run."""
        if index not in self._phrases:
            phrase = self._phrase_of(self.dag.steps[index], index)
            is_replaced = index in self.replaced
            self._phrases[index] = Phrase(stale_noun=phrase.noun) if is_replaced else phrase
        return self._phrases[index]

    def _phrase_of(self, step: Step, index: int) -> Phrase:
        text = " ".join(split(step.text or ""))
        if not is_built_in(step.signature):
            return Phrase()
        if step.module == "Find":
            return phrases.of_find(text)
        if step.module == "Scene":
            return phrases.EVERYTHING
        if step.module == "Refer":
            phrase = self.referents[index].phrase if index in self.referents else Phrase()
            referents = ((text, phrase.noun),) if nouns.pronoun(text) else ()
            return replace(phrase, referents=referents)
        if step.module == "Not" and self.dag.steps[step.inputs[0]].module == "Refer":
            return phrases.OTHERS if self.phrase(step.inputs[0]).noun else Phrase()
        return phrases.composed(step.module, text, [*map(self.phrase, step.inputs)])

    def answer(self, round_: int) -> str:
        """A round's answer as the pool hears it. It is empty for the caption, or if not known."""
        if not 0 < round_ <= len(self.last_steps):
            return ""
        if self.true_answers is not None:
            return self.true_answers[round_ - 1] or ""
        return self.answers.get(round_, "")

    def mentions(self, before_round: int) -> list[Mention]:
        """All that the pool holds when this round starts."""
        found = []
        for place, entry in enumerate(self.dag.pool):
            if entry.is_subject and entry.round < before_round:
                if place not in self._mentions:
                    self._mentions[place] = list(self._mentions_of_turn(place, entry))
                found += self._mentions[place]
        return found

    def caption_names(self, text: str) -> bool:
        """Whether the caption has a Find of this text, which it does not negate."""
        return nouns.phrase(text) in (nouns.phrase(m.phrase.words) for m in self.mentions(1))

    def mention_of(self, entry: int) -> Mention:
        """An entry of the pool itself, whatever else its turn mentions."""
        round_, step = self.dag.pool[entry][:2]
        return Mention(entry, round_, "subject", 0, self.phrase(step), True, False)

    def question(self, round_: int) -> str:
        """The texts of a round's Describes and Filters: the context of a pronoun in it."""
        entry = next((e for e in self.dag.pool if e.is_subject and e.round == round_), None)
        steps = [self.dag.steps[index] for index in self.dag.mentions(entry)] if entry else []
        described = [step.text for step in steps if step.module == "Describe"]
        return " ".join(filter(None, described or [step.text for step in steps]))

    def _mentions_of_turn(self, place: int, subject: Entry) -> Iterator[Mention]:
        """Its subject, its other Refers and Finds, and what its Describe's text and answer name."""
        round_, answer, steps = subject.round, self.answer(subject.round), self.dag.steps
        last = steps[self.last_steps[round_ - 1] if round_ else subject.step]
        asked = (last.text or "") if last.module == "Describe" else ""
        is_open = bool(asked) and phrases.is_sentence(asked)
        is_no = not DENIALS.isdisjoint(split(answer)[:3])
        answered = self._things(answer) if is_open or self.true_answers else []
        answered = [] if "name" in split(asked) else answered  # "John" is no thing to look for
        own, heads = self.phrase(subject.step), set[str]()

        def new(mention: Mention) -> Iterator[Mention]:
            """Each noun is mentioned once in a turn."""
            if mention.phrase.head not in heads:
                yield mention._replace(order=len(heads))
                heads.add(mention.phrase.head)

        is_background = bool(asked) and (answered or steps[subject.step].module in ("Scene", "Or"))
        taken_up = [  # by pronouns
            referent._replace(
                round=round_,
                source="subject",
                phrase=self.phrase(index),
                first_round=referent.named_in,
            )
            for index in subject.written
            if (referent := self.referents.get(index)) and nouns.pronoun(steps[index].text or "")
        ]
        if round_ and (own.noun or not is_background):
            is_denied = is_no and not asked and not own.referents
            referents = filter(None, map(self.referents.get, subject.written))
            first = next((m.named_in for m in referents if m.phrase.noun == own.noun), None)
            yield from new(Mention(place, round_, "subject", 0, own, True, is_denied, first))
        for mention in taken_up:
            yield from new(mention)
        source: Source = "question" if round_ else "caption"
        for index, entry in self._finds(subject):
            yield from new(
                Mention(entry, round_, source, 0, self.phrase(index), True, is_no and not asked)
            )
        for phrase in self._things(asked) if is_open else ():
            yield from new(Mention(place, round_, source, 0, phrase, False, is_no))
        if not heads and not round_:  # a caption such as ~Find[dog]
            yield Mention(place, round_, source, 0, own, True, False)
        for order, phrase in enumerate(answered):
            yield Mention(place, round_, "answer", order, phrase, False, False)

    def _things(self, text: str) -> list[Phrase]:
        return [phrase for phrase in map(phrases.of_find, self.things_in(text)) if phrase.noun]

    def _finds(self, subject: Entry) -> list[tuple[int, int]]:
        """The step and the entry of each Find of a turn, but for those that it negates."""
        steps = self.dag.steps
        negated = {steps[i].inputs[0] for i in subject.written if steps[i].module == "Not"}
        entries = {e.step: place for place, e in enumerate(self.dag.pool) if not e.is_subject}
        mentioned = self.dag.mentions(subject)
        return [
            (step, entries[step]) for step in mentioned if step in entries and step not in negated
        ]
