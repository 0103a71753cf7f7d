"""From a map to a map: Filter, Relocate, and the algebra that knows of the whole picture."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from corefnmn.families.photo import (
    attributes,
    geometry,
    heads,
    nouns,
    phrases,
    positions,
    relations,
)
from corefnmn.families.photo.dialog_scene import Call, DialogScene, each_call, scene_of
from corefnmn.families.photo.modules.find import find
from corefnmn.families.photo.steering import YES_OR_NO, Ask, Steering
from corefnmn.text.lexicon import split
from nmn_lang.backend.calls import Calls
from nmn_lang.backend.fuzzy import selections

_MEMBER = 0.1  # a position with less than this is not worth a question
_SIDE_SLOPE = 30  # a side of the picture fades in over about a tenth of it


class Not(nn.Module):
    """Which regions are no dogs? y = 1 - a. The whole picture is no region."""

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        scene = scene_of(calls)
        return scene.as_map(1 - scene.of_regions(a))


class Most(selections.Most):
    """Which is the leftmost? The whole picture is no rival, and stays if there is no region."""

    def __init__(self) -> None:
        super().__init__(is_product=False)

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        scene = scene_of(calls)
        regions = scene.as_map(scene.of_regions(a))
        unboxed = (a - regions).minimum(1 - regions.amax(1, keepdim=True))
        return super().forward(calls, regions) + unboxed


class Filter(nn.Module):
    """Which of them are asleep? The VQA network is asked of each, and of the whole phrase.

    A listed noun is a Find, and a side of the picture goes by the boxes.
    """

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        scene, pairs = scene_of(calls), list(zip(each_call(calls), a.detach(), strict=True))
        scene.vqa.ask([ask for pair in pairs for ask in _filter_asks(scene, *pair).values()])
        return a.minimum(torch.stack([_fitting(scene, *pair) for pair in pairs]))


def _is_a_noun(text: str) -> bool:
    return nouns.is_listed(nouns.phrase(text)) and text not in attributes.COLOR.values


def _filter_asks(scene: DialogScene, call: Call, a: Tensor) -> dict[int | None, Ask]:
    """A question for each position of `a`, and under None one for all, if they have a name."""
    if positions.side_of(call.text) or _is_a_noun(call.text):
        return {}
    members = (a >= max(_MEMBER, float(a.max()) / 4)).nonzero()[:, 0].tolist()
    members = [i for i in members if i < len(scene.regions)] or members
    subject, asks = call.subject, dict[int | None, Ask]()
    strength = subject.steering if len(members) == 1 else phrases.HARD
    for member in members:
        name = nouns.phrase(subject.noun) if subject.noun else scene.name_of(member)
        question = phrases.whether_it_is(call.text, replace(subject, noun=name))
        asks[member] = Ask(question, Steering((member,), strength), YES_OR_NO)
    if members and subject.is_exact:
        whole = phrases.composed("Filter", " ".join(split(call.text)), [subject])
        asks[None] = Ask(phrases.whether_there_is(whole), candidates=YES_OR_NO)
    return asks


def _fitting(scene: DialogScene, call: Call, a: Tensor) -> Tensor:
    """Each position's probability of being as the text says."""
    if side := positions.side_of(call.text):
        axis, direction = positions.SIDES[side]
        centres = scene.boxes[0, :, axis::2].mean(1)
        return (_SIDE_SLOPE * direction * (centres - 0.5)).sigmoid()
    if _is_a_noun(call.text):
        return find(scene, [call.text])[0]
    asks = _filter_asks(scene, call, a)
    odds = dict(zip(asks, map(heads.log_odds, scene.vqa.ask([*asks.values()])), strict=True))
    of_all, fitting = odds.pop(None, None), torch.zeros_like(a)
    if not odds:
        return fitting
    # The head says whether the likeliest member fits. The others fall short of it as their odds do.
    best = max(odds.values())
    features = {"vqa": best, "vqa on the phrase": best if of_all is None else of_all, "bias": 1}
    present = scene.weigh(heads.for_yes("filter", features), call).yes
    chances = a.new_tensor([*odds.values()]).sigmoid()
    fitting[[*odds]] = present * chances / chances.max()
    return fitting


class Relocate(nn.Module):
    """What is to the left of it? y_j = max_i min(a_i, j is left of i).

    The boxes decide what they can. Of the pairs that they leave, the VQA network judges the rest.
    """

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        scene, a = scene_of(calls), scene_of(calls).of_regions(a)
        if not len(scene.regions):
            return scene.as_map(a)
        links = [_links(scene, *pair) for pair in zip(each_call(calls), a, strict=True)]
        return scene.as_map(torch.minimum(a[..., None], torch.stack(links)).amax(1))


_MOST_ANCHORS, _MOST_NEIGHBOURS = 4, 16  # that are asked about: the likeliest, and the surest


def _links(scene: DialogScene, call: Call, a: Tensor) -> Tensor:  # [from, to]
    relation, said = relations.relation(call.text), " ".join(split(call.text))
    links = geometry.holds(relation or "near", scene.regions.boxes)
    if relation and not (scene.has_whole and said in relations.ACTIONS):
        return links
    anchors = [i for i in a.argsort(descending=True)[:_MOST_ANCHORS].tolist() if a[i] >= _MEMBER]
    pairs = [(i, j) for i in anchors for j in links[i].nonzero()[:_MOST_NEIGHBOURS, 0].tolist()]
    asks = [_relation_asks(scene, said, call.subject, *pair) for pair in pairs]
    scene.vqa.ask([ask for both in asks for ask in both])
    judged = torch.zeros_like(links)
    for pair, both in zip(pairs, asks, strict=True):
        forwards, backwards = map(heads.log_odds, scene.vqa.ask(both))
        # A verb is read either way round. For a place the reverse must not hold, which also
        # cancels the network's liking for yes.
        odds = max(forwards, backwards) if relations.is_verb(said) else forwards - backwards / 2
        judged[pair] = torch.tensor(odds).sigmoid()
    return links.minimum(judged)


def _relation_asks(
    scene: DialogScene, relation: str, subject: phrases.Phrase, anchor: int, other: int
) -> list[Ask]:
    """Whether `other` stands so to `anchor`, and whether `anchor` does to `other`."""
    names = scene.name_of(other), nouns.phrase(subject.noun) or scene.name_of(anchor)
    steering = Steering(tuple(sorted((anchor, other))), phrases.FIRM)
    return [
        Ask(f"is the {x} {relation} the {y}?", steering, YES_OR_NO) for x, y in (names, names[::-1])
    ]
