"""The trainable network: image encoder, word embedding and module library, on the backend."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from corefnmn.config import ModelConfig
from corefnmn.data.batch import Batch
from corefnmn.encoder import CellEncoder
from corefnmn.libraries.sets import SetsLibrary
from corefnmn.vocabulary import Vocabulary
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.backend.execute import execute
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import Argument, Table
from nmn_lang.errors import NmnError


class Network(nn.Module):
    name = "untrained"  # or what it was loaded by
    answer_words: Tensor

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary
        self.encoder = CellEncoder(config)
        self._no_word = len(vocabulary.words)  # for modules that ignore text; its vector is 0
        self.embedding = nn.Embedding(self._no_word + 1, config.text_size, self._no_word)
        self.library = SetsLibrary(config, vocabulary)
        words = torch.tensor([vocabulary.word_ids[answer] for answer in vocabulary.answers])
        self.register_buffer("answer_words", words, persistent=False)

    @property
    def device(self) -> torch.device:
        return self.answer_words.device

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

    def forward(self, batch: Batch, *, own_history: bool = False) -> Tensor:
        """Log-probabilities [rounds, A]. The pool hears the true answers, or else the model's."""
        images = self.encoder(batch.pixels.to(self.device))
        answers = None if own_history else self.answer_ids(batch.answers)
        return self.library.answer(self.trace(batch.tables, images, batch.image, answers).contexts)

    def trace(
        self,
        tables: Sequence[Table],
        images: Images,
        image_of: Sequence[int] | None = None,
        answers: Tensor | None = None,
        done: tuple[Table, Trace] | None = None,
    ) -> Trace:
        """Run dialogs, with `answers` [rounds] as history, or in turn on the model's own."""
        table, trace = done or (None, None)
        plan = schedule(tables, image_of, in_turn=answers is None, done=table, device=self.device)
        history = self.say if answers is None else self.embedding(self.answer_words[answers])
        return execute(plan, self.library, images, self.embed(plan.arguments), history, trace)

    def embed(self, arguments: Sequence[Argument]) -> Tensor:
        """The table of text vectors [arguments, T], from the words between the brackets."""
        vocabulary = self.vocabulary
        words = (vocabulary.read(signature.name, text) for signature, text in arguments)
        ids = [self._no_word if word is None else vocabulary.word_ids[word] for word in words]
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
