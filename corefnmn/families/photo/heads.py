"""The small learned heads, which weigh the detector's, the VQA network's and the words' evidence.

Each is a softmax over candidate answers, of a weighted sum of named features. The weights are in
the model's heads.json, where they can be read. This needs no torch.

They are fitted by likelihood, so a confidence estimates how often such an answer is right. The
prior on what people answer counts only after a caption: VisDial's questioners had read the caption
and not seen the picture, so there the wording alone says much.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

Features = dict[str, float]
Weights = Mapping[str, Mapping[str, float]]  # by head, and then by feature
OTHER = ""  # the candidate that stands for every answer that is not among them
LEAST = 1e-4  # is added to a probability before its logarithm is taken


class Evidence(NamedTuple):
    """What one head is to weigh."""

    head: str
    candidates: dict[str, Features]


def for_yes(head: str, features: Features) -> Evidence:
    """The evidence for a yes or no, whose features all speak for yes."""
    return Evidence(head, {"yes": features, "no": {}})


def with_case(features: Features, case: str) -> Features:
    """Each feature twice, so that a case learns how its weights differ from the common ones."""
    return features | {f"{name}, {case}": value for name, value in features.items()}


def scores(evidence: Evidence, weights: Weights) -> dict[str, float]:
    """Each candidate's logit. A head that was never fitted takes the VQA network's word."""
    own = weights.get(evidence.head, {"vqa": 1, "other": -math.inf})
    return {
        candidate: sum(own.get(name, 0) * value for name, value in features.items())
        for candidate, features in evidence.candidates.items()
    }


def weigh(evidence: Evidence, weights: Weights) -> dict[str, float]:
    """Each candidate's probability."""
    logits = scores(evidence, weights)
    highest = max(logits.values())
    total = sum(math.exp(score - highest) for score in logits.values())
    return {candidate: math.exp(score - highest) / total for candidate, score in logits.items()}


def log(probability: float) -> float:
    return math.log(probability + LEAST)


def logit(probability: float) -> float:
    return log(probability) - log(1 - probability)


def log_odds(chances: Mapping[str, float]) -> float:
    """Of yes against no."""
    return log(chances.get("yes", 0)) - log(chances.get("no", 0))
