"""A Describe whose text has fixed candidates: an attribute, choices, or a value to confirm."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from corefnmn.families.photo import heads, nouns, phrases
from corefnmn.families.photo.attributes import CHOICE, COLOR, KIND, NOTHING, Question
from corefnmn.families.photo.dialog_scene import Call, DialogScene
from corefnmn.families.photo.distribution import Distribution, certain
from corefnmn.families.photo.modules.open_questions import LEAST, box_features
from corefnmn.families.photo.steering import UNSTEERED, Ask, Chances, Steering
from nmn_lang.backend.fuzzy import safe_log

_TIED = 0.1


def attended(a: Tensor) -> int | None:
    """The position that the map `a` picks, or None if the map is nearly empty.

    Of the regions that tie for the highest value, it is the one that the detector is surest of.
    """
    return int((a >= a.max() * (1 - _TIED)).int().argmax()) if a.max() >= LEAST else None


class ListedQuestion:
    """About one region. The detector ranks kinds; the VQA network, or a describer, the rest."""

    def __init__(self, scene: DialogScene, call: Call, a: Tensor, asked: Question) -> None:
        self._scene, self._call, self._asked, self._position = scene, call, asked, attended(a)
        self.asks: list[Ask] = []
        if self._position is None:
            return
        is_region = self._position < len(scene.regions)
        if is_region and (asked.attribute is KIND or scene.describer is not None):
            return
        subject = call.subject
        strength = subject.steering if (a > a.max() / 2).sum() == 1 else phrases.HARD
        is_all = subject == phrases.EVERYTHING or not is_region
        steering = UNSTEERED if is_all else Steering((self._position,), strength)
        text = " or ".join(asked.candidates) if asked.attribute is CHOICE else asked.attribute.name
        self.asks = [Ask(phrases.question_about(text, subject), steering, asked.candidates)]

    def chances(self, answers: Sequence[Chances]) -> Distribution:
        asked = self._asked
        if self._position is None:
            return certain(NOTHING).over(asked.answers)
        logits = self._weighed(answers[0]) if answers else self._logits(self._position)
        if asked.supposed is not None:  # against its best rival
            own = torch.tensor([c == asked.supposed for c in asked.candidates]).to(logits.device)
            logits = torch.stack([logits[own].max(), logits[~own].max()])
        return Distribution(asked.answers, pad(logits.softmax(0), (0, 1)))

    def _weighed(self, vqa: Chances) -> Tensor:
        words, is_named = self._asked.candidates, self._call.subject.is_exact
        boxes = box_features(self._scene, words, self.asks[0].steering.positions, is_named=is_named)
        candidates = {word: {"vqa": heads.log(vqa.get(word, 0))} | boxes[word] for word in words}
        head = "choice" if self._asked.is_choice else "attribute"
        return safe_log(self._scene.weigh(heads.Evidence(head, candidates), self._call).of(words))

    def _logits(self, region: int) -> Tensor:
        scene, attribute, candidates = self._scene, self._asked.attribute, self._asked.candidates
        if attribute is KIND:
            if not self._asked.is_choice:
                return scene.regions.nouns[region, [*map(nouns.NOUNS.index, candidates)]]
            found = (scene.finder.evidence(scene.regions, nouns.phrase(c)) for c in candidates)
            return torch.stack([evidence.logits[region] for evidence in found])
        assert scene.describer is not None
        describer, crop = scene.describer(), scene.crop(region)
        if attribute is CHOICE:  # "open door"
            prompts = [attribute.prompt.format(f"{c} {scene.names[region]}") for c in candidates]
            return describer.embed_texts(prompts) @ crop
        prompts = [*map(attribute.prompt.format, attribute.values)]
        logits = describer.embed_texts_cached(prompts) @ crop
        if attribute is COLOR:  # the detector's opinion leaves out the box's background
            logits = logits + scene.finder.colors(scene.regions)[region]
        return logits[[*map(attribute.values.index, candidates)]]
