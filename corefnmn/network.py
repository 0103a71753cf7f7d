"""The trainable network: image encoder, word embedding, module library and program generator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from corefnmn.baselines import BASELINES
from corefnmn.config import ModelConfig
from corefnmn.data.dialogs import Example
from corefnmn.encoder import CellEncoder
from corefnmn.generator import Generator
from corefnmn.libraries.base import AnsweringLibrary
from corefnmn.libraries.paper import PaperLibrary
from corefnmn.libraries.sets import SetsLibrary
from corefnmn.script import modules_of
from corefnmn.vocabulary import Vocabulary
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.backend.execute import execute
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import Argument, Table
from nmn_lang.errors import NmnError

_LIBRARIES = {"sets": SetsLibrary, "paper": PaperLibrary}


class Spoken(NamedTuple):
    """Dialogs whose texts come from the generator's word attention, and not from brackets."""

    tables: list[Table]  # of all dialogs; the spoken ones have open arguments
    texts: Tensor  # [open arguments, T], in the order of the tables
    questions: Tensor | None  # [rounds, Q], if the library's keys read them


class Network(nn.Module):
    name = "untrained"  # or what it was loaded by
    answer_words: Tensor
    library: AnsweringLibrary

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary
        self.encoder = CellEncoder(config)
        self._no_word = len(vocabulary.words)  # for modules that ignore text; its vector is 0
        self.embedding = nn.Embedding(self._no_word + 1, config.text_size, self._no_word)
        self.baseline: nn.Module | None = None
        self.generator: Generator | None = None
        if config.baseline:
            self.library = AnsweringLibrary({})
            self.baseline = BASELINES[config.baseline](config, vocabulary)
        else:
            self.library = _LIBRARIES[config.library](config, vocabulary)
            self.generator = Generator(config, vocabulary) if config.generator else None
        words = torch.tensor([vocabulary.word_ids[answer] for answer in vocabulary.answers])
        self.register_buffer("answer_words", words, persistent=False)

    @property
    def device(self) -> torch.device:
        return self.answer_words.device

    @property
    def module_names(self) -> set[str]:
        return modules_of(self.config)

    @contextmanager
    def inferring(self) -> Iterator[None]:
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

    def forward(
        self,
        images: Images,
        dialogs: Sequence[Example],
        image_of: Sequence[int],
        *,
        own_history: bool = False,
        spoken: Spoken | None = None,
    ) -> Tensor:
        """Log-probabilities [rounds, A]. The pool hears the true answers, or else the model's."""
        if self.baseline is not None:
            of_round = [i for i, d in zip(image_of, dialogs, strict=True) for _ in d.questions]
            questions = [question for dialog in dialogs for question in dialog.questions]
            scores: Tensor = self.baseline(images, of_round, questions)
            return scores
        answers = None if own_history else self.answer_ids([a for d in dialogs for a in d.answers])
        tables = spoken.tables if spoken else [dialog.table for dialog in dialogs]
        trace = self.trace(tables, images, image_of, answers, spoken=spoken)
        return self.library.answer(trace.contexts)

    def trace(
        self,
        tables: Sequence[Table],
        images: Images,
        image_of: Sequence[int] | None = None,
        answers: Tensor | None = None,
        done: tuple[Table, Trace] | None = None,
        spoken: Spoken | None = None,
    ) -> Trace:
        """Run dialogs, with `answers` [rounds] as history, or in turn on the model's own."""
        table, trace = done or (None, None)
        plan = schedule(tables, image_of, in_turn=answers is None, done=table, device=self.device)
        history = self.say if answers is None else self.embedding(self.answer_words[answers])
        texts, questions = self.embed(plan.arguments), None
        if spoken is not None:
            rows = [row for row, argument in enumerate(plan.arguments) if argument.is_open]
            index = torch.tensor(rows, dtype=torch.long, device=self.device)
            texts, questions = texts.index_copy(0, index, spoken.texts), spoken.questions
        images = self.library.see(images)
        return execute(plan, self.library, images, texts, history, trace, questions)

    def embed(self, arguments: Sequence[Argument]) -> Tensor:
        """The table of text vectors [arguments, T], from the words between the brackets."""
        vocabulary = self.vocabulary
        words = (text and vocabulary.read(signature.name, text) for signature, text in arguments)
        ids = [vocabulary.word_ids[word] if word else self._no_word for word in words]
        vectors: Tensor = self.embedding(torch.tensor(ids, device=self.device))
        return vectors

    def say(self, contexts: Tensor) -> Tensor:
        """The likeliest answers as text vectors: [n, C] -> [n, T]."""
        vectors: Tensor = self.embedding(self.answer_words[self.library.answer(contexts).argmax(1)])
        return vectors

    def answer_ids(self, answers: Sequence[str]) -> Tensor:
        try:
            ids = [self.vocabulary.answer_ids[answer] for answer in answers]
        except KeyError as error:
            raise NmnError(f"the data has the answer {error}, which the model lacks") from None
        return torch.tensor(ids, dtype=torch.long, device=self.device)
