"""The photo modules. A map is a fuzzy set of regions; a context holds answers' probabilities."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from corefnmn.families.photo import geometry, relations
from corefnmn.families.photo.describing import ANSWERS, Describe
from corefnmn.families.photo.referring import Refer
from corefnmn.families.photo.scene import scene_of
from corefnmn.families.photo.vocabulary import PhotoVocabulary
from corefnmn.nn.answer_format import AnswerFormat
from corefnmn.nn.library import ModuleLibrary
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend import fuzzy_sets
from nmn_lang.backend.calls import Calls, Entries
from nmn_lang.backend.executor import mean_text_keys
from nmn_lang.backend.fuzzy import safe_log
from nmn_lang.signatures import Signature


class Find(nn.Module):
    """Which regions are dogs? Each one's calibrated probability."""

    def forward(self, calls: Calls) -> Tensor:  # [n, N]
        scene, texts = scene_of(calls)
        return torch.stack([*map(scene.find, texts)])


class Relocate(nn.Module):
    """What is to the left of it? y_j = max_i min(a_i, j is left of i), by the boxes alone."""

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        scene, texts = scene_of(calls)
        links = [geometry.holds(relations.relation(text) or "", scene.boxes[0]) for text in texts]
        return torch.minimum(a[..., None], torch.stack(links)).amax(1)


class Exist(nn.Module):
    """Is there a dog? P(yes) = max(a)."""

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        most = a.amax(1, keepdim=True)
        return pad(torch.cat([most, 1 - most], 1), (0, ANSWERS - 2))


class Count(nn.Module):
    """How many dogs? There is one with probability max(a), and then each other with its a_i."""

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        ranked = a.sort(1, descending=True).values
        most, others = ranked[:, :1], torch.ones_like(ranked[:, :1])
        for chance in ranked[:, 1:].T[..., None]:
            others = pad(others * (1 - chance), (0, 1)) + pad(others * chance, (1, 0))
        counts = torch.cat([1 - most, most * others], 1)
        return pad(counts, (2, ANSWERS - 2 - counts.shape[1]))  # after yes and no


class _Placing(nn.Module):
    """Turns a plugin's scores into probabilities, in its answers' columns of the context."""

    def __init__(self, places: list[int]) -> None:
        super().__init__()
        self._places = places

    def forward(self, scores: Tensor) -> Tensor:
        chances = scores.new_zeros(len(scores), ANSWERS)
        chances[:, self._places] = scores.softmax(1)
        return chances


class _ChanceFormat(AnswerFormat):
    """A context holds probabilities, and each Describe has candidates of its own."""

    def __init__(self, own: nn.ModuleDict) -> None:
        super().__init__(PhotoVocabulary(), ANSWERS)
        self._is_replaced = own.__contains__

    def to_value(self, signature: Signature, calls: Calls, result: Tensor) -> Tensor:
        value = super().to_value(signature, calls, result)
        if signature.name == "Count" and not self._is_replaced("Count"):
            return value[:, : calls.images.features.shape[1] + 1]  # there are no more regions
        return value

    def as_scores(self, contexts: Tensor) -> Tensor:
        return safe_log(contexts)

    def from_scores(self, scores: Tensor) -> Tensor:
        return scores.exp()


class PhotoLibrary(ModuleLibrary):
    """The photo model's modules, none of which has weights of its own."""

    def __init__(self, text_size: int) -> None:
        super().__init__(
            fuzzy_sets()
            | {
                "Find": Find(),
                "Refer": Refer(),
                "Relocate": Relocate(),
                "Exist": Exist(),
                "Count": Count(),
                "Describe": Describe(),
            }
        )
        self.key_size, self.context_size = text_size, ANSWERS
        self.context_format = _ChanceFormat(self.own)

    def pool_keys(self, entries: Entries) -> Tensor:  # [e, T]
        """A Find's key is its detector query. A subject is known by its map, so its key is 0."""
        return mean_text_keys(entries) * ~entries.is_subject[:, None]

    def context_layer(self, answers: tuple[str, ...], vocabulary: Vocabulary) -> nn.Module:
        return _Placing([vocabulary.answers.index(answer) for answer in answers])

    def answer(self, contexts: Tensor) -> Tensor:
        return contexts.log()
