"""The benchmark's dialogs: five types of question, each with its gold program.

    Qa  are there [any] NP [in the image / among them]
    Qb  how many NP are there [in the image / among them]
    Qc  what is the ATTRIBUTE of {it, the digit, the 4, the blue digit}
    Qd  what is the ATTRIBUTE of the digit {above, below, at the left of, at the right of} it
    Qe  are there {other, more, any more} NP

NP is like "4's", "brown digits", "digits in a salmon background" or "digits with a stroke".
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from random import Random

from corefnmn.datasets.mnist_dialog.truth import Scene, Truth, moved
from corefnmn.text.digits import ATTRIBUTE_OF, ATTRIBUTES, DIRECTIONS, WORDS
from nmn_lang.syntax.constructors import Count, Describe, Exclude, Exist, Find, Refer, Relocate
from nmn_lang.syntax.tree import Node

ROUNDS = 10
TYPES = ("Qa", "Qb", "Qc", "Qd", "Qe")  # exist, count, attribute, neighbour, other

_ATTRIBUTE_WORDING = {name: name for name in ATTRIBUTES} | {"background": "background color"}
_DIRECTION_WORDING = {side: side for side in DIRECTIONS} | {
    side: f"at the {side} of" for side in ("left", "right")
}
_NAMEABLE = (*ATTRIBUTES["number"], *ATTRIBUTES["color"])  # "the 4", "the blue digit"


@dataclass(frozen=True)
class Question:
    type: str
    text: str
    program: Node
    refers_by: str | None  # the text of its Refer


@dataclass(frozen=True)
class Exchange:
    question: Question
    answer: str
    distance: int  # rounds back to the referent; 0 if the question has no Refer


def dialog(scene: Scene, rng: Random) -> list[Exchange]:
    truth = Truth(scene)
    exchanges: list[Exchange] = []
    while len(exchanges) < ROUNDS:
        question = rng.choice(_ASKERS)(truth, rng)
        if question is None or (exchanges and question.program == exchanges[-1].question.program):
            continue
        word = question.refers_by
        distance = truth.round - truth.referents[word].round if word else 0
        answer = truth.run(question.program)
        assert answer is not None
        exchanges.append(Exchange(question, answer, distance))
    return exchanges


# Each asker gives a question, or None if the dialog so far leaves no room for its kind.


def _in_the_image(truth: Truth, rng: Random) -> Question | None:
    if "it" in truth.referents and rng.random() < 0.5:
        return None  # stay with the subject more often than not
    return _how_many_or_any(rng.choice(WORDS), rng.random() < 0.6, False, rng.randrange(4))


def _among_them(truth: Truth, rng: Random) -> Question | None:
    them = _focus(truth)
    if them.bit_count() < 2:
        return None
    word = rng.choice([word for word in WORDS if them & ~truth.scene.found[word]])
    return _how_many_or_any(word, rng.random() < 0.6, True, rng.randrange(2))


def _of_it(truth: Truth, rng: Random) -> Question | None:
    if _focus(truth).bit_count() != 1:
        return None
    return _attribute(rng.choice(list(ATTRIBUTES)), "it", rng.choice(("it", "the digit")), True)


def _of_a_named_digit(truth: Truth, rng: Random) -> Question | None:
    found, refers = truth.scene.found, truth.round > 1
    meant = {word: r.subject for word, r in truth.referents.items()} if refers else found
    words = [w for w in _NAMEABLE if meant.get(w, 0).bit_count() == 1 and meant[w] & found[w]]
    if not words:
        return None
    word = rng.choice(words)
    attribute = rng.choice([name for name in ATTRIBUTES if name != ATTRIBUTE_OF[word]])
    phrase = f"the {word}" if word.isdigit() else f"the {word} digit"
    return _attribute(attribute, word, phrase, refers)


def _of_a_neighbour(truth: Truth, rng: Random) -> Question | None:
    it = _focus(truth)
    if it.bit_count() != 1:
        return None
    side = rng.choice([side for side in DIRECTIONS if moved(it, side)])
    return _neighbour(rng.choice(list(ATTRIBUTES)), side)


def _other(truth: Truth, rng: Random) -> Question | None:
    it = _focus(truth)
    shared = [word for word in WORDS if it and not it & ~truth.scene.found[word]]
    if not shared or rng.random() < 0.5:
        return None
    return _others(rng.choice(shared), rng.choice(("other", "more", "any more")))


_ASKERS: tuple[Callable[[Truth, Random], Question | None], ...] = (
    *(_in_the_image, _among_them, _among_them, _among_them),
    *(_of_it, _of_a_named_digit, _of_a_neighbour, _other),
)


def _focus(truth: Truth) -> int:
    return truth.referents["it"].subject if "it" in truth.referents else 0


def _noun_phrase(word: str) -> str:
    if word == "stroke":
        return "digits with a stroke"
    if ATTRIBUTE_OF[word] == "background":
        return f"digits in a {word} background"
    return f"{word}'s" if word.isdigit() else f"{word} digits"


@cache
def _how_many_or_any(word: str, counting: bool, among: bool, wording: int) -> Question:
    subject = Refer("them") & Find(word) if among else Find(word)
    where = " among them" if among else " in the image" if wording < 2 else ""
    refers_by = "them" if among else None
    if counting:
        text = f"how many {_noun_phrase(word)} are there{where}?"
        return Question("Qb", text, Count(subject), refers_by)
    text = f"are there {'any ' if wording % 2 else ''}{_noun_phrase(word)}{where}?"
    return Question("Qa", text, Exist(subject), refers_by)


@cache
def _attribute(attribute: str, word: str, phrase: str, refers: bool) -> Question:
    text = f"what is the {_ATTRIBUTE_WORDING[attribute]} of {phrase}?"
    program = Describe(attribute, Refer(word) if refers else Find(word))
    return Question("Qc", text, program, word if refers else None)


@cache
def _neighbour(attribute: str, side: str) -> Question:
    text = (
        f"what is the {_ATTRIBUTE_WORDING[attribute]} of the digit {_DIRECTION_WORDING[side]} it?"
    )
    return Question("Qd", text, Describe(attribute, Relocate(side, Refer("it"))), "it")


@cache
def _others(word: str, other: str) -> Question:
    text = f"are there {other} {_noun_phrase(word)}?"
    return Question("Qe", text, Exist(Exclude(word, Refer("it"))), "it")
