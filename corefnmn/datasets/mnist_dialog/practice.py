"""Practice dialogs: hand-written-style programs with their answers, for training images only.

The benchmark's questions never show the pool a caption, a round with several Finds, a Describe of
nothing, a Refer by background, or a long dialog. People write all of those, so Refer has to meet
them. The shapes here are few on purpose: composing them in new ways is left to the modules.

Ten rounds of each count the ten digits, since handwriting is the slowest thing to learn.
"""

from dataclasses import dataclass
from functools import cache
from random import Random

from corefnmn.datasets.mnist_dialog.truth import Scene, Truth
from corefnmn.text.digits import ATTRIBUTES, DIRECTIONS, PRONOUNS, WORDS
from nmn_lang.syntax.constructors import Exclude, Find, Refer, Relocate
from nmn_lang.syntax.tree import Caption, Node, Statement

STATEMENTS = 32


@dataclass(frozen=True)
class Drill:
    statement: Statement
    answer: str | None  # None for a caption
    scored: bool


def dialog(scene: Scene, rng: Random) -> list[Drill]:
    truth = Truth(scene)
    # Reading handwriting is the hard part, so somewhere in the dialog each digit is counted.
    census = dict(zip(rng.sample(range(1, STATEMENTS), 10), ATTRIBUTES["number"], strict=True))
    drills = []
    if rng.random() < 0.4:
        drills.append(Drill(Caption(rng.choice(_subjects())), None, False))
        truth.run(drills[0].statement)
    word = "it"
    while len(drills) < STATEMENTS:
        if len(drills) in census:
            statement = _round("Count", None, _find(census[len(drills)]))
        elif truth.referents and rng.random() < 0.6:
            if rng.random() < 0.8:  # else the same word again, which its last Refer did not name
                word = rng.choice(PRONOUNS if rng.random() < 0.35 else list(truth.referents))
            subject = _referring(word, rng.randrange(6), rng.choice(WORDS), rng.choice(DIRECTIONS))
            statement = _question_about(subject, truth, rng)
        else:
            statement = _question_about(rng.choice(_subjects()), truth, rng)
        # A Describe of no cell or of several has no true answer, yet a model will give one.
        heard = rng.choice(ATTRIBUTES[statement.text]) if statement.text else None
        answer = truth.run(statement, heard)
        drills.append(Drill(statement, answer or heard, answer is not None))
    return drills


def _question_about(subject: Node, truth: Truth, rng: Random) -> Node:
    if rng.random() < {0: 0.25, 1: 0.8}.get(truth.cells(subject).bit_count(), 0.05):
        return _round("Describe", rng.choice(list(ATTRIBUTES)), subject)
    return _round("Count" if rng.random() < 0.8 else "Exist", None, subject)


_find = cache(Find)


@cache
def _round(module: str, text: str | None, subject: Node) -> Node:
    return Node(module, (subject,), text)


@cache
def _referring(word: str, shape: int, other: str, side: str) -> Node:
    it = Refer(word)
    return (it, it, Relocate(side, it), it & Find(other), it | Find(other), Exclude(other, it))[
        shape
    ]


@cache
def _subjects() -> list[Node]:
    """A fixed stock of attentions without Refer, so that the programs are few enough to cache."""
    rng = Random(0)
    stock = []
    for _ in range(400):
        a, b, c, d, e = map(Find, rng.sample(WORDS, 5))
        stock += [a, b, a & b, c & d, a | b, ~(c & e), Relocate(rng.choice(DIRECTIONS), c)]
        stock += [(a | b) & ~c, (a | b | c) & (d | e)]
    return stock
