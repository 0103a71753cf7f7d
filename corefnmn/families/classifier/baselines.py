"""The paper's two baselines, which answer from one input alone and run no program."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from corefnmn.core.config import ModelConfig
from corefnmn.core.sentences import Sentences, last_states, pad_sentences
from corefnmn.datasets.dialogs import Dialogs
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.backend.calls import Images
from nmn_lang.backend.padding import UNPADDED, Padding
from nmn_lang.errors import NmnError


class BaselineBatch(NamedTuple):
    """All that a baseline reads of a batch of dialogs."""

    answers: Tensor  # [rounds] to be scored against
    image: Tensor  # [rounds]
    question: Tensor  # [rounds] rows of `questions`
    questions: Sentences


def baseline_batch(
    dialogs: Dialogs, vocabulary: ClosedVocabulary, padding: Padding = UNPADDED
) -> BaselineBatch:
    """Collate a batch of dialogs for a baseline."""
    rounds, lexicon = dialogs.rounds, vocabulary.lexicon
    distinct, question = np.unique(dialogs.columns.question[rounds], return_inverse=True)
    words = [lexicon.ids(dialogs.questions[i]) if lexicon else () for i in distinct.tolist()]
    columns = (
        dialogs.answer_ids(vocabulary.answers),
        dialogs.image[dialogs.dialog[rounds]],
        question,
    )
    answers, image, row = (padding.rows("rounds", column) for column in columns)
    return BaselineBatch(answers, image, row, pad_sentences(words, 0, padding, "questions"))


class QuestionOnly(nn.Module):
    """The paper's Q baseline: an LSTM over the question, without its history."""

    def __init__(self, config: ModelConfig, vocabulary: ClosedVocabulary) -> None:
        super().__init__()
        if vocabulary.lexicon is None:
            raise NmnError("the question baseline needs a lexicon in its vocabulary")
        size = config.generator_size
        self.embedding = nn.Embedding(len(vocabulary.lexicon.words), config.text_size)
        self.lstm = nn.LSTM(config.text_size, size, config.generator_layers, batch_first=True)
        self.decoder = nn.Linear(size, len(vocabulary.answers))

    def forward(
        self, images: Images, batch: BaselineBatch
    ) -> Tensor:  # log-probabilities [rounds, A]
        words, lengths = batch.questions
        scores: Tensor = self.decoder(last_states(self.lstm(self.embedding(words))[0], lengths))
        return scores.log_softmax(1).index_select(0, batch.question)


class ImageOnly(nn.Module):
    """The paper's I baseline: an MLP over all cells' features."""

    def __init__(self, config: ModelConfig, vocabulary: ClosedVocabulary) -> None:
        super().__init__()
        self.hidden = nn.Linear(config.positions * config.feature_size, config.hidden_size)
        self.decoder = nn.Linear(config.hidden_size, len(vocabulary.answers))

    def forward(self, images: Images, batch: BaselineBatch) -> Tensor:
        scores: Tensor = self.decoder(self.hidden(images.features.flatten(1)).relu())
        return scores.log_softmax(1).index_select(0, batch.image)


BASELINES = {"question": QuestionOnly, "image": ImageOnly}
