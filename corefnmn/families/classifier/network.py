"""The trainable network: image encoder, word embedding, module library and program generator."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from corefnmn.core import plugins
from corefnmn.core.bound_program import available_modules
from corefnmn.core.config import ModelConfig
from corefnmn.core.results import Result, Round
from corefnmn.datasets.dialogs import Dialogs
from corefnmn.families.classifier import answer_warnings
from corefnmn.families.classifier.baselines import BASELINES, Asked, asked
from corefnmn.families.classifier.compiled_batch import Work, word_ids, work_for
from corefnmn.io.images import ImageLike, Picture, read_image
from corefnmn.nn.encoders import ENCODERS, Encoder
from corefnmn.nn.library import ModuleLibrary
from corefnmn.nn.paper import PaperLibrary
from corefnmn.nn.plugin_module import PluginModule, refuse_weights
from corefnmn.nn.sets import SetsLibrary
from corefnmn.parsing.generator import ProgramGenerator
from corefnmn.parsing.prompts import Sentence
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.arrays import Index
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.backend.execute import AnswerHistory
from nmn_lang.backend.join import join
from nmn_lang.backend.packing import moved
from nmn_lang.backend.padding import UNPADDED, Padding
from nmn_lang.backend.plan import Plan
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import Argument, Table
from nmn_lang.errors import NmnError

_LIBRARIES = {"sets": SetsLibrary, "paper": PaperLibrary}


class Spoken(NamedTuple):
    """What the generator's word attention gives, in place of the words between brackets."""

    texts: Tensor  # [arguments, T]; only those of open arguments count
    questions: Tensor | None  # [rounds, Q], if the library's keys read them


class Network(nn.Module):
    name = "untrained"  # or what it was loaded by
    images_at_once = 64  # when it runs a program
    answer_words: Tensor
    encoder: Encoder
    library: ModuleLibrary

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary
        self._build()
        for module, own in plugins.chosen(config.modules).items():
            self.library.own[module] = PluginModule(own, config, vocabulary, self.library)

    def _build(self) -> None:
        config, vocabulary = self.config, self.vocabulary
        self.encoder = ENCODERS[config.encoder](config)
        no_word = len(vocabulary.words)  # for modules that ignore text; its vector is 0
        self.embedding = nn.Embedding(no_word + 1, config.text_size, no_word)
        self.baseline: nn.Module | None = None
        self.generator: ProgramGenerator | None = None
        if config.baseline:
            self.library = ModuleLibrary({})
            self.baseline = BASELINES[config.baseline](config, vocabulary)
        else:
            self.library = _LIBRARIES[config.library](config, vocabulary)
            self.generator = ProgramGenerator(config, vocabulary) if config.generator else None
        words = torch.tensor([vocabulary.word_ids[answer] for answer in vocabulary.answers])
        self.register_buffer("answer_words", words, persistent=False)

    @property
    def device(self) -> torch.device:
        return self.encoder.boxes.device

    @property
    def module_names(self) -> set[str]:
        return available_modules(self.config, self.vocabulary)

    def adopt(self, modules: Iterable[str]) -> None:
        """Take up registered modules that this model was not trained with, in their latest form."""
        additions = plugins.additions()
        for name in additions.keys() & set(modules) - self.config.modules.keys():
            self.attach(name, additions[name])

    def attach(self, module: str, implementation: plugins.Implementation) -> None:
        with torch.random.fork_rng(devices=[]):
            net = PluginModule(implementation, self.config, self.vocabulary, self.library)
        refuse_weights(net, implementation.name, module)
        self.library.own[module] = net.to(self.device).eval()

    @contextmanager
    def inference_mode(self) -> Iterator[None]:
        """Evaluation mode without gradients; each layer then returns to its earlier mode."""
        modes = [(module, module.training) for module in self.modules()]
        self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module, training in modes:
                module.training = training

    def see(self, pixels: Tensor) -> Images:
        images: Images = self.encoder(pixels.to(self.device))
        return images

    def picture(self, image: ImageLike) -> Picture:
        return read_image(image, self.config.image_size)

    def look(self, pictures: Sequence[Picture]) -> Images:
        """`see`, for inference on users' pictures."""
        with self.inference_mode():
            return self.see(torch.from_numpy(np.stack([picture.pixels for picture in pictures])))

    def map_shape(self, images: Images) -> tuple[int, ...]:
        """As users get and give a map of these images."""
        return self.config.grid

    def blank(self, picture: Picture, images: Images | None = None) -> Result:
        """The result of a dialog that has no rounds yet."""
        doubts = list(answer_warnings.about_image(picture)) if self.config.digit_grids else []
        return Result(picture.name, self.name, doubts, None, [], picture.pixels)

    def answers_of(self, module: str, text: str | None) -> Sequence[str]:
        """What `answer` scores, for a round that ends so."""
        return self.vocabulary.answers

    def picks(self, modules: Sequence[str], chances: NDArray[np.float32]) -> Index:
        """Each round's answer, from its last module and its chances [rounds, A]."""
        best: Index = chances.argmax(1)
        return best

    def doubts(
        self, rounds: Sequence[Round], subjects: Sequence[answer_warnings.Subject], images: Images
    ) -> Iterable[str]:
        """Warnings about one image's rounds. The cautions know only the rules of digit grids."""
        is_known = self.config.digit_grids
        return answer_warnings.about_rounds(rounds, subjects, self.vocabulary) if is_known else ()

    def prepare(
        self,
        dialogs: Dialogs,
        own_history: bool = False,
        lesson: Index | None = None,
        padding: Padding = UNPADDED,
    ) -> Work | Asked:
        """For `forward`, on the host. The pool hears the true answers, or else the model's."""
        if self.baseline is not None:
            return asked(dialogs, self.vocabulary, padding)
        return work_for(dialogs, self.vocabulary, own_history, lesson, padding)

    def forward(self, images: Images, work: Work | Asked, spoken: Spoken | None = None) -> Tensor:
        """Log-probabilities [rounds, A]."""
        if isinstance(work, Asked):
            assert self.baseline is not None
            scores: Tensor = self.baseline(images, work)
            return scores
        texts, questions = self.embedding(work.words), None
        if spoken is not None:
            texts, questions = spoken.texts.where(work.seats[:, :1] >= 0, texts), spoken.questions
        images, history = (
            self.library.prepare_images(images),
            self._history(work.answers, questions),
        )
        trace = self.library.executor().run_plan(work.plan, images, texts, history=history)
        return self.library.answer(trace.contexts)

    def trace(
        self,
        tables: Sequence[Table],
        images: Images,
        done: tuple[Table, Trace] | None = None,
        given: Tensor | None = None,
        answers: Tensor | None = None,
        asked: Sequence[Sentence | None] = (),
    ) -> Trace:
        """Run a written dialog on each image. `given` is as for `execute`.

        Rounds run in turn on the model's own answers, unless the pool hears `answers` [rounds].
        `asked` has the English of the caption and the rounds, for a model that answers from it too.
        """
        arguments, plan, trace = self._planned(tables, done, in_turn=answers is None)
        words = torch.from_numpy(word_ids(arguments, self.vocabulary))
        words, given, answers = moved((words, given, answers), self.device)
        images, texts = self.library.prepare_images(images), self.embedding(words)
        if given is not None:
            given = self.library.from_membership(given.to(texts.dtype))
        return self.library.executor().run_plan(
            plan, images, texts, history=self._history(answers), earlier=trace, replaced=given
        )

    def stand_in(self, calls: Iterable[tuple[str, str | None]]) -> Sentence | None:
        """English for a written statement, from its modules and texts; None if none is needed."""
        return None

    def answer(self, contexts: Tensor) -> Tensor:
        """A trace's contexts [n, C] -> log-probabilities [n, A] of the vocabulary's answers."""
        return self.library.answer(contexts)

    def require_numbers(self, *outputs: Tensor) -> None:
        """Weights can be finite, and yet so large that nothing else is."""
        if any(output.isnan().any() for output in outputs):
            hint = "its training has diverged: train anew with a lower training.learning_rate"
            raise NmnError("the model's output is not finite", hint=hint)

    def _planned(
        self, tables: Sequence[Table], done: tuple[Table, Trace] | None, in_turn: bool = True
    ) -> tuple[tuple[Argument, ...], Plan, Trace | None]:
        """For `trace`: what each text vector stands for, the plan, and what has run before."""
        batch, (table, trace) = join(tables), done or (None, None)
        self.adopt(argument.signature.name for argument in batch.arguments)
        plan = schedule(batch, in_turn=in_turn, done=table)
        return batch.arguments, moved(plan, self.device), trace

    def _history(self, answers: Tensor | None, questions: Tensor | None = None) -> AnswerHistory:
        """With these answers [rounds], or else with the likeliest."""
        said = self._likeliest if answers is None else answers
        return AnswerHistory(self.embedding(self.answer_words), said, questions)

    def _likeliest(self, contexts: Tensor) -> Tensor:
        return self.library.answer(contexts).argmax(1)
