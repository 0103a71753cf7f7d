"""The generative decoder writes answers of its own, word by word."""

import torch
from torch import Tensor, nn

from corefnmn.core.sentences import Sentence
from corefnmn.families.visdial.decoders import Generative
from corefnmn.parsing.search import search_under

_MOST_WORDS = 20  # punctuation included
_LOGITS_AT_ONCE = 2**22


def likeliest_answers(
    decoder: Generative, embedding: nn.Embedding, contexts: Tensor, beams: int
) -> tuple[list[list[Sentence]], Tensor]:
    """For each context, the word ids of the best answers that a beam finds, the likeliest first.

    Their log-likelihoods [n, beams] are those by which the decoder ranks listed options.
    """
    end = decoder.word.out_features - 1
    automaton, answers, totals = _automaton(end), list[Sentence](), [contexts.new_zeros(0)]
    size = max(1, _LOGITS_AT_ONCE // (beams * end))
    for part in (contexts[first : first + size] for first in range(0, len(contexts), size)):
        writer = _Writer(decoder, embedding, part.repeat_interleave(beams, 0))
        start = part.new_zeros(len(part), dtype=torch.long)
        found = search_under(automaton, writer, start, width=beams)
        answers += [tuple(row[: row.index(end)]) for row in found.tokens.tolist()]
        totals.append(found.log_probability)
    by_context = [answers[first : first + beams] for first in range(0, len(answers), beams)]
    return by_context, torch.cat(totals).view(-1, beams)


def _automaton(end: int) -> tuple[Tensor, Tensor]:
    """An answer has at least one word, never the unknown one, and ends within the limit."""
    allowed = torch.ones(1, _MOST_WORDS + 1, 1, end + 1, dtype=torch.bool)
    allowed[..., 0] = allowed[:, 0, :, end] = allowed[:, -1, :, :end] = False
    return allowed, torch.zeros(1, 1, end + 1, dtype=torch.long)


class _Writer:
    """The decoder in the middle of writing, as `search_under` drives it. Each row is one answer."""

    def __init__(self, decoder: Generative, embedding: nn.Embedding, contexts: Tensor) -> None:
        self._decoder, self._embedding = decoder, embedding
        self._context = self._inputs = decoder.context(contexts)
        self._state = decoder.first_state(contexts)

    def next_logits(self) -> Tensor:
        outputs, self._state = self._decoder.lstm(self._inputs[:, None], self._state)
        logits: Tensor = self._decoder.word(outputs[:, 0])
        return logits

    def extend(self, parents: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        hidden, cell = self._state
        self._state = hidden[:, parents], cell[:, parents]
        words = tokens.masked_fill(tokens == self._decoder.word.out_features - 1, 0)  # END has none
        self._inputs = self._context + self._embedding(words)
        return ()
