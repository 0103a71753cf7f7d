"""The photo model's library: its modules, and the form of its contexts and keys."""

from torch import Tensor, nn

from corefnmn.families.photo.modules import describe, find, quantify, refer, select
from corefnmn.families.photo.vocabulary import WIDTH, PhotoVocabulary
from corefnmn.nn.answer_format import AnswerFormat
from corefnmn.nn.library import ModuleLibrary
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend import fuzzy_sets
from nmn_lang.backend.calls import Calls, Entries
from nmn_lang.backend.executor import mean_text_keys
from nmn_lang.backend.fuzzy import safe_log
from nmn_lang.signatures import Signature


class _Placing(nn.Module):
    """Turns a plugin's scores into probabilities, in its answers' columns of the context."""

    def __init__(self, places: list[int]) -> None:
        super().__init__()
        self._places = places

    def forward(self, scores: Tensor) -> Tensor:
        chances = scores.new_zeros(len(scores), WIDTH)
        chances[:, self._places] = scores.softmax(1)
        return chances


class _ChanceFormat(AnswerFormat):
    """A context holds probabilities, and each Describe has candidates of its own."""

    def __init__(self, own: nn.ModuleDict) -> None:
        super().__init__(PhotoVocabulary(), WIDTH)
        self._is_replaced = own.__contains__

    def to_value(self, signature: Signature, calls: Calls, result: Tensor) -> Tensor:
        value = super().to_value(signature, calls, result)
        if signature.name == "Count" and not self._is_replaced("Count"):
            largest = int(result.any(0).nonzero().max()) - 2  # a crowd may have few regions
            return value[:, : max(largest, calls.images.features.shape[1]) + 1]
        return value

    def as_scores(self, contexts: Tensor) -> Tensor:
        return safe_log(contexts)

    def from_scores(self, scores: Tensor) -> Tensor:
        return scores.exp()


class PhotoLibrary(ModuleLibrary):
    """The photo model's modules. What they have learned is in the network, which lends it."""

    def __init__(self, text_size: int) -> None:
        super().__init__(
            fuzzy_sets()
            | {
                "Find": find.Find(),
                "Filter": select.Filter(),
                "Relocate": select.Relocate(),
                "Most": select.Most(),
                "Not": select.Not(),
                "Refer": refer.Refer(),
                "Exist": quantify.Exist(),
                "Count": quantify.Count(),
                "Describe": describe.Describe(),
            }
        )
        self.key_size, self.context_size = text_size, WIDTH
        self.context_format = _ChanceFormat(self.own)

    def pool_keys(self, entries: Entries) -> Tensor:  # [e, T]
        """A Find's key is its detector query. A subject is known by its map, so its key is 0."""
        return mean_text_keys(entries) * ~entries.is_subject[:, None]

    def context_layer(self, answers: tuple[str, ...], vocabulary: Vocabulary) -> nn.Module:
        return _Placing([vocabulary.answers.index(answer) for answer in answers])

    def answer(self, contexts: Tensor) -> Tensor:
        return contexts.log()
