"""VisDial's network, and how it runs a dialog on its own answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from corefnmn.core.config import ModelConfig
from corefnmn.core.sentences import Sentence, Sentences, pad_sentences
from corefnmn.families.visdial.beam_search import likeliest_answers
from corefnmn.families.visdial.decoders import Decoder, Discriminative, Generative
from corefnmn.families.visdial.encoder import FeatureEncoder
from corefnmn.families.visdial.library import VisDialLibrary
from corefnmn.families.visdial.sentences import (
    LengthBuckets,
    bags,
    by_length,
    encode_sentences,
    history_bags,
)
from corefnmn.families.visdial.vocabulary import OpenVocabulary
from corefnmn.inference.encoded_images import split_images
from corefnmn.inference.network import ImageEncoding, Network, ProgramBatch
from corefnmn.io.images import Picture
from corefnmn.parsing.generator import Encoded, ProgramGenerator
from corefnmn.parsing.prompts import Prompt, Start, collate_prompts
from corefnmn.parsing.span_parser import stand_in_question
from corefnmn.text.lexicon import Lexicon
from nmn_lang.backend.calls import Trace
from nmn_lang.backend.packing import moved
from nmn_lang.backend.table import EntryColumn, StepColumn, Table

_WORD_SCALE = 0.3  # about that of GloVe; at 1, a rare word stays as random as it began


@dataclass
class _AnswerCache:
    """The vocabulary's answers as the decoder encodes them, until one of its weights changes."""

    versions: object = None
    encoded: Any = None


@dataclass(frozen=True)
class _AnsweredTrace(Trace):
    """With each dialog's caption and answered rounds, so that they are decoded only once."""

    histories: Sequence[tuple[Sentence, ...]] = ()


class VisDialNetwork(Network):
    """CorefNMN for VisDial: the feature encoder, the program generator, the modules and a decoder.

    One word embedding, the generator's, serves all parts. A text is the mean of its words.
    """

    title = "VisDial"
    vocabulary: OpenVocabulary
    encoder: FeatureEncoder
    library: VisDialLibrary

    def __init__(self, config: ModelConfig, vocabulary: OpenVocabulary) -> None:
        super().__init__(config, vocabulary)
        self.encoder = FeatureEncoder(config)
        self.generator = ProgramGenerator(config, vocabulary, always_captioned=True)
        self.library = VisDialLibrary(config, len(self.generator.lexicon.words))
        nn.init.normal_(self.generator.embedding.weight, std=_WORD_SCALE)
        self._answers = _AnswerCache()
        self.add_plugins()

    @property
    def decoder(self) -> Decoder[Any]:
        return self.library.decoder

    def encode_images(self, pictures: Sequence[Picture]) -> list[ImageEncoding]:
        pixels = torch.from_numpy(np.stack([p.pixels for p in pictures])).to(self.device)
        images = replace(self.encoder(pixels), pixels=pixels)
        return [ImageEncoding(one, self.config.grid) for one in split_images(images)]

    def run(self, batch: ProgramBatch) -> Trace:
        """Run the programs, and join the trace's contexts with their questions for the decoder."""
        lexicon = self.generator.lexicon
        texts = pad_sentences([lexicon.ids(text or "") for _, text in batch.arguments])
        texts = moved(texts, self.device)
        words = self.generator.embedding(texts.items) * texts.mask[..., None]
        answerer = _RoundAnswerer(self, batch)
        trace = batch.execute(words.sum(1) / texts.lengths[:, None], answerer)
        trace = replace(trace, contexts=answerer.contexts)
        return _AnsweredTrace(**vars(trace), histories=answerer.histories)

    def score_answers(self, contexts: Tensor) -> Tensor:
        """Log-probabilities over the vocabulary's answers, which are the commonest in training."""
        decoder, embedding, cache = self.decoder, self.generator.embedding, self._answers
        versions = [(w.data_ptr(), w._version) for w in (embedding.weight, *decoder.parameters())]
        with torch.no_grad():
            if cache.versions != versions:
                ids = list(map(self.generator.lexicon.answer_ids, self.vocabulary.answers))
                cache.encoded = decoder.encode_candidates(pad_sentences(ids), embedding)
                cache.versions = versions
            return decoder.scores(contexts, cache.encoded, None, embedding).log_softmax(1)

    def decode_answers(self, contexts: Tensor) -> tuple[Sequence[Sequence[str]], Tensor]:
        if self.config.answer_beams and isinstance(self.decoder, Generative):
            return self.search_answers(contexts, self.config.answer_beams)
        return super().decode_answers(contexts)

    def search_answers(self, contexts: Tensor, beams: int) -> tuple[list[list[str]], Tensor]:
        """A generative decoder's best answers for each context, and their log-likelihoods."""
        decoder = self.decoder
        assert isinstance(decoder, Generative)
        with torch.no_grad():
            found, scores = likeliest_answers(decoder, self.generator.embedding, contexts, beams)
        return [list(map(self.vocabulary.spoken, answers)) for answers in found], scores

    def best_answers(self, contexts: Tensor) -> list[str]:
        """The answer that it gives for each context."""
        written, scores = self.decode_answers(contexts)
        if written:
            return [answers[0] for answers in written]
        return [self.vocabulary.answers[best] for best in scores.argmax(1).tolist()]

    def trainable_parts(self) -> dict[str, list[nn.Module]]:
        return super().trainable_parts() | {"generator": [self.generator]}

    def encode_history(self, rounds: LengthBuckets) -> tuple[Tensor, Tensor]:
        """Encode captions and question-answer pairs (eq. 5): states [n, G], and bags of words."""
        memory = self.generator.memory
        lstm = self.library.history if memory is None else memory.lstm
        assert lstm is not None
        return encode_sentences(rounds, self.generator.embedding, lstm)

    def join_question(self, contexts: Tensor, questions: Encoded, history: Tensor) -> Tensor:
        """c_t, from the last module's output [n, C], the question, and the history's bag."""
        result: Tensor = self.library.join(torch.cat([contexts, questions.summary], 1))
        decoder = self.decoder
        if isinstance(decoder, Discriminative) and decoder.words is not None:
            vectors = self.generator.embedding(questions.words)
            own = bags(Sentences(questions.words, questions.lengths), vectors)
            result = decoder.words(result, own, history * self.config.memory)
        return result


class _RoundAnswerer:
    """Answers each round as soon as its modules have run, and gives the pool its key, h_ref."""

    def __init__(self, network: VisDialNetwork, batch: ProgramBatch) -> None:
        self._network = network
        self.histories: list[tuple[Sentence, ...]] = []
        self._rounds: dict[int, tuple[int, Sentence]] = {}  # each new one's dialog and question
        earlier, lexicon, rounds = batch.earlier, network.generator.lexicon, 0
        for dialog, (table, inputs) in enumerate(zip(batch.tables, batch.dialogs, strict=True)):
            history = earlier.histories[dialog] if isinstance(earlier, _AnsweredTrace) else ()
            turns = _turn_words(table, inputs.questions, lexicon, first=len(history))
            captions = max(0, len(turns) - len(table.rounds))
            self.histories.append((*history, *((*caption, 0) for caption in turns[:captions])))
            rounds += len(table.rounds)
            new = [(dialog, question) for question in turns[captions:]]
            self._rounds.update(enumerate(new, rounds - len(new)))
        weight = network.generator.embedding.weight
        self.contexts = weight.new_zeros(rounds, network.library.context_size)
        if earlier is not None:
            self.contexts[: len(earlier.contexts)] = earlier.contexts

    def __call__(self, contexts: Tensor, rounds: Tensor) -> Tensor:
        network = self._network
        keys = contexts.new_zeros(len(rounds), network.library.key_size)
        if numbers := rounds[rounds >= 0].tolist():
            prompts = [
                Prompt(question, Start.LATER_ROUND, self.histories[dialog])
                for dialog, question in map(self._rounds.__getitem__, numbers)
            ]
            asked = moved(collate_prompts(prompts), network.device)
            words = bags(asked.rounds, network.generator.embedding(asked.rounds.items))
            questions, history = network.generator.encode(asked), history_bags(words, asked.history)
            joined = network.join_question(contexts[rounds >= 0], questions, history)
            answered = moved(
                by_length(pad_sentences(self._answer(numbers, joined))), network.device
            )
            keys[rounds >= 0] = network.library.key(network.encode_history(answered)[0])
        return keys

    def _answer(self, rounds: list[int], contexts: Tensor) -> list[Sentence]:
        """Add these rounds to their histories, each as its question with the model's answer."""
        network, answered = self._network, []
        self.contexts[rounds] = contexts
        for number, best in zip(rounds, network.best_answers(contexts), strict=True):
            dialog, question = self._rounds[number]
            answer = network.generator.lexicon.answer_ids(best)
            answered.append((*question, *answer))
            self.histories[dialog] += (answered[-1],)
        return answered


def _turn_words(
    table: Table, asked: Sequence[str | None], lexicon: Lexicon, first: int
) -> list[Sentence]:
    """The word ids of the caption and rounds from turn `first` on. A program gets a stand-in."""
    turns = []
    subjects = table.entries[:, EntryColumn.IS_SUBJECT].nonzero()[0].tolist()
    for entry, question in zip(subjects[first:], asked[first:], strict=True):
        steps = table.mentions[table.mentions[:, 0] == entry, 1]
        arguments = (table.arguments[i] for i in table.steps[steps, StepColumn.ARGUMENT])
        calls = ((signature.name, text) for signature, text in arguments)
        turns.append(lexicon.ids(question) if question else stand_in_question(calls, lexicon))
    return turns
