"""Questions to programs whose texts are any of the question's own words."""

from collections.abc import Sequence

import torch
from torch import Tensor

from corefnmn.parsing.mentions import History
from corefnmn.parsing.word_parser import Reader, Reading
from nmn_lang.syntax.tree import Node, rewritten

_LEAST = 0.5  # of the heaviest word's attention


def hardened(attention: Tensor) -> Tensor:
    """α [.., L] spread evenly over its heavy words, as a hand-written text's is."""
    kept = (attention >= _LEAST * attention.amax(-1, keepdim=True)).to(attention.dtype)
    return kept / kept.sum(-1, keepdim=True)


class SpanReader(Reader):
    """It declines nothing: every question of VisDial has an answer."""

    def read(
        self, texts: Sequence[str], histories: Sequence[History], *, caption: bool = False
    ) -> list[Reading]:
        readings = super().read(texts, histories, caption=caption)
        return list(map(self._worded, readings, texts))

    def _hardened(self, reading: Reading) -> Reading:
        """Readings are kept by their words' numbers, which lose the words that are unknown."""
        return reading

    def _worded(self, reading: Reading, text: str) -> Reading:
        assert reading.layout is not None
        words, kept = self.lexicon.split(text), hardened(torch.from_numpy(reading.attention))

        def with_text(place: int, node: Node) -> tuple[str, str | None]:
            pairs = zip(words, kept[place].tolist(), strict=True)
            chosen = " ".join(word for word, share in pairs if share and word[0].isalnum())
            return node.module, (chosen or "it") if node.signature.reads_text else None

        return self._with_program(reading, rewritten(reading.layout, with_text), 0)
