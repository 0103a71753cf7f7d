"""The classifier's network: image encoder, word embedding, module library and program generator."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from corefnmn.core.config import ModelConfig
from corefnmn.core.results import Round
from corefnmn.families.classifier import answer_warnings
from corefnmn.families.classifier.baselines import BASELINES, BaselineBatch
from corefnmn.families.classifier.compiled_batch import CompiledBatch, NewTexts, new_texts, word_ids
from corefnmn.families.classifier.pretrained.encoder import PretrainedEncoder
from corefnmn.families.classifier.pretrained.phrases import PhraseParser, PhraseReader
from corefnmn.inference.encoded_images import split_images
from corefnmn.inference.network import ImageEncoding, Network, ProgramBatch, Subject
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.io.images import Picture
from corefnmn.nn.encoders import ENCODERS, Encoder
from corefnmn.nn.library import ModuleLibrary
from corefnmn.nn.paper import PaperLibrary
from corefnmn.nn.paper_table import TableLibrary
from corefnmn.nn.proposals import Regions
from corefnmn.nn.sets import SetsLibrary
from corefnmn.parsing.generator import ProgramGenerator
from corefnmn.parsing.program_loss import TeacherForced
from corefnmn.parsing.word_parser import WordParser
from corefnmn.text import digits
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.phrase_vocabulary import PhraseVocabulary, as_read_by
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.backend.execute import AnswerHistory
from nmn_lang.errors import NmnError

_ENCODERS = {**ENCODERS, "pretrained": PretrainedEncoder}
_PAPER_LIBRARIES = {"release": PaperLibrary, "table": TableLibrary}
_DIGIT_HINTS = {
    "abilities": "this model counts, finds and describes the digits of a grid",
    "caption_hint": 'name some digits, as in "two red 4\'s", or give a program, as in Find[red]',
}


class ClassifierNetwork(Network):
    """With `config.baseline`, one of the paper's baselines answers in the place of the modules."""

    title = "classifier"
    vocabulary: ClosedVocabulary
    encoder: Encoder
    answer_words: Tensor  # [A] each answer's row of the embedding

    def __init__(self, config: ModelConfig, vocabulary: ClosedVocabulary) -> None:
        vocabulary = as_read_by(config.text_encoder, vocabulary)
        super().__init__(config, vocabulary)
        self.encoder = _ENCODERS[config.encoder](config)
        self.phrases: PhraseReader | None = None
        if config.text_encoder and isinstance(vocabulary, PhraseVocabulary):
            self.phrases = PhraseReader(config.text_encoder, vocabulary)
        no_word = len(vocabulary.words)  # for modules that ignore text; its vector is 0
        self.embedding = nn.Embedding(no_word + 1, config.text_size, padding_idx=no_word)
        self.baseline: nn.Module | None = None
        self.generator: ProgramGenerator | None = None
        if config.baseline:
            self.library = ModuleLibrary({})
            self.baseline = BASELINES[config.baseline](config, vocabulary)
        else:
            is_paper = config.library == "paper"
            library = _PAPER_LIBRARIES[config.equations] if is_paper else SetsLibrary
            self.library = library(config, vocabulary)
            self.generator = ProgramGenerator(config, vocabulary) if config.generator else None
        words = torch.tensor([vocabulary.word_ids[answer] for answer in vocabulary.answers])
        self.register_buffer("answer_words", words, persistent=False)
        self.add_plugins()

    def forward(
        self,
        images: Images,
        batch: CompiledBatch | BaselineBatch,
        generated: TeacherForced | None = None,
    ) -> Tensor:
        """A data set's dialogs to log-probabilities [rounds, A].

        `generated` is the generator's output for the targets that the batch's open texts come from.
        """
        if isinstance(batch, BaselineBatch):
            assert self.baseline is not None
            scores: Tensor = self.baseline(images, batch)
            return scores
        questions = None
        if generated is None:
            texts = self._texts(batch.words, batch.new_texts)
        else:
            attended, questions = self._attended_texts(generated, batch)
            texts = attended.where(batch.sources[:, :1] >= 0, self.embedding(batch.words))
        modules = (group.signature.name for stage in batch.plan.stages for group in stage.groups)
        trace = self.executor(modules).run_plan(
            batch.plan,
            self.library.prepare_images(images),
            texts,
            strings=batch.strings,
            history=self._history(batch.answers, questions),
        )
        return self.library.answer(trace.contexts)

    def encode_pixels(self, pixels: Tensor) -> Images:  # [B, H, W, 3] uint8
        pixels = pixels.to(self.device)
        images: Images = self.encoder(pixels)
        return replace(images, pixels=pixels)

    def encode_features(self, frozen: FrozenFeatures, things: Regions | None = None) -> Images:
        """As `encode_pixels`, from the backbone's output. `things` are for training a detector."""
        assert isinstance(self.encoder, PretrainedEncoder)
        return self.encoder.from_features(frozen, things)

    def encode_images(self, pictures: Sequence[Picture]) -> list[ImageEncoding]:
        if isinstance(self.encoder, PretrainedEncoder):
            return self.encoder.encode_pictures(pictures)
        images = self.encode_pixels(torch.from_numpy(np.stack([p.pixels for p in pictures])))
        return [
            ImageEncoding(one, self.config.grid, warnings=self._image_warnings(picture))
            for one, picture in zip(split_images(images), pictures, strict=True)
        ]

    def run(self, batch: ProgramBatch) -> Trace:
        words = torch.from_numpy(word_ids(batch.arguments, self.vocabulary)).to(self.device)
        texts = self._texts(words, new_texts(batch.arguments, self.vocabulary))
        return batch.execute(texts, self._history(batch.true_answers))

    def warnings(
        self, rounds: Sequence[Round], subjects: Sequence[Subject], images: Images
    ) -> Iterable[str]:
        if self.phrases is not None:
            yield from self.phrases.warnings(rounds)
        elif self.config.digit_grids:  # the rules are those of digit grids
            yield from answer_warnings.about_rounds(rounds, subjects, self.vocabulary)
        if self.config.regions and self.config.library == "sets":
            yield from answer_warnings.about_regions(rounds)
        if self.config.encoder == "pretrained" and self.config.library == "sets":
            yield from answer_warnings.about_faint_maps(rounds)

    def trainable_parts(self) -> dict[str, list[nn.Module]]:
        if self.baseline is not None:
            return {"encoder": [self.encoder], "baseline": [self.baseline, self.embedding]}
        return {
            "encoder": [self.encoder],
            "library": [self.library, self.embedding],
            "generator": [] if self.generator is None else [self.generator],
        }

    def build_parser(self, *, soft: bool = False, masked: bool = True) -> WordParser:
        if self.generator is None:
            raise NmnError(
                f"the model {self.name} has no program generator, so it reads no English",
                hint="write programs for nmn run, or give it one: "
                "nmn train --init MODEL --train-only generator",
            )
        if self.phrases is not None:
            return PhraseParser(self.generator, self.phrases, soft=soft, masked=masked)
        hints = _DIGIT_HINTS if self.config.digit_grids else {}
        return WordParser(self.generator, self.vocabulary, soft=soft, masked=masked, **hints)

    def _image_warnings(self, picture: Picture) -> tuple[str, ...]:
        if not self.config.digit_grids:
            return ()
        has_own_words = not set(self.vocabulary.takes("Find")) <= set(digits.WORDS)
        return tuple(answer_warnings.about_image(picture, has_own_words=has_own_words))

    def _texts(self, words: Tensor, new: NewTexts) -> Tensor:
        """x_txt [arguments, T]: rows of the embedding, and mixes of them for the `new` texts."""
        texts: Tensor = self.embedding(words)
        for row, module, phrase in new:
            assert self.phrases is not None
            texts[row] = self.phrases.text_vector(module, phrase, self.embedding.weight)
        return texts

    def _attended_texts(
        self, generated: TeacherForced, batch: CompiledBatch
    ) -> tuple[Tensor, Tensor | None]:
        """Σ α w [arguments, T]; and the questions [rounds, Q], if the pool's keys read them."""
        generator, encoded = self.generator, generated.encoded
        assert generator is not None
        target, token = batch.sources.clamp(min=0).unbind(1)
        row = target * generated.logits.shape[1] + token
        texts = generator.texts(
            words=encoded.words.index_select(0, target),
            tokens=generated.targets.tokens.flatten().index_select(0, row).clamp(min=0),
            attention=generated.log_attention.flatten(0, 1).index_select(0, row).exp(),
            known=self.embedding.weight,
        )
        questions = self.library.encode_questions(
            generator.embedding(encoded.words), encoded.lengths
        )
        if questions is not None:
            questions = pad(questions, (0, 0, 1, 0)).index_select(0, batch.target + 1)
        return texts, questions

    def _history(self, answers: Tensor | None, questions: Tensor | None = None) -> AnswerHistory:
        """The pool hears these answers [rounds], or else the model's likeliest."""
        chosen = self._likeliest if answers is None else answers
        return AnswerHistory(self.embedding(self.answer_words), chosen, questions)

    def _likeliest(self, contexts: Tensor) -> Tensor:
        return self.library.answer(contexts).argmax(1)
