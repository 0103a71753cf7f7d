"""The small learned heads, which weigh the detector's, the VQA network's and the words' evidence.

Each is a softmax over candidate answers, of a weighted sum of named features. The weights are in
the model's heads.json, where they can be read. This needs no torch.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

Features = dict[str, float]
Weights = Mapping[str, Mapping[str, float]]  # by head, and then by feature
OTHER = ""  # the candidate that stands for every answer that is not among them
_LEAST = 1e-4


class Evidence(NamedTuple):
    """What one head is to weigh."""

    head: str
    candidates: dict[str, Features]


def for_yes(head: str, features: Features) -> Evidence:
    """The evidence for a yes or no, whose features all speak for yes."""
    return Evidence(head, {"yes": features | {"bias": 1}, "no": {}})


def weigh(evidence: Evidence, weights: Weights) -> dict[str, float]:
    """Each candidate's probability. A head that was never fitted takes the VQA network's word."""
    own = weights.get(evidence.head, {"vqa": 1})
    scores = {
        candidate: sum(own.get(name, 0) * value for name, value in features.items())
        for candidate, features in evidence.candidates.items()
    }
    highest = max(scores.values())
    total = sum(math.exp(score - highest) for score in scores.values())
    return {candidate: math.exp(score - highest) / total for candidate, score in scores.items()}


def log(probability: float) -> float:
    return math.log(probability + _LEAST)


def logit(probability: float) -> float:
    return log(probability) - log(1 - probability)


def log_odds(chances: Mapping[str, float]) -> float:
    """Of yes against no."""
    return log(chances.get("yes", 0)) - log(chances.get("no", 0))
