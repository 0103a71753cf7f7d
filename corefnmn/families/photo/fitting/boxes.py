"""What COCO's boxes teach: the detector's two regressions, and questions for Find and Count.

Neither regression is told a class. They read only logits and boxes, so they hold for any noun.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

import torch
from torch import Tensor

from corefnmn.datasets.coco import BoxedPhoto
from corefnmn.datasets.photo_dialogs import PhotoDialog, PhotoRound
from corefnmn.families.photo import heads, nouns
from corefnmn.families.photo.fitting.regression import Case, fit_head
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.settings import Settings
from corefnmn.families.photo.vocabulary import COUNTS
from corefnmn.io.progress import progress
from corefnmn.nn.boxes import areas, iou

_VISIBLE = 0.01  # the least share of the picture that a thing fills, to be asked about
_CROWD = 5  # of more, COCO often boxes only some
_ABSENT = 12  # classes drawn for each photo
_ODDS = 0.7  # against a thing's being there: people mostly ask about what they see
_MATCH = 0.4  # IoU
_APART = 0.15  # of the picture, between two centres, for one to be clearly on the left
_QUESTIONS = 3  # of each kind, about one photo


def _visible(photo: BoxedPhoto) -> list[str]:
    return [name for name, boxes in photo.things.items() if max(_areas(boxes)) > _VISIBLE]


def _countable(photo: BoxedPhoto) -> list[str]:
    things = photo.things.items()
    return [
        name for name, boxes in things if len(boxes) <= _CROWD and min(_areas(boxes)) > _VISIBLE
    ]


def _areas(boxes: Sequence[Sequence[float]]) -> list[float]:
    return areas(torch.tensor(boxes)).tolist()


def questions(photo: BoxedPhoto, rng: Random) -> list[PhotoDialog]:
    """Dialogs of one written round each. As many ask for an absent thing as for a present one."""
    there = _some(_visible(photo), rng)
    asked = [(f"Exist(Find[{name}])", "yes") for name in there]
    asked += [(f"Exist(Find[{name}])", "no") for name in _some(photo.absent, rng)[: len(there)]]
    crowds = [name for name in _visible(photo) if _CROWD < len(photo.things[name]) < len(COUNTS)]
    for name in _some(_countable(photo), rng) + crowds:  # which teach when to trust a large count
        asked.append((f"Count(Find[{name}])", COUNTS[len(photo.things[name])]))
    asked += _which_of_two(photo, rng)
    rounds = (PhotoRound(None, answer, program) for program, answer in asked)
    return [PhotoDialog(photo.path, None, None, (round_,)) for round_ in rounds]


def _which_of_two(photo: BoxedPhoto, rng: Random) -> Iterator[tuple[str, str]]:
    """Programs in which only a map says which thing is meant, each with its answer."""
    alone = [name for name in _countable(photo) if len(photo.things[name]) == 1]
    if len(alone) < 2:
        return
    pair = rng.sample(alone, 2)
    centres = {name: sum(photo.things[name][0][::2]) / 2 for name in pair}
    left, right = sorted(pair, key=centres.__getitem__)
    if centres[right] - centres[left] > _APART:
        question = "is this a {} or a {}".format(*pair)
        for side, name in (("left", left), ("right", right)):
            yield f"Describe[{question}](Most[{side}](Find[{left}] | Find[{right}]))", name


def _some(names: Sequence[str], rng: Random) -> list[str]:
    return rng.sample(names, min(_QUESTIONS, len(names)))


def calibrated(network: PhotoNetwork, photos: Sequence[BoxedPhoto], rng: Random) -> Settings:
    """The network's settings, with `present` and `further` fitted to these photos."""
    present, further = list[Case](), list[Case]()
    with progress("calibrating the detector", len(photos)) as advance:
        for photo in photos:
            scene = network.see_cached(photo.path).encoding.images
            assert isinstance(scene, Scene)
            names = _visible(photo) + rng.sample(photo.absent, min(_ABSENT, len(photo.absent)))
            for name in names if len(scene.regions) else ():
                evidence = scene.finder.evidence(scene.regions, nouns.phrase(name))
                present.append(_case(evidence.present, name in photo.things))
                if name in _countable(photo):
                    true = evidence.logits.new_tensor(photo.things[name])
                    further += _further(
                        evidence.logits, evidence.further, scene.regions.boxes, true
                    )
            advance()
    there = sum("yes" in case.right for case in present)
    weight = _ODDS * there / max(1, len(present) - there)
    present = [case if "yes" in case.right else case._replace(weight=weight) for case in present]
    fitted = {"present": present, "further": further}
    weights = {
        key: tuple(fit_head(cases, 0.005).values()) for key, cases in fitted.items() if cases
    }
    return replace(network.encoder.settings, **weights)  # type: ignore[arg-type]


def _case(features: Tensor, is_true: bool) -> Case:
    """The names sort as `Settings` has the weights: by place, and the bias last."""
    named = {str(place): value for place, value in enumerate(features.tolist())} | {"bias": 1}
    return Case(heads.for_yes("", named), ["yes" if is_true else "no"])


def _further(logits: Tensor, features: Tensor, boxes: Tensor, true: Tensor) -> Iterator[Case]:
    """Each region but the best is one more thing if it is the best on a true box of its own."""
    overlap = iou(boxes, true)
    for rank, region in enumerate(logits.argsort(descending=True).tolist()):
        is_new = rank < 15 and bool(overlap[region].max() > _MATCH)
        if is_new:
            overlap[:, overlap[region].argmax()] = 0
        if rank:
            yield _case(features[region], is_new)
