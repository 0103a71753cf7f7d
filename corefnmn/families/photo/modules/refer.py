"""Refer: a learned scorer for pronouns, and rules for noun phrases."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from corefnmn.families.photo import nouns
from corefnmn.families.photo.dialog_scene import Call, DialogScene, each_call, scene_of
from corefnmn.families.photo.discourse import Mention
from corefnmn.families.photo.modules.find import find
from corefnmn.families.photo.scene import Scene
from nmn_lang.backend.calls import Calls, read_pool

_SEXES = {"he": "man", "she": "woman"}
_SAME_TEXT = 0.9  # the cosine of two queries that name one thing
_NUMBER = 1.5  # rounds of recency that agreement in number is worth
_SUBJECT = 0.25  # and being a round's subject, rather than one of its Finds


class Refer(nn.Module):
    """What is "it"? All the weight goes to one entry, since a blend of sets is no set."""

    def forward(self, calls: Calls) -> Tensor:  # [n, E]
        scene, pool, entries = scene_of(calls), calls.pool, []
        assert pool is not None
        assert pool.maps is not None
        pools = zip(calls.text, pool.spread(pool.all_keys), pool.maps, pool.distance, strict=True)
        for call, own_pool in zip(each_call(calls), pools, strict=True):
            assert call.step is not None
            referent = _by_words(scene, call) if scene.has_whole else None
            if referent is None:
                entry = int(_rule_scores(scene, call.text, *own_pool).argmax())
                referent = call.discourse.mention_of(entry)
            call.discourse.referents[call.step] = referent
            entries.append(referent.entry)
        return one_hot(calls.image.new_tensor(entries), pool.distance.shape[1]).to(pool.maps.dtype)

    def read_pool(self, calls: Calls, weights: Tensor) -> Tensor:  # [n, N]
        """What an answer named has no map in the pool, so it is found now, by its words."""
        maps = read_pool(calls, weights)
        for row, call in enumerate(each_call(calls)):
            assert call.step is not None
            if not (referent := call.discourse.referents[call.step]).has_map:
                maps[row] = find(scene_of(calls), [referent.phrase.words])[0]
        return maps


def _by_words(scene: DialogScene, call: Call) -> Mention | None:
    """The mention that a Refer's text stands for, or None if the words alone cannot say."""
    assert call.step is not None
    now = call.discourse.dag.steps[call.step].round
    mentions = call.discourse.mentions(now)
    if not nouns.pronoun(call.text):
        return latest_named(call.text, mentions)
    if not mentions:
        return None
    return scene.reader.resolve(mentions, now, call.text, call.discourse.question(now))


def latest_named(text: str, mentions: Sequence[Mention]) -> Mention | None:
    """The latest mention of such a thing. "The animal" may be a dog; "the red car" no blue one."""
    wanted, kind = nouns.phrase(text), nouns.head(text)
    adjectives = set(wanted.split()) - set(kind.split())
    fitting = [
        mention
        for mention in mentions
        if nouns.is_a(mention.phrase.head, kind)
        and adjectives.issubset(mention.phrase.words.split())
        if mention.has_map or mention.source == "answer"
    ]
    return max(fitting, key=lambda m: (not m.is_denied, m.round, -m.order), default=None)


def agreeing(scene: Scene, text: str, maps: Tensor) -> Tensor:
    """Whether the text could name most of the regions in each map [E, N]; never an empty map's."""
    form = nouns.pronoun(text)
    if form == "they":
        fitting = torch.ones_like(maps[0])
    elif form == "it":
        fitting = 1 - scene.detect("person")
    else:
        fitting = scene.detect(_SEXES.get(form or "", text))
    members = maps > 0.5
    return 2 * (members & (fitting > 0.5)).sum(1) > members.sum(1)


def _rule_scores(
    scene: Scene, text: str, query: Tensor, keys: Tensor, maps: Tensor, distance: Tensor
) -> Tensor:
    """Each entry's score [E], by its map. A Find's key is its query, and a subject's is 0.

    First come the entries that the words fit, then those that are not empty, and then the latest.
    """
    form, count = nouns.pronoun(text), (maps > 0.5).sum(1)
    fits = agreeing(scene, text, maps)
    if form is None:  # even if it found nothing: "the cat" is not the dog
        fits |= keys[:, :-1] @ query[:-1] > _SAME_TEXT
    tier = 4 * fits + (count > 0)
    if form in _SEXES:  # the detector is surer of a person than of their sex
        tier += 2 * agreeing(scene, "person", maps)
    is_plural = form == "they" if form else nouns.is_plural(text)
    preference = _NUMBER * ((count > 1) == is_plural) + _SUBJECT * ~keys.any(1) - distance
    return preference.masked_fill((distance == 0) | (tier < tier[distance > 0].max()), -torch.inf)
