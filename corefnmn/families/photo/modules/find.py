"""Find: the detector says where a thing is, and the VQA network helps to say if it is there."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from corefnmn.families.photo import heads, nouns, phrases
from corefnmn.families.photo.dialog_scene import Call, DialogScene, each_call, scene_of
from corefnmn.families.photo.steering import YES_OR_NO, Ask
from nmn_lang.backend.calls import Calls

_BOXED = 0.01  # below this probability, the detector's best region is a mere guess
_CAPTION_ODDS = 20  # multiply those of a thing that the caption names: it is seldom wrong


class Find(nn.Module):
    """Which regions are dogs? The best gets the probability that there is one at all.

    What the detector has no box for, such as the sky, is put on the whole picture.
    """

    def forward(self, calls: Calls) -> Tensor:  # [n, N]
        each = each_call(calls)
        return torch.stack(find(scene_of(calls), [call.text for call in each], each))


def find(scene: DialogScene, texts: Sequence[str], calls: Sequence[Call] = ()) -> list[Tensor]:
    """The map of each text. `calls` are those that the texts are of, if any."""
    scene.vqa.ask([ask for text in texts for ask in _asks(scene, text)])
    return [_map(scene, text, calls[i] if calls else None) for i, text in enumerate(texts)]


def _asks(scene: DialogScene, text: str) -> list[Ask]:
    """It asks in the singular and in the plural, so that Find means the same by both."""
    if not scene.has_whole or nouns.phrase(text) == nouns.ANYTHING:
        return []
    return [Ask(question, candidates=YES_OR_NO) for question in phrases.whether_there_are(text)]


def _map(scene: DialogScene, text: str, call: Call | None) -> Tensor:
    detected = scene.detect(text)
    if not (asks := _asks(scene, text)):
        return detected
    best = float(detected.detach().max())
    one, several = map(heads.log_odds, scene.vqa.ask(asks))
    features = {"detector": heads.logit(best), "vqa": one, "vqa on the plural": several, "bias": 1}
    evidence = heads.for_yes("find", heads.with_case(features, _kind_of(text)))
    present = scene.weigh(evidence, call).yes
    if call is not None and call.discourse.caption_names(text):
        present = _CAPTION_ODDS * present / (_CAPTION_ODDS * present + 1 - present)
    if best >= _BOXED:
        return detected * (present / best)
    whole = torch.zeros_like(detected)
    whole[-1] = present
    return whole


def _kind_of(text: str) -> str:
    """The detector is best on a listed noun, and passes over most adjectives."""
    if nouns.is_listed(nouns.phrase(text)):
        return "listed"
    return "modified" if nouns.is_listed(nouns.head(text)) else "unlisted"
