"""The learned networks that read only text, each over the frozen text encoder's vectors.

Shapes: n texts or questions, m mentions, T the text encoder's size.
"""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from corefnmn.families.photo import nouns
from corefnmn.families.photo.discourse import Mention, Source
from corefnmn.families.photo.generator import SpanGenerator
from corefnmn.families.photo.phrases import Phrase
from corefnmn.parsing.labelling import words as english

UNSETTLED = "can't tell"  # among the prior's answers: no picture could settle the question
_PRONOUNS, _SOURCES = ("it", "they", "he", "she"), get_args(Source)
_FARTHEST, _LAST_ORDER = 8, 3  # rounds back, and places in a turn, that are told apart
_HIDDEN = 96


def _mlp(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Module:
    layers = nn.Linear(inputs, hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)
    return nn.Sequential(nn.LayerNorm(inputs), *layers)


class ReferInputs(NamedTuple):
    """One Refer's pool as numbers. Training pads many of them, with a leading dimension."""

    question: Tensor  # [T] the text around the pronoun
    pronoun: Tensor  # [4] one-hot
    mentions: Tensor  # [m, T] the vector of each one's head noun
    facts: Tensor  # [m, FACTS] Δt and the like


class ReferScorer(nn.Module):
    """Eq. 1 of the paper: an MLP scores each key of the pool against the query, given Δt."""

    FACTS = (_FARTHEST + 1) + (_LAST_ORDER + 1) + len(_SOURCES) + 7 + 3

    def __init__(self, text_size: int) -> None:
        super().__init__()
        self.question = _mlp(text_size, _HIDDEN, _HIDDEN // 3, dropout=0.2)
        self.mention = _mlp(text_size, _HIDDEN, _HIDDEN // 3, dropout=0.2)
        self.query = nn.Linear(_HIDDEN // 3 + len(_PRONOUNS), _HIDDEN)
        self.key = nn.Linear(2 * (_HIDDEN // 3) + self.FACTS, _HIDDEN)
        self.direct = nn.Linear(self.FACTS, 1)  # so that agreement counts alike for every noun
        self.score = nn.Sequential(
            nn.GELU(), nn.Linear(_HIDDEN, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, 1)
        )

    def forward(self, inputs: ReferInputs) -> Tensor:  # [m] logits
        question, mentions = self.question(inputs.question), self.mention(inputs.mentions)
        query = self.query(torch.cat([question, inputs.pronoun], -1))[..., None, :]
        key = self.key(torch.cat([mentions, mentions * question[..., None, :], inputs.facts], -1))
        scores: Tensor = (self.score(query + key) + 4 * self.direct(inputs.facts))[..., 0]
        return scores


def disagreements(pronoun: str, thing: Phrase) -> tuple[bool, bool, bool]:
    """Whether "it", "they", "he" or "she" is at odds with a thing's number, kind and sex."""
    is_person = nouns.is_a(thing.head, "person") or thing.head in english.MALE | english.FEMALE
    return (
        (pronoun == "they") != thing.is_plural,
        pronoun != "they" and (pronoun == "it") == is_person,
        thing.head in {"he": english.FEMALE, "she": english.MALE}.get(pronoun, ()),
    )


def refer_facts(
    mentions: Sequence[Mention], now: int, pronoun: str, question: str
) -> tuple[Tensor, Tensor]:
    """The `pronoun` and the `facts` of `ReferInputs`, for a Refer in the round `now`."""
    form, asked = nouns.pronoun(pronoun) or "it", {nouns.head(word) for word in question.split()}
    in_caption = {mention.phrase.head for mention in mentions if mention.source == "caption"}
    denied = {mention.phrase.head: mention.is_denied for mention in mentions}  # by the latest
    places, flags = [], []
    for mention in mentions:
        phrase, source = mention.phrase, _SOURCES.index(mention.source)
        earlier = [nouns.pronoun(word) for word, noun in phrase.referents if noun == phrase.noun]
        places.append(
            [min(now - mention.round, _FARTHEST), min(mention.order, _LAST_ORDER), source]
        )
        flags.append(
            [
                *(mention.is_denied, denied[phrase.head], phrase.is_plural),
                *(bool(earlier), form in earlier, phrase.head in asked, phrase.head in in_caption),
                *disagreements(form, phrase),
            ]
        )
    sizes = _FARTHEST + 1, _LAST_ORDER + 1, len(_SOURCES)
    columns = [
        one_hot(column, size) for column, size in zip(torch.tensor(places).T, sizes, strict=True)
    ]
    facts = torch.cat([*columns, torch.tensor(flags)], 1).float()
    return one_hot(torch.tensor(_PRONOUNS.index(form)), len(_PRONOUNS)).float(), facts


class OptionScorer(nn.Module):
    """A dual encoder: how likely a person is to give this answer to this question, unseen."""

    def __init__(self, text_size: int) -> None:
        super().__init__()
        self.question, self.answer = (_mlp(text_size, 384, 129, dropout=0.1) for _ in range(2))

    def forward(self, questions: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
        """How well each answer [a, T] fits each question [n, T], [n, a]; and how common it is, [a].

        Their sum is the logit.
        """
        asked, said = self.question(questions), self.answer(answers)
        return 16 * normalize(asked[:, 1:]) @ normalize(said[:, 1:]).T, 4 * said[:, 0]


class TextNetworks(nn.Module):
    """All of a photo model's weights.safetensors."""

    def __init__(self, text_size: int, answers: int) -> None:
        super().__init__()
        self.generator = SpanGenerator(2 * text_size)
        self.refer = ReferScorer(text_size)
        self.prior = _mlp(text_size, 256, answers, dropout=0.3)  # a question to its answer's logits
        self.options = OptionScorer(text_size)
