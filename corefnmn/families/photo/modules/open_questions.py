"""A Describe whose text is any question: what to ask the VQA network, and what else to weigh."""

import math
from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from corefnmn.families.photo import choices, heads, nouns, phrases, positions, wording
from corefnmn.families.photo.attributes import COLOR, NOTHING
from corefnmn.families.photo.dialog_scene import Call, DialogScene
from corefnmn.families.photo.distribution import Distribution, certain
from corefnmn.families.photo.steering import UNSTEERED, YES_OR_NO, Ask, Chances, steering_of
from corefnmn.parsing.labelling.words import singular
from corefnmn.text.lexicon import split

LEAST = 0.1  # with no position over this, a map is empty
_SIDE_SLOPE = 8  # a box a quarter of the picture off its middle is surely on that side
_MOST_SORTS = 3  # of the detector's own candidates


class Describing(Protocol):
    """One call of Describe, before and after the VQA network has been asked."""

    asks: list[Ask]

    def chances(self, answers: Sequence[Chances]) -> Distribution:
        """The probability of each answer, given the network's to `asks`."""


def open_question(scene: DialogScene, call: Call, a: Tensor) -> Describing:
    subject = call.subject
    if a.max() < LEAST and not subject.words and subject != phrases.EVERYTHING:
        return _AboutNothing()
    question = phrases.question_about(call.text, subject)
    if (sides := positions.question(call.text)) and subject != phrases.EVERYTHING:
        return _Side(scene, call, a, question, sides)
    if offered := choices.offered(call.text, subject.noun):
        return _Choice(scene, call, a, question, offered)
    kind = _YesOrNo if wording.asks_yes_or_no(question) else _Open
    return kind(scene, call, a, question)


class _AboutNothing:
    """Its map is empty, and it has no words for what was meant."""

    def __init__(self) -> None:
        self.asks: list[Ask] = []

    def chances(self, answers: Sequence[Chances]) -> Distribution:
        return certain(NOTHING)


class _Steered:
    """A question that its input's map steers. If words name the thing, a weak map steers less."""

    def __init__(self, scene: DialogScene, call: Call, a: Tensor, question: str) -> None:
        self.scene, self.call, self.a, self.question = scene, call, a, question
        self.subject, self.found = call.subject, float(a.max())
        strength = self.subject.steering * (self.found if self.subject.is_exact else 1)
        self.steering = steering_of(a, strength) if self.found >= LEAST else UNSTEERED
        self.asks = [Ask(question, self.steering)]

    def prior(self) -> Chances | None:
        """What people answer to this in a dialog like VisDial's, if the dialog is such a one."""
        if not self.call.discourse.has_caption:
            return None
        text = self.call.text if phrases.is_sentence(self.call.text) else self.question
        return self.scene.reader.priors([text])[0]

    def word_features(self, vqa: Chances) -> dict[str, heads.Features]:
        """For each of the network's answers, what else speaks for it."""
        is_named, prior = self.subject.is_exact, self.prior()
        features = box_features(self.scene, [*vqa], self.steering.positions, is_named=is_named)
        captioned = {w for m in self.call.discourse.mentions(1) for w in m.phrase.words.split()}
        for word, own in features.items():
            own["vqa"] = heads.log(vqa[word])
            if prior is not None:
                own["vqa, captioned"] = own["vqa"]
                own["prior"] = heads.log(prior.get(word.partition(" and ")[0], 0))
                own["in the caption"] = float(word in captioned)
        return features


class _YesOrNo(_Steered):
    def __init__(self, scene: DialogScene, call: Call, a: Tensor, question: str) -> None:
        super().__init__(scene, call, a, question)
        self.asks = [Ask(question, self.steering, YES_OR_NO)]

    def chances(self, answers: Sequence[Chances]) -> Distribution:
        features = {"vqa": heads.log_odds(answers[0]), "bias": 1}
        features["subject is there"] = heads.log(self.found) if self.subject.is_exact else 0
        if (prior := self.prior()) is not None:
            features = heads.with_case(features, "captioned") | {"prior": heads.log_odds(prior)}
        return self.scene.weigh(heads.for_yes("yes or no", features), self.call)


class _Choice(_Steered):
    def __init__(
        self, scene: DialogScene, call: Call, a: Tensor, question: str, offered: tuple[str, ...]
    ) -> None:
        super().__init__(scene, call, a, question)
        self.offered, self.asks = offered, [Ask(question, self.steering, offered)]

    def chances(self, answers: Sequence[Chances]) -> Distribution:
        candidates = self.word_features({word: answers[0].get(word, 0) for word in self.offered})
        candidates[self.offered[0]]["offered first"] = 1
        for own in candidates.values():
            if "detected in the map" in own:
                own["vqa, beside the detector"] = own["vqa"]
        return self.scene.weigh(heads.Evidence("choice", candidates), self.call)


class _Side(_Steered):
    """Is it on the left? The boxes know better than the VQA network."""

    def __init__(
        self, scene: DialogScene, call: Call, a: Tensor, question: str, asked: positions.Asked
    ) -> None:
        super().__init__(scene, call, a, question)
        self.asked, self.words = asked, asked.sides if asked.sides[1:] else YES_OR_NO
        self.asks = [Ask(question, self.steering, self.words)]

    def chances(self, answers: Sequence[Chances]) -> Distribution:
        (axis, direction), anchor = positions.SIDES[self.asked.sides[0]], self.asked.anchor
        own, origin = self._centre(self.a, axis), 0.5
        if anchor:
            origin = self._centre(self.scene.detect(anchor).detach(), axis)
        side = math.tanh(_SIDE_SLOPE * direction * (own - origin))
        first, second = (heads.log(answers[0].get(word, 0)) for word in self.words)
        features = {"box": side, "box of a sure thing": side * self.found, "vqa": first - second}
        features["yes"] = float(self.words == YES_OR_NO)
        candidates = {self.words[0]: features, self.words[1]: {}}
        return self.scene.weigh(heads.Evidence("side", candidates), self.call)

    def _centre(self, a: Tensor, axis: int) -> float:
        """Of a map, along x or y. Its highest positions count by far the most."""
        weights = (a / a.max().clamp(min=1e-9)) ** 8
        centres = self.scene.boxes[0, :, axis::2].mean(1)
        return float(weights @ centres / weights.sum()) if weights.any() else 0.5


class _Open(_Steered):
    """The candidates are the network's likeliest answers, and the detector's if a kind is asked."""

    def __init__(self, scene: DialogScene, call: Call, a: Tensor, question: str) -> None:
        super().__init__(scene, call, a, wording.without_request(question))
        self.kind, self.is_request = wording.kind_asked(question), self.question != question
        if sorts := self._detected_sorts():
            self.asks.append(Ask(self.question, self.steering, sorts))

    def chances(self, answers: Sequence[Chances]) -> Distribution:
        vqa, in_part = wording.short_answers(answers[0] or {NOTHING: 1.0})
        for word, chance in answers[1].items() if answers[1:] else ():
            vqa.setdefault(word, chance)
        candidates, is_captioned = self.word_features(vqa), self.call.discourse.has_caption
        asked, familiar = set(map(singular, split(self.question))), self.scene.reader.words.familiar
        sorts = nouns.covered(self.kind) if self.kind else ()
        for word, own in candidates.items():
            own["is a yes or no"] = float(word in YES_OR_NO)
            own["with its compounds"] = heads.log(vqa[word] + in_part.get(word, 0))
            own["in the question"] = float(asked.issuperset(map(singular, word.split())))
            own["of the kind asked"] = float(nouns.head(word) in sorts[1:])
            style = {"compound": float(" and " in word), "is familiar": float(word in familiar)}
            style["familiar"] = math.log1p(familiar.get(word, 0))
            own |= heads.with_case(style, "captioned") if is_captioned else style
        if self.is_request and (prior := self.prior()) is not None:
            for word in YES_OR_NO:  # "can you tell what it says?" "no"
                candidates[word] = {f"{word}, to a request": 1}
                candidates[word]["prior, to a request"] = heads.log(prior.get(word, 0))
        best = max(vqa.values())
        other = {"other": 1, "other, by the best": heads.log(best)}
        other |= {f"other, {wording.asking_word(self.question)}": 1}
        candidates[heads.OTHER] = heads.with_case(other, "captioned") if is_captioned else other
        return self.scene.weigh(heads.Evidence("open", candidates), self.call)

    def _detected_sorts(self) -> tuple[str, ...]:
        """The detector's best names for the attended regions, among those of the kind asked."""
        regions = [i for i in self.steering.positions if i < len(self.scene.regions)]
        if not regions or (not self.kind and self.subject.noun):
            return ()
        places = nouns.places(self.kind) if self.kind else range(len(nouns.NOUNS))
        logits = self.scene.regions.nouns[regions].amax(0).tolist()
        best = sorted(places, key=logits.__getitem__, reverse=True)[:_MOST_SORTS]
        return tuple(nouns.NOUNS[place] for place in best)


def box_features(
    scene: DialogScene, words: Sequence[str], attended: Sequence[int], *, is_named: bool
) -> dict[str, heads.Features]:
    """What the detector says of each answer that is a listed noun or a color.

    `is_named` says that words pick out the attended positions, and not just their map.
    """
    regions = [position for position in attended if position < len(scene.regions)]
    features: dict[str, heads.Features] = {word: {} for word in words}
    colors = scene.finder.colors(scene.regions)[regions].mean(0) if regions else None
    for word, own in features.items():
        if word in COLOR.values:
            if colors is not None:
                own["color of the box"] = float(colors[COLOR.values.index(word)] - colors.mean())
        elif nouns.is_listed(noun := nouns.phrase(word)) and len(scene.regions):
            detected = scene.detect(noun).detach()
            own |= {"listed noun": 1, "detected": heads.log(float(detected.max()))}
            if regions and not is_named:
                own["listed noun, for a map"] = 1
                own["detected in the map"] = heads.log(float(detected[regions].max()))
    return features
