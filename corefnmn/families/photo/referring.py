"""Refer, by rules: what the words name, then agreement, then recency."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from corefnmn.families.photo import nouns
from corefnmn.families.photo.scene import Scene, scene_of
from corefnmn.parsing.labelling.words import PRONOUNS
from corefnmn.text.vocabulary import plain_words
from nmn_lang.backend.calls import Calls

_PRONOUNS = PRONOUNS | dict.fromkeys(("this", "that", "this one", "that one", "the one"), "it")
_SEXES = {"he": "man", "she": "woman"}
_SAME_TEXT = 0.9  # the cosine of two queries that name one thing
_NUMBER = 1.5  # rounds of recency that agreement in number is worth
_SUBJECT = 0.25  # and being a round's subject, rather than one of its Finds


def pronoun(text: str) -> str | None:
    """The pronoun that the text is a form of (it, they, he or she), or None."""
    return _PRONOUNS.get(" ".join(plain_words(text)))


def agreeing(scene: Scene, text: str, maps: Tensor) -> Tensor:
    """Whether the text could name most of the regions in each map [E, N]; never an empty map's."""
    form = pronoun(text)
    if form == "they":
        fitting = torch.ones_like(maps[0])
    elif form == "it":
        fitting = 1 - scene.find("person")
    else:
        fitting = scene.find(_SEXES.get(form or "", text))
    members = maps > 0.5
    return 2 * (members & (fitting > 0.5)).sum(1) > members.sum(1)


class Refer(nn.Module):
    """What is "it"? All the weight goes to one entry, since a blend of sets is no set."""

    def forward(self, calls: Calls) -> Tensor:  # [n, E]
        (scene, texts), pool = scene_of(calls), calls.pool
        assert pool is not None
        assert pool.maps is not None
        rows = zip(
            texts, calls.text, pool.spread(pool.all_keys), pool.maps, pool.distance, strict=True
        )
        best = torch.stack([_scores(scene, *row).argmax() for row in rows])
        return one_hot(best, pool.distance.shape[1]).to(pool.maps.dtype)


def _scores(
    scene: Scene, text: str, query: Tensor, keys: Tensor, maps: Tensor, distance: Tensor
) -> Tensor:
    """Score each pool entry as the referent, [E]. A Find's key is its query; a subject's is 0."""
    form, count = pronoun(text), (maps > 0.5).sum(1)
    fits = agreeing(scene, text, maps)
    if form is None:  # even if it found nothing: "the cat" is not the dog
        fits |= keys[:, :-1] @ query[:-1] > _SAME_TEXT
    tier = 4 * fits + (count > 0)
    if form in _SEXES:  # the detector is surer of a person than of their sex
        tier += 2 * agreeing(scene, "person", maps)
    is_plural = form == "they" if form else nouns.is_plural(text)
    preference = _NUMBER * ((count > 1) == is_plural) + _SUBJECT * ~keys.any(1) - distance
    return preference.masked_fill((distance == 0) | (tier < tier[distance > 0].max()), -torch.inf)
