"""What the network asks of a library, beyond what the backend does."""

from torch import Tensor, nn

from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.calls import Images, Library


class ModuleLibrary(Library):
    def __init__(self, nets: dict[str, nn.Module]) -> None:
        super().__init__(nets)
        # A user's networks. A built-in one that they replace stays: it may make the pool's keys.
        self.own = nn.ModuleDict()

    def net(self, name: str) -> nn.Module:
        return self.own[name] if name in self.own else self.nets[name]

    def see(self, images: Images) -> Images:
        """x_vis, from the encoder's output."""
        return images

    def encode_questions(self, words: Tensor, lengths: Tensor) -> Tensor | None:
        """[q, L, T] -> what `pool_keys` gets as `question`, [q, Q]; None if it needs none."""
        return None

    def membership(self, maps: Tensor) -> Tensor:
        """Maps [n, N] read as sets, from 0 to 1, for drawing and for warnings."""
        return maps

    def from_membership(self, sets: Tensor) -> Tensor:
        """Sets [n, N] as this library's maps."""
        return sets

    def context_from(self, answers: tuple[str, ...], vocabulary: Vocabulary) -> nn.Module:
        """A layer from scores for these answers [n, answers] to a context [n, C]."""
        return nn.Linear(len(answers), self.context_size)

    def decaying(self) -> list[nn.Parameter]:
        """The weights that `training.library_decay` is for. Most modules need large ones."""
        return []

    def answer(self, contexts: Tensor) -> Tensor:
        """The answer decoder: [n, C] -> log-probabilities [n, A]."""
        raise NotImplementedError
