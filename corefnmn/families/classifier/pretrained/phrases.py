"""Reads texts and questions with words that training never showed, by their phrase vectors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from corefnmn.backbones.on_demand import OnDemand
from corefnmn.backbones.text_encoder import TextEncoder
from corefnmn.core.results import Round
from corefnmn.parsing.generator import ProgramGenerator
from corefnmn.parsing.generator_parser import Generated, History
from corefnmn.parsing.word_parser import WordParser
from corefnmn.text.lexicon import joined
from corefnmn.text.phrase_vocabulary import PhraseVocabulary
from nmn_lang.errors import shortened
from nmn_lang.syntax.printers import spelled

_TEMPERATURE = 0.02  # of the softmax over cosines
_ALIKE = 0.55  # the cosine from which two phrases are taken to mean much the same
_NAMED_SHARE = 0.1  # of a mix, from which a warning names a word
# These words decide a program's shape, and their phrase vectors do not tell them from others that
# give another shape: "not" is much like "no", "all" like "any" and "them" like "the".
_SHAPING = frozenset(
    {"not", "isnt", "arent", "doesnt", "dont", "non", "without", "except", "neither", "nor"}
    | {"all", "every", "each", "only", "most", "them", "they", "those", "these"}
    | {"where", "who", "why", "when"}
)


class PhraseReader(nn.Module):
    """A new text's vector is a mix of the learned words', by attention over their phrase vectors.

    It has no weights. The text encoder is loaded only when a new text is met.
    """

    def __init__(self, name: str, vocabulary: PhraseVocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.encoder = OnDemand(partial(TextEncoder, name))

    def first_embedding(self, size: int) -> Tensor:
        """Vectors [words, size] to start from: a random projection of the words' phrase vectors."""
        vectors = self.encoder.get().embed_texts(self.vocabulary.words).cpu()
        projected = (vectors - vectors.mean(0)) @ torch.randn(vectors.shape[1], size)
        return nn.functional.normalize(projected) * math.sqrt(size)

    def text_vector(self, module: str, phrase: str, embedding: Tensor) -> Tensor:
        """x_txt [T] for a new phrase, from the modules' `embedding`."""
        shares, _ = self._mix(module, phrase)
        rows = [self.vocabulary.word_ids[word] for word in shares]
        return embedding.new_tensor([*shares.values()]) @ embedding[rows]

    def nearest(self, phrase: str, known: Sequence[str]) -> str | None:
        """Which of the `known` words a phrase is most like, if it is much like any."""
        cosine, place = self._cosines(phrase, known).max(0)
        return known[int(place)] if cosine >= _ALIKE else None

    def warnings(self, rounds: Sequence[Round]) -> Iterator[str]:
        for module, text in dict.fromkeys((s.module, s.text) for r in rounds for s in r.steps):
            if (phrase := self.vocabulary.new_phrase(module, text)) is None:
                continue
            shares, cosine = self._mix(module, phrase)
            ranked = sorted(shares, key=shares.__getitem__, reverse=True)
            named = [ranked[0], *(word for word in ranked[1:] if shares[word] >= _NAMED_SHARE)]
            mix = " and ".join(f"{word} ({shares[word]:.0%})" for word in named)
            doubt = "" if cosine >= _ALIKE else ", but is like nothing that this model learned"
            yield f"{spelled(module, shortened(phrase))} is read as {mix}{doubt}"

    def _mix(self, module: str, phrase: str) -> tuple[dict[str, float], float]:
        """Each learned word's share, and the highest cosine. A word counts by its best synonym."""
        meanings = self.vocabulary.meanings(module)
        cosines = self._cosines(phrase, [*meanings]).tolist()
        ranked = sorted(zip(cosines, meanings.values(), strict=True))
        best = {word: cosine for cosine, word in ranked}
        shares = (torch.tensor([*best.values()]) / _TEMPERATURE).softmax(0)
        return dict(zip(best, shares.tolist(), strict=True)), max(cosines)

    def _cosines(self, phrase: str, known: Sequence[str]) -> Tensor:
        vectors = self.encoder.get().embed_texts([phrase, *known]).float().cpu()
        return vectors[1:] @ vectors[0]


class PhraseParser(WordParser):
    """Reads a question's unknown word as the known word that it is much like, with a warning.

    It declines a question whose unknown word would shape the program, or is left out of it.
    """

    def __init__(
        self,
        generator: ProgramGenerator,
        phrases: PhraseReader,
        **options: Any,
    ) -> None:
        super().__init__(generator, phrases.vocabulary, **options)
        self._phrases, self._read_as = phrases, dict[str, str]()
        self._known = {word: word for word in self.lexicon.words[1:]}  # by row, as it is typed
        self._known |= {joined(compound): compound for compound in self.lexicon.compounds}

    def parse(self, questions: Sequence[str], histories: Sequence[History]) -> list[Generated]:
        self._meet(questions)
        return super().parse(questions, histories)

    def readings(self, question: str, history: History, width: int) -> list[Generated]:
        self._meet([question])
        return super().readings(question, history, width)

    def parse_caption(self, caption: str) -> Generated:
        self._meet([caption])
        return super().parse_caption(caption)

    def _meet(self, texts: Sequence[str]) -> None:
        """Add their unknown words to the lexicon's spellings."""
        unknown = dict.fromkeys(word for text in {*texts} for word in self.lexicon.unknown(text))
        typed = [*self._known.values()]
        names = (word for word in unknown if joined(word) not in _SHAPING)
        if found := {w: near for w in names if (near := self._phrases.nearest(w, typed))}:
            self._read_as |= found
            spellings = {joined(word): joined(near) for word, near in found.items()}
            self.lexicon = replace(self.lexicon, spellings=self.lexicon.spellings | spellings)

    def _with_texts(self, decoded: Generated, *, may_decline: bool = True) -> Generated:
        parsed = super()._with_texts(decoded, may_decline=may_decline)
        if self._is_soft or not may_decline:
            return parsed
        for word in self.lexicon.unknown(decoded.text):
            if joined(word) in _SHAPING:
                return replace(decoded, fault=f"no question in its training had '{word}'")
        if parsed.fault is None and (unused := self._unused_new_word(parsed)):
            return replace(decoded, fault=f"the likeliest program makes no use of '{unused}'")
        return parsed

    def _unused_new_word(self, parsed: Generated) -> str | None:
        """A new word that is read as some module's text, if the program has no such text.

        "Orange" is most like "color", and "how many color things" would count everything.
        """
        assert parsed.sketch is not None
        texts = {call.text for call in parsed.sketch.postorder()}
        for word in filter(self._read_as.__contains__, self.lexicon.split(parsed.text)):
            meant = self.lexicon.spell(word)
            senses = {given[meant] for given in self.lexicon.senses.values() if meant in given}
            if senses and senses.isdisjoint(texts):
                return shortened(word)
        return None

    def _unknown_words(self, text: str) -> list[str]:
        words = (word for word in dict.fromkeys(self.lexicon.split(text)) if word in self._read_as)
        read = [f"'{shortened(word)}' is read as '{self._read_as[word]}'" for word in words]
        return [*read, *super()._unknown_words(text)]
