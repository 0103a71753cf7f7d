"""What the network asks of a library, beyond what the backend does."""

from torch import Tensor, nn

from nmn_lang.backend.calls import Images, Library


class AnsweringLibrary(Library):
    def see(self, images: Images) -> Images:
        """x_vis, from the encoder's output."""
        return images

    def encode_questions(self, words: Tensor, lengths: Tensor) -> Tensor | None:
        """[q, L, T] -> what `pool_keys` gets as `question`, [q, Q]; None if it needs none."""
        return None

    def membership(self, maps: Tensor) -> Tensor:
        """Maps [n, N] read as sets, from 0 to 1, for drawing and for warnings."""
        return maps

    def decaying(self) -> list[nn.Parameter]:
        """The weights that `training.library_decay` is for. Most modules need large ones."""
        return []

    def answer(self, contexts: Tensor) -> Tensor:
        """The answer decoder: [n, C] -> log-probabilities [n, A]."""
        raise NotImplementedError
