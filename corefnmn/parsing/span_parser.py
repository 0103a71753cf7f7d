"""The generator's parser for an open vocabulary: each text is any of the question's own words."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from corefnmn.core.sentences import Sentence
from corefnmn.parsing.generator_parser import Generated, GeneratorParser, History
from corefnmn.parsing.interface import WrittenTurn
from corefnmn.text.lexicon import Lexicon
from nmn_lang.syntax.tree import Node, rewritten

_LEAST = 0.5  # of the heaviest word's attention, for a word to be part of the text
_OPENINGS = {"Exist": "is there a", "Count": "how many"}


def hardened(attention: Tensor) -> Tensor:
    """α [.., L] spread evenly over its heavy words, as a hand-written text's is."""
    kept = (attention >= _LEAST * attention.amax(-1, keepdim=True)).to(attention.dtype)
    return kept / kept.sum(-1, keepdim=True)


def stand_in_question(calls: Iterable[tuple[str, str | None]], lexicon: Lexicon) -> Sentence:
    """English for a written round, from its calls: Count(Find[dog]) is "how many dog"."""
    words = [_OPENINGS.get(module, text or "") for module, text in calls]
    return lexicon.ids(" ".join(reversed(words))) or (0,)


class SpanParser(GeneratorParser):
    """It declines nothing, since every question of VisDial has an answer."""

    def remember(
        self, history: History, turn: Generated | WrittenTurn, answer: str | None
    ) -> History:
        if isinstance(turn, Generated):
            words = turn.prompt.words
        else:
            calls = ((step.module, step.text) for step in turn.steps.values())
            words = stand_in_question(calls, self.lexicon)
        return History(True, self.generator.extend_history(history.sentences, words, answer))

    def _with_texts(self, decoded: Generated) -> Generated:
        assert decoded.layout is not None
        kept = hardened(torch.from_numpy(decoded.attention))

        def with_text(place: int, node: Node) -> tuple[str, str | None]:
            pairs = zip(decoded.words, kept[place].tolist(), strict=True)
            chosen = " ".join(word for word, share in pairs if share and word[0].isalnum())
            return node.module, (chosen or "it") if node.signature.reads_text else None

        program = rewritten(decoded.layout, with_text)
        return replace(decoded, program=program, worded=program)
