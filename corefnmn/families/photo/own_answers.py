"""Answers in the wording of a user's data, which fine-tuning adds to those that Describe finds.

They are offered only to questions like those that the data gave them to. Any other question is
answered as if they were not there.

Shapes: A own answers, T the text encoder's size, D a region's features.

An answer becomes one if the data gives it often enough, and it is no yes, no or count. A linear
layer scores it by what the model would have said, and by the region's features.
"""

import math
import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from corefnmn.families.photo import heads, nouns
from corefnmn.families.photo.distribution import Distribution
from corefnmn.families.photo.reader import Reader
from corefnmn.families.photo.vocabulary import WIDTH
from corefnmn.text.lexicon import split

_SAME_QUESTION = 0.85  # the cosine of two wordings of one question
_FIRST_LOG_ODDS = -5  # of all that are offered, against the model's answers, before any training
_LIKENESS_GAIN = 10  # so that one weight learns as fast as a whole row
_MOST_READ = 5  # of the model's answers
_ANYTHING = "the thing"


def in_general(question: str) -> str:
    """With one name for any listed thing: "what color is the thing?" stands for many questions."""
    words, general = list(split(question)), []
    while words:
        length = next((n for n in (3, 2, 1) if _names_a_thing(words[:n])), 0)
        general.append(_ANYTHING if length else words[0])
        del words[: length or 1]
    return re.sub(rf"\b(?:an? |the |{_ANYTHING} )+{_ANYTHING}", _ANYTHING, " ".join(general)) + "?"


def _names_a_thing(words: Sequence[str]) -> bool:
    text = " ".join(words)
    return bool(nouns.pronoun(text)) or nouns.is_listed(nouns.phrase(text))


class OwnAnswers(nn.Module):
    """Scores each own answer by what the model would have said, and by how the thing looks."""

    def __init__(
        self, by_question: Mapping[str, Sequence[str]], *, text_size: int, feature_size: int
    ) -> None:
        super().__init__()
        self._by_question = by_question
        answers = dict.fromkeys(answer for own in by_question.values() for answer in own)
        self.rows = {answer: row for row, answer in enumerate(answers)}
        self.said = nn.Parameter(torch.zeros(len(answers), text_size))  # [A, T]
        self.looks = nn.Parameter(torch.zeros(len(answers), feature_size))  # [A, D]
        self.likeness = nn.Parameter(torch.zeros(()))  # of an answer's meaning and the model's

    def forward(
        self, found: Distribution, *, question: str, looks: Tensor, reader: Reader
    ) -> Distribution:
        """The model's answers and the own ones together. `looks` [D] is the attended region's."""
        if not (offered := self._offered(question, reader)):
            return found
        found = found._replace(chances=found.chances.to(looks))
        said, rows = _meaning(found, reader), [self.rows[answer] for answer in offered]
        logits = self.said[rows] @ said + self.looks[rows] @ looks
        logits = logits + _LIKENESS_GAIN * self.likeness * (reader.vectors(offered) @ said)
        logits = logits + _FIRST_LOG_ODDS - math.log(len(offered))
        shares = torch.cat([logits.new_zeros(1), logits]).softmax(0)
        words = tuple(dict.fromkeys([*offered, *found.words]))
        chances = shares[0] * found.of(words) + Distribution(offered, shares[1:]).of(words)
        kept = chances.argsort(descending=True, stable=True)[:WIDTH].tolist()
        return Distribution(tuple(words[place] for place in kept), chances[kept])

    def take_weights(self, earlier: "OwnAnswers") -> None:
        """Start from a model that has some of these answers already."""
        rows = [self.rows[answer] for answer in earlier.rows]
        with torch.no_grad():
            self.said[rows], self.looks[rows] = earlier.said, earlier.looks
            self.likeness.copy_(earlier.likeness)

    def _offered(self, question: str, reader: Reader) -> tuple[str, ...]:
        known = reader.encoder.embed_texts_cached([*self._by_question])
        asked = reader.encoder.embed_texts([question, in_general(question)])
        is_same = ((known @ asked.T).amax(1) >= _SAME_QUESTION).tolist()
        pairs = zip(self._by_question.values(), is_same, strict=True)
        return tuple(dict.fromkeys(answer for own, fits in pairs if fits for answer in own))


def _meaning(found: Distribution, reader: Reader) -> Tensor:  # [T]
    """The model's likeliest answers as one unit vector."""
    order = found.chances.argsort(descending=True, stable=True).tolist()
    best = [place for place in order if found.words[place] != heads.OTHER][:_MOST_READ]
    vectors = reader.vectors([found.words[place] for place in best])
    return normalize(found.chances.detach()[best] @ vectors, dim=0)
