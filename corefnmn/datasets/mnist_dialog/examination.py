"""A scene's dialogs with their true maps, and more rounds that reach what those never ask."""

from collections.abc import Sequence
from random import Random

import numpy as np

from corefnmn.datasets.ground_truth import Cells, GroundTruth, derive_ground_truth
from corefnmn.datasets.mnist_dialog.truth import Scene, Truth
from corefnmn.text.digits import CELLS, DIRECTIONS, WORDS
from nmn_lang.syntax.constructors import Count, Find, Relocate
from nmn_lang.syntax.tree import Node


def ground_truth(
    scene: Scene, rounds: Sequence[Node], distances: Sequence[int] | None = None
) -> GroundTruth:
    truth, answers, known = Truth(scene), [], []
    for round_ in rounds:
        known.append(dict(truth.referents))
        answers.append(truth.run(round_) or "")

    def cells(number: int, tree: Node) -> Cells:
        truth.referents = known[number - 1]
        return np.array(truth.cells(tree) >> np.arange(CELLS) & 1, bool)

    return derive_ground_truth(rounds, answers, cells, distances)


def survey(rng: Random) -> list[Node]:
    """Every word, large counts, Or, and Relocate of many cells."""
    a, b, c, d = map(Find, rng.sample(WORDS, 4))
    subjects = [*map(Find, WORDS), ~a, a | b, ~(c | d), Relocate(rng.choice(DIRECTIONS), c)]
    return list(map(Count, subjects))
