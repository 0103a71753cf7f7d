"""The photo model's reading of text: the frozen encoder, with the small networks on top of it."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from corefnmn.backbones.on_demand import OnDemand
from corefnmn.backbones.text_encoder import TextEncoder
from corefnmn.families.photo import nouns
from corefnmn.families.photo.discourse import Mention
from corefnmn.families.photo.generator import BEGINS, OUTSIDE, Encoded
from corefnmn.families.photo.settings import Settings, WordLists
from corefnmn.families.photo.text_networks import ReferInputs, TextNetworks, refer_facts
from corefnmn.families.photo.vocabulary import COUNTS
from corefnmn.parsing.labelling.words import COLOURS
from corefnmn.text.lexicon import MAX_WORDS, split
from nmn_lang.errors import NmnError

_NO_THINGS = {"yes", "no", "nothing", "none", "nobody", "and", *COUNTS, *COLOURS - {"orange"}}
_KINDS_OF_SHOT = {"close", "close up", "closeup"}
_MOST_CACHED = 100_000


class Reader(nn.Module):
    """Its text encoder is loaded when it is first needed, and is no part of its weights."""

    def __init__(self, settings: Settings, words: WordLists) -> None:
        super().__init__()
        self.words, self.nets = words, TextNetworks(settings.text_size, len(words.answers))
        self._encoder = OnDemand(partial(_text_encoder, settings))
        self._things: dict[str, tuple[str, ...]] = {}

    @property
    def encoder(self) -> TextEncoder:
        return self._encoder.get()

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> Encoded:
        """The generator's encoding of sentences, none of which is empty."""
        lengths = torch.tensor([len(words) for words in sentences])
        return self.nets.generator.encode(self.encoder.embed_words(sentences), lengths)

    def vectors(self, texts: Sequence[str]) -> Tensor:  # [n, T]
        """Each text's vector, whatever its case and punctuation."""
        return self.encoder.embed_texts([" ".join(split(text)) for text in texts])

    def things_in(self, text: str) -> tuple[str, ...]:
        """The phrases of a text that name things."""
        self.tag([text])
        return self._things.get(text, ())

    def tag(self, texts: Sequence[str]) -> None:
        """Find the things of many texts at once, for later calls of `things_in`."""
        if len(self._things) > _MOST_CACHED:
            self._things.clear()
        new = {text: split(text)[:MAX_WORDS] for text in texts if text not in self._things}
        if new := {text: words for text, words in new.items() if not _NO_THINGS.issuperset(words)}:
            tags = self.nets.generator.tags(self.encode_words([*new.values()])).argmax(2).tolist()
            self._things.update(zip(new, map(_tagged_phrases, new.values(), tags), strict=True))

    def forget_things(self) -> None:
        """For a tagger whose weights have changed."""
        self._things.clear()

    def priors(self, questions: Sequence[str]) -> list[dict[str, float]]:
        """What people answer to such a question in a dialog about a captioned photo, unseen."""
        rows = self.nets.prior(self.vectors(questions)).softmax(1).tolist() if questions else []
        return [dict(zip(self.words.answers, row, strict=True)) for row in rows]

    def resolve(
        self, mentions: Sequence[Mention], now: int, pronoun: str, question: str
    ) -> Mention:
        """What a pronoun in the round `now` stands for. `question` is the text around it.

        The mentions of one noun are taken for one thing, so their probabilities add up.
        """
        inputs = self.refer_inputs(mentions, now, pronoun, question)
        chances, totals = self.nets.refer(inputs).softmax(0).tolist(), Counter[str]()
        for mention, chance in zip(mentions, chances, strict=True):
            totals[mention.phrase.head] += chance
        ranked = zip(mentions, chances, strict=True)
        return max(ranked, key=lambda pair: (totals[pair[0].phrase.head], pair[1]))[0]

    def refer_inputs(
        self, mentions: Sequence[Mention], now: int, pronoun: str, question: str
    ) -> ReferInputs:
        names = [mention.phrase.head or nouns.ANYTHING for mention in mentions]
        vectors = self.vectors([question or pronoun, *names])
        form, facts = refer_facts(mentions, now, pronoun, question)
        return ReferInputs(vectors[0], form.to(vectors), vectors[1:], facts.to(vectors))


def _text_encoder(settings: Settings, device: torch.device) -> TextEncoder:
    name, size = settings.text_encoder, settings.text_size
    encoder = TextEncoder(name, bf16=settings.bf16, device=device)
    if encoder.size != size:
        hint = "another text encoder needs the learned parts to be trained again"
        raise NmnError(
            f"the text encoder {name} has the size {encoder.size}, not {size}", hint=hint
        )
    return encoder


def _tagged_phrases(words: Sequence[str], tags: Sequence[int]) -> tuple[str, ...]:
    found: list[list[str]] = []
    for place, word in enumerate(words):
        if tags[place] != OUTSIDE:
            if tags[place] == BEGINS or not place or tags[place - 1] == OUTSIDE:
                found.append([])
            found[-1].append(word.removesuffix("'s").strip())
    return tuple(phrase for phrase in map(" ".join, found) if phrase not in _KINDS_OF_SHOT)
