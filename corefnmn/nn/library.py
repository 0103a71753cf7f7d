"""The base class of a module library: the networks behind the modules of the language."""

from collections.abc import Mapping

from torch import Tensor, nn

from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend import Executor, Images
from nmn_lang.backend.calls import Entries
from nmn_lang.backend.values import ContextFormat


class ModuleLibrary(nn.Module):
    """A network for each module, with what they share: the pool's keys and the form of a map.

    A module's `forward(calls, *maps)` follows the tensor contract of docs/modules.md. All contexts
    of one library have the same width.
    """

    key_size: int
    context_size: int
    context_format: ContextFormat | None  # set by a library whose contexts modules can take

    def __init__(self, nets: Mapping[str, nn.Module]) -> None:
        super().__init__()
        self.nets = nn.ModuleDict(dict(nets))
        # Plug-ins' networks. A built-in one that they replace stays: it may make the pool's keys.
        self.own = nn.ModuleDict()
        self.context_format = None

    def net(self, name: str) -> nn.Module:
        return self.own[name] if name in self.own else self.nets[name]

    def executor(self, extra: Mapping[str, nn.Module] | None = None) -> Executor:
        """An executor over these same networks, and `extra` ones for this run alone."""
        return Executor(
            dict(self.nets.items()) | dict(self.own.items()) | dict(extra or {}),
            pool_keys=self.pool_keys,
            key_size=self.key_size,
            context_size=self.context_size,
            context_format=self.context_format,
        )

    def pool_keys(self, entries: Entries) -> Tensor:
        """The keys [e, K] by which Refer knows new entries of the pool."""
        raise NotImplementedError

    def answer(self, contexts: Tensor) -> Tensor:
        """The answer decoder: contexts [n, C] to log-probabilities [n, A]."""
        raise NotImplementedError

    def prepare_images(self, images: Images) -> Images:
        """x_vis as the modules read it, from the encoder's output."""
        return images

    def encode_questions(self, words: Tensor, lengths: Tensor) -> Tensor | None:
        """Word vectors [q, L, T] to the `question` of `pool_keys` [q, Q]; None if it reads none."""
        return None

    def membership(self, maps: Tensor) -> Tensor:
        """Read maps [n, N] as sets, from 0 to 1, for drawing and for warnings."""
        return maps

    def from_membership(self, sets: Tensor) -> Tensor:
        """Turn sets [n, N], such as a user's own maps, into this library's maps."""
        return sets

    def context_layer(self, answers: tuple[str, ...], vocabulary: Vocabulary) -> nn.Module:
        """A layer from a plug-in's scores for its answers [n, answers] to a context [n, C]."""
        return nn.Linear(len(answers), self.context_size)

    def decayed_weights(self) -> list[nn.Parameter]:
        """The weights that `training.library_decay` applies to. Most modules need large ones."""
        return []
