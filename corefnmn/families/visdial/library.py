"""The paper's modules, with the parts that VisDial adds around them."""

from torch import Tensor, nn

from corefnmn.core.config import ModelConfig
from corefnmn.families.visdial.decoders import Discriminative, Generative
from corefnmn.nn import paper
from nmn_lang.backend.calls import Entries
from nmn_lang.backend.executor import mean_text_keys


class Alignment(nn.Module):
    """Is this the caption's image? From what its program attends to, and its encoding."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.seen = nn.Linear(config.feature_size, config.hidden_size)
        self.caption = nn.Linear(config.generator_size, config.hidden_size)
        self.out = nn.Linear(config.hidden_size, 1)

    def forward(self, attended: Tensor, captions: Tensor) -> Tensor:  # [n, D], [n, G] -> logits [n]
        logits: Tensor = self.out(self.seen(attended) * self.caption(captions))
        return logits[:, 0]


class VisDialLibrary(paper.Distributions):
    """The paper's modules, with the pool's keys, the alignment classifier and the decoder."""

    def __init__(self, config: ModelConfig, words: int) -> None:
        super().__init__(config)
        size, hidden = config.generator_size, config.hidden_size
        # With a memory, the generator's LSTM over the history serves the pool too.
        self.history = None
        if not config.memory:
            layers = config.generator_layers
            self.history = nn.LSTM(config.text_size, size, layers, batch_first=True)
        self.key = nn.Linear(size, config.text_size)  # h_ref, from a round's encoding
        # Without the norm, the question saturates the tanh, and no gradient reaches the modules.
        self.join = nn.Sequential(
            nn.Linear(hidden + size, hidden),
            nn.LayerNorm(hidden),
            nn.Tanh(),
            nn.Linear(hidden, hidden),
        )
        self.alignment = Alignment(config)
        is_generative = config.decoder == "generative"
        self.decoder = Generative(config, words) if is_generative else Discriminative(config)

    def pool_keys(self, entries: Entries) -> Tensor:  # [e, T]
        """A round's key is its h_ref, passed in as its answer. Others take their texts' mean."""
        round_keys = entries.answers.index_select(0, entries.answer)
        return round_keys.where(entries.answer[:, None] > 0, mean_text_keys(entries))

    def membership(self, maps: Tensor) -> Tensor:
        """Maps divided by their maxima, since a photograph's maps are seldom near 0 anywhere."""
        return maps / maps.amax(1, keepdim=True).clamp(min=1e-12)
