"""Exist and Count. Their contexts have the columns of the vocabulary: yes, no, zero, one, ..."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from corefnmn.families.photo import heads, nouns, phrases
from corefnmn.families.photo.dialog_scene import Call, Columns, DialogScene, each_call, scene_of
from corefnmn.families.photo.distribution import Distribution
from corefnmn.families.photo.steering import YES_OR_NO, Ask, Chances
from corefnmn.families.photo.vocabulary import COUNTS, WIDTH
from nmn_lang.backend.calls import Calls

_NUMERALS = (*map(str, range(1, 21)), "25", "30", "40", "50")  # all that the VQA network says


class Exist(nn.Module):
    """Is there a dog? P(yes) = max(a).

    After a caption, a head also weighs what the dialog has said, and what people tend to answer.
    """

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        each, present = each_call(calls), presence(calls, a)
        for call, chance in zip(each, present.tolist(), strict=True):
            call.discourse.hear(call.round, "yes" if chance >= 0.5 else "no")
        return pad(torch.stack([present, 1 - present], 1), (0, WIDTH - 2))


def presence(calls: Calls, a: Tensor) -> Tensor:  # [n]
    """The probability that each map has a member."""
    scene, present = scene_of(calls), a.amax(1)
    rows = {row: call for row, call in enumerate(each_call(calls)) if _has_context(scene, call)}
    questions = [phrases.whether_there_is(call.subject) for call in rows.values()]
    answers = scene.vqa.ask([Ask(q, candidates=YES_OR_NO) for q in questions], may_wait=True)
    priors = scene.reader.priors(questions)
    for (row, call), vqa, prior in zip(rows.items(), answers, priors, strict=True):
        features = {
            "map": heads.logit(float(present[row])),
            "vqa": heads.log_odds(vqa),
            "prior": heads.log_odds(prior),
            "bias": 1,
        }
        if call.subject.is_other:
            features = heads.with_case(features, "others")
        else:
            features |= _what_was_said(call)
        present[row] = scene.weigh(heads.for_yes("exist", features), call).yes
    return present


def _has_context(scene: DialogScene, call: Call) -> bool:
    return scene.has_whole and call.discourse.has_caption and call.subject.is_exact


def _what_was_said(call: Call) -> heads.Features:
    """A step inside a round may run before the earlier rounds do, so it hears just the caption."""
    features = heads.Features()
    case = "" if nouns.phrase(call.subject.words) == call.subject.head else ", of the noun alone"
    for mention in call.discourse.mentions(call.round or 1):
        if nouns.is_a(mention.phrase.head, call.subject.head) and mention.source != "question":
            said = "denied" if mention.is_denied else "caption" if not mention.round else "affirmed"
            features[said + case] = 1
    return features


class Count(nn.Module):
    """How many dogs? There is one as Exist says, and then each other with its a_i.

    If words name the things, a head weighs that distribution against the VQA network's count.
    """

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        scene, each = scene_of(calls), each_call(calls)
        given_one = pad(count_given_one(scene.of_regions(a)), (0, len(COUNTS)))[
            :, : len(COUNTS) - 1
        ]
        rows = {row: call for row, call in enumerate(each) if _has_one_name(scene, call)}
        asks = [Ask(phrases.how_many(call.subject), candidates=_NUMERALS) for call in rows.values()]
        for (row, call), vqa in zip(rows.items(), scene.vqa.ask(asks, may_wait=True), strict=True):
            given_one[row] = _weighed_count(scene, call, a[row], vqa).of(COUNTS[1:])
        present = presence(calls, a)[:, None]
        counts = torch.cat([1 - present, present * given_one], 1)
        for call, chances in zip(each, counts.tolist(), strict=True):
            call.discourse.hear(call.round, COUNTS[likeliest_count(chances)])
        return pad(counts, (2, WIDTH - 2 - counts.shape[1]))  # after yes and no


def _has_one_name(scene: DialogScene, call: Call) -> bool:
    """The VQA network cannot count a union, such as "cars or buses"."""
    return scene.has_whole and call.subject.is_exact and bool(call.subject.noun)


def count_given_one(a: Tensor) -> Tensor:  # [n, N] -> [n, N or 1]
    """The probabilities of 1, 2, ... members, given that the highest position is one."""
    chances = a.new_ones(len(a), 1)
    for chance in a.sort(1, descending=True).values[:, 1:].T[..., None]:
        chances = pad(chances * (1 - chance), (0, 1)) + pad(chances * chance, (1, 0))
    return chances


def likeliest_count(chances: Sequence[float]) -> int:
    """Zero only where Exist says no. Else each of a crowd's possible counts would lose to it."""
    return 0 if chances[0] > 0.5 else max(range(1, len(chances)), key=chances.__getitem__)


def _weighed_count(scene: DialogScene, call: Call, a: Tensor, vqa: Chances) -> Distribution:
    """Of 1, 2, ... members, by the VQA network and, unless it found no box, by the map `a` [N]."""
    total = sum(vqa.values()) or 1
    said = {int(numeral): chance / total for numeral, chance in vqa.items()}
    detected = count_given_one(scene.of_regions(a[None]) / a.max().clamp(min=1e-6))[0]
    boxed = detected.tolist() if a[-1] < a.max() else []
    counts = sorted({*range(1, 13), *said, *(n for n, p in enumerate(boxed, 1) if p > 0.01)})
    question, candidates = phrases.how_many(call.subject), {}
    prior = scene.reader.priors([question])[0] if call.discourse.has_caption else None
    for count in counts:
        features = {"vqa": heads.log(said.get(count, 0)), "log count": math.log(count)}
        features |= {"near vqa": _nearness(count, said), "one": float(count == 1)}
        if prior is not None:
            features["prior"] = heads.log(prior.get(COUNTS[count], 0))
        candidates[COUNTS[count]] = features
    columns = _detector_columns(counts, detected) if boxed else {}
    return scene.weigh(heads.Evidence("count", candidates), call, columns)


def _nearness(count: int, chances: dict[int, float]) -> float:
    """Minus the expected distance, as a ratio: 9 is as near to 10 as 18 is to 20."""
    return -sum(chance * abs(math.log(count / other)) for other, chance in chances.items())


def _detector_columns(counts: Sequence[int], detected: Tensor) -> Columns:
    """Each count's log-probability and `_nearness`, by a map's probabilities of 1, 2, ..."""
    boxed = torch.arange(1, len(detected) + 1, device=detected.device)
    candidates = boxed.new_tensor(counts)[:, None]
    return {
        "detector": ((detected * (candidates == boxed)).sum(1) + heads.LEAST).log(),
        "near detector": -(detected * (candidates / boxed).log().abs()).sum(1),
    }
