"""The paper's two baselines, which answer from one input alone and run no program."""

from collections.abc import Sequence

from torch import Tensor, nn

from corefnmn.config import ModelConfig
from corefnmn.generator import last_states, padded
from corefnmn.grid import CELLS
from corefnmn.vocabulary import Vocabulary
from nmn_lang.backend.calls import Images
from nmn_lang.errors import NmnError


class QuestionOnly(nn.Module):
    """Q: an LSTM over the question, without its history."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        if vocabulary.lexicon is None:
            raise NmnError("the question baseline needs a lexicon in its vocabulary")
        self.lexicon, size = vocabulary.lexicon, config.generator_size
        self.embedding = nn.Embedding(len(self.lexicon.words), config.text_size)
        self.lstm = nn.LSTM(config.text_size, size, config.generator_layers, batch_first=True)
        self.decoder = nn.Linear(size, len(vocabulary.answers))

    def forward(self, images: Images, image_of: Sequence[int], questions: Sequence[str]) -> Tensor:
        """Each round's image and question -> log-probabilities [rounds, A]."""
        rows: dict[str, int] = {}
        row_of = [rows.setdefault(question, len(rows)) for question in questions]
        words, lengths = padded(list(map(self.lexicon.ids, rows)), 0, images.features.device)
        scores: Tensor = self.decoder(last_states(self.lstm(self.embedding(words))[0], lengths))
        return scores.log_softmax(1)[row_of]


class ImageOnly(nn.Module):
    """I: an MLP over all cells' features."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.hidden = nn.Linear(CELLS * config.feature_size, config.hidden_size)
        self.decoder = nn.Linear(config.hidden_size, len(vocabulary.answers))

    def forward(self, images: Images, image_of: Sequence[int], questions: Sequence[str]) -> Tensor:
        scores: Tensor = self.decoder(self.hidden(images.features.flatten(1)).relu())
        return scores.log_softmax(1)[list(image_of)]


BASELINES = {"question": QuestionOnly, "image": ImageOnly}
