"""Describe: candidates ranked on the attended region."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from corefnmn.families.photo import attributes, nouns
from corefnmn.families.photo.attributes import CHOICE, COLOR, KIND, Question
from corefnmn.families.photo.scene import Scene, scene_of
from nmn_lang.backend.calls import Calls

ANSWERS = len(nouns.NOUNS) + 1  # the most that a round may have
LEAST = 0.1  # with no region over this, there is nothing to describe
_TIED = 0.1


def attended(a: Tensor) -> int | None:
    """The region that the map `a` picks, or None if the map is nearly empty.

    Of the regions that tie for the highest value, it is the one that the detector is surest of.
    """
    return int((a >= a.max() * (1 - _TIED)).int().argmax()) if a.max() >= LEAST else None


class Describe(nn.Module):
    """What is its color? A softmax over the candidates, for one region."""

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        scene, texts = scene_of(calls)
        return torch.stack([_probabilities(scene, *call) for call in zip(texts, a, strict=True)])


def _probabilities(scene: Scene, text: str, a: Tensor) -> Tensor:
    asked, region = attributes.question(text), attended(a)
    assert asked is not None
    if region is None:
        chances = pad(a.new_ones(1), (len(asked.answers) - 1, 0))
    else:
        logits = _logits(scene, asked, region)
        if asked.supposed is not None:  # against its best rival
            own = torch.tensor([c == asked.supposed for c in asked.candidates], device=a.device)
            logits = torch.stack([logits[own].max(), logits[~own].max()])
        chances = logits.softmax(0)
    return pad(chances, (0, ANSWERS - len(chances)))


def _logits(scene: Scene, asked: Question, region: int) -> Tensor:
    attribute, candidates = asked.attribute, asked.candidates
    if attribute is KIND:
        if not asked.is_choice:
            return scene.regions.nouns[region, [*map(nouns.NOUNS.index, candidates)]]
        found = (scene.finder.evidence(scene.regions, nouns.phrase(c)) for c in candidates)
        return torch.stack([evidence.logits[region] for evidence in found])
    describer, crop = scene.describer(), scene.crop(region)
    if attribute is CHOICE:  # "open door"
        name = scene.names[region]
        return (
            describer.embed_texts([attribute.prompt.format(f"{c} {name}") for c in candidates])
            @ crop
        )
    logits = describer.embed_texts_cached([*map(attribute.prompt.format, attribute.values)]) @ crop
    if attribute is COLOR:  # the detector's opinion leaves out the box's background
        logits = logits + scene.finder.colors(scene.regions)[region]
    return logits[[*map(attribute.values.index, candidates)]]
