"""Model-written dialogs in which the talk moves on to another thing, for Refer to learn from.

In VisDial the talk mostly stays with the caption's subject. From that alone Refer would learn that
"it" is whatever "it" was before, even just after "is there a cat?" "yes".
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from corefnmn.families.photo import nouns, phrases
from corefnmn.families.photo.fitting.visdial_labels import LabelledDialog, LabelledSentence
from corefnmn.families.photo.wording import asks_yes_or_no
from corefnmn.parsing.labelling.labels import Reference
from corefnmn.parsing.labelling.words import FEMALE, MALE
from corefnmn.text.lexicon import split
from nmn_lang import Count, Describe, Exist, Find, Refer

Round = tuple[LabelledSentence, LabelledSentence]  # a question and its answer
_OF_THINGS = """what color {}, {} big, {} small, where {}, what {} made of, what kind {}, {} old,
    {} clean, {} white, how big {}, what shape {}, {} close, what {} doing, {} new, {} wooden"""
_OF_PEOPLE = "how old {}, what {} doing, {} tall, {} smiling, where {}, {} standing, {} young"
_VERBS = "holding", "carrying", "eating", "wearing", "sitting on", "riding"
_THINGS = [noun for noun in nouns.NOUNS if not nouns.is_a(noun, "person") and noun[-1] != "s"]


class _Topic(NamedTuple):
    pronoun: str
    noun: str

    @property
    def is_it(self) -> str:
        return f"{'are' if self.pronoun == 'they' else 'is'} {self.pronoun}"


def draw(real: Sequence[LabelledDialog], rng: Random) -> Iterator[LabelledDialog]:
    """Each starts on one thing, in its caption or its first round, and moves on once or twice.

    Half of the questions are from the `real` dialogs, so that no wording gives these away.
    """
    asked = defaultdict[str, list[str]](list)
    for question in (question for dialog in real for question, _ in dialog.rounds):
        if len(question.references) == 1 and not question.things:
            asked[question.references[0].text].append(question.text)
    for _ in range(len(real) // 3):
        topic = _any_topic(rng.choice(("it", "it", "it", "they", "he", "she")), rng)
        captioned = (topic.noun,) if rng.random() < 0.3 else ()
        rounds = [] if captioned else [_whether(topic, "yes")]
        for _ in range(rng.randint(1, 2)):
            rounds += [_about(topic, asked[topic.pronoun], rng) for _ in range(rng.randint(0, 2))]
            move, topic = _moving_on(topic, rng)
            rounds += [move, _about(topic, asked[topic.pronoun], rng)]
        yield LabelledDialog(LabelledSentence(" ".join(captioned), captioned), tuple(rounds))


def _any_topic(pronoun: str, rng: Random) -> _Topic:
    noun = rng.choice({"he": sorted(MALE), "she": sorted(FEMALE)}.get(pronoun, _THINGS))
    return _Topic(pronoun, nouns.plural(noun) if pronoun == "they" else noun)


def _moving_on(topic: _Topic, rng: Random) -> tuple[Round, _Topic]:
    """A round that names a new thing, and the topic after it. A denied thing does not become it."""
    new, owned = _any_topic(topic.pronoun, rng), _any_topic(rng.choice(("it", "it", "they")), rng)
    named, verb = LabelledSentence(owned.noun, (owned.noun,)), rng.choice(_VERBS)
    match rng.choice(("found", "found", "denied", "counted", "named", "answered", "affirmed")):
        case "denied":
            return _whether(new, "no"), topic
        case "counted" if new.pronoun == "they":
            asked = f"how many {new.noun}"
            return (LabelledSentence(asked, (new.noun,), Count(Find(new.noun))), _said("two")), new
        case "named":
            asked = f"where is the {new.noun}"
            program = Describe(asked, Find(new.noun))
            return (LabelledSentence(asked, (new.noun,), program), _said("outside")), new
        case "answered":
            return (_asking(f"what {topic.is_it} {verb}", topic), named), owned
        case "affirmed" if topic.pronoun in ("he", "she"):
            question = _asking(f"{topic.is_it} {verb} {owned.noun}", topic, owned.noun)
            return (question, _said("yes")), owned
    return _whether(new, "yes"), new


def _whether(topic: _Topic, answer: str) -> Round:
    asked = phrases.whether_there_is(phrases.of_find(topic.noun))
    return LabelledSentence(asked, (topic.noun,), Exist(Find(topic.noun))), _said(answer)


def _about(topic: _Topic, real: Sequence[str], rng: Random) -> Round:
    wordings = _OF_PEOPLE if topic.pronoun in ("he", "she") else _OF_THINGS
    asked = rng.choice(wordings.split(",")).strip().format(topic.is_it)
    asked = " ".join(split(rng.choice(real))) if real and rng.random() < 0.5 else asked
    is_yes_or_no = asks_yes_or_no(asked)
    return _asking(asked, topic), _said(rng.choice(("yes", "no")) if is_yes_or_no else "white")


def _asking(question: str, topic: _Topic, *things: str) -> LabelledSentence:
    program, reference = (
        Describe(question, Refer(topic.pronoun)),
        Reference(topic.pronoun, 0, topic.noun),
    )
    return LabelledSentence(question, things, program, (reference,))


def _said(answer: str) -> LabelledSentence:
    return LabelledSentence(answer, ())
