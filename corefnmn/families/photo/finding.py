"""From the detector's logits to the probability that each region is what a phrase names.

Two logistic regressions, which see no word, calibrate the detector. One asks whether the best
region is such a thing, from its logit, how much better a listed noun fits, its size, and how well
all nouns fit it. The other asks whether each further region is one more, and marks down boxes that
lie inside or around a better one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from corefnmn.backbones.embedders import Detector
from corefnmn.families.photo import nouns
from corefnmn.families.photo.attributes import COLOR
from corefnmn.families.photo.regions import Regions
from corefnmn.families.photo.settings import Settings
from corefnmn.nn.boxes import areas, shared_areas

# The detector gives "woman" a high logit on any person, and "red car" on any car. So such words
# are weighed against their rivals. The slopes and the bias were fitted to what captions say.
_CONTRAST_SLOPE, _COLOR_SLOPE, _COLOR_BIAS = 1.7, 3.2, 7.3
_MALE, _FEMALE = ("man", "boy"), ("woman", "girl")
_YOUNG, _GROWN = nouns.covered("child"), ("man", "woman")
_Nouns = tuple[str, ...]
# In each pair, the word means the nouns on the left, and not those on the right.
_PEOPLE: dict[str, list[tuple[_Nouns, _Nouns]]] = {
    "man": [(_MALE, _FEMALE)],
    "woman": [(_FEMALE, _MALE)],
    "child": [(_YOUNG, _GROWN)],
    "boy": [(_MALE, _FEMALE), (_YOUNG, _GROWN)],
    "girl": [(_FEMALE, _MALE), (_YOUNG, _GROWN)],
}
_COLOR_NOUNS = [f"{color} object" for color in COLOR.values]


class DetectorFeatures(NamedTuple):
    """What the two logistic regressions read."""

    logits: Tensor  # [N]
    present: Tensor  # [4] is the best region such a thing?
    further: Tensor  # [N, 5] if so, is this region another?


@dataclass(frozen=True)
class Finder:
    """Scores a photo's regions against noun phrases, with calibrated detector logits."""

    detector: Detector
    settings: Settings
    further: Tensor | None = None  # in place of the settings' weights, while they are being learned

    def find(self, regions: Regions, phrase: str) -> Tensor:
        """Each region's probability [N] of being `phrase`, as normalized by `nouns.phrase`."""
        color, _, rest = phrase.partition(" ")
        if phrase == nouns.ANYTHING or not len(regions):
            return torch.ones_like(regions.ground)
        if color in COLOR.values and not nouns.is_listed(phrase) and not rest.startswith("and "):
            chances = self.colors(regions)[:, COLOR.values.index(color)]
            colored = (_COLOR_SLOPE * chances + _COLOR_BIAS).sigmoid()
            return self.find(regions, rest or nouns.ANYTHING).minimum(colored)
        if phrase in _PEOPLE:
            contrasts = [_contrast(regions, *sides) for sides in _PEOPLE[phrase]]
            return torch.stack([self.find(regions, "person"), *contrasts]).amin(0)
        found = self.evidence(regions, phrase)
        weights = self.settings.further if self.further is None else self.further
        further = _regression(found.further, weights).index_fill(0, found.logits.argmax(), 1)
        return _regression(found.present, self.settings.present) * further

    def colors(self, regions: Regions) -> Tensor:
        """Each region's log-probability of each color, [N, colors]."""
        return regions.logits(self.detector.queries(_COLOR_NOUNS, keep=True)).log_softmax(1)

    def evidence(self, regions: Regions, phrase: str) -> DetectorFeatures:
        """The detector's logits for `phrase`, and the features that calibrate them."""
        own = regions.logits(self.detector.queries([phrase]))
        logits = torch.cat([own, regions.nouns[:, nouns.places(phrase)]], 1).amax(1)
        best, area = logits.argmax(), areas(regions.boxes)
        margin = (logits - regions.nouns.amax(1)).clamp(max=0)  # does another noun fit better?
        present = torch.stack([logits, margin, area.log().clamp(min=-9), regions.ground], 1)[best]
        shared = shared_areas(regions.boxes, regions.boxes) * (logits > logits[:, None])
        is_part, is_group = (shared / area[:, None]).amax(1) ** 3, (shared / area).amax(1) ** 3
        further = torch.stack([logits, margin, logits - logits[best], is_part, is_group], 1)
        return DetectorFeatures(logits, present, further)


def _contrast(regions: Regions, these: _Nouns, those: _Nouns) -> Tensor:
    """[N] the probability of one of these listed nouns, if it is one of these or those."""
    a, b = (regions.nouns[:, [*map(nouns.NOUNS.index, side)]].amax(1) for side in (these, those))
    return (_CONTRAST_SLOPE * (a - b)).sigmoid()


def _regression(features: Tensor, weights: tuple[float, ...] | Tensor) -> Tensor:
    vector = torch.as_tensor(weights).to(features)
    return (features @ vector[:-1] + vector[-1]).sigmoid()
