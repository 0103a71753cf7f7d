"""Between a library's contexts, which have a column for each answer, and typed values."""

import torch
from torch import Tensor, nn

from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.calls import Calls
from nmn_lang.backend.values import NEVER, ContextFormat, widened
from nmn_lang.signatures import Signature


class AnswerFormat(nn.Module, ContextFormat):
    """For contexts that score the model's answers, as in `sets`. It has no weights.

    A module returns such a context unless it `gives_value`. A value is spread over the answers
    when it ends a round.
    """

    truths: Tensor
    counts: Tensor

    def __init__(self, vocabulary: Vocabulary, context_size: int) -> None:
        super().__init__()
        self.candidates, self._size = vocabulary.answers, context_size
        for name, words in (("truths", ("no", "yes")), ("counts", vocabulary.counts)):
            places = torch.tensor([vocabulary.answers.index(word) for word in words])
            self.register_buffer(name, places, persistent=False)

    def to_value(self, signature: Signature, calls: Calls, result: Tensor) -> Tensor:
        if not signature.gives_value:
            result = self.as_scores(result)
            if signature.type != "attribute":
                result = result.index_select(1, self._places(signature))
        return result.log_softmax(1)

    def to_context(self, signature: Signature, result: Tensor) -> Tensor:
        """A number for which the model has no word is left out."""
        if not signature.gives_value:
            return result
        places = self._places(signature)
        scores = widened(result.log_softmax(1), len(places))[:, : len(places)]
        never = scores.new_full((len(scores), self._size), NEVER)
        return self.from_scores(never.index_copy(1, places, scores))

    def as_scores(self, contexts: Tensor) -> Tensor:
        """Contexts as scores before a softmax, for a library whose contexts are something else."""
        return contexts

    def from_scores(self, scores: Tensor) -> Tensor:
        """The inverse of `as_scores`."""
        return scores

    def _places(self, signature: Signature) -> Tensor:
        return self.truths if signature.type == "truth" else self.counts
