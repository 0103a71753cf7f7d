"""The interface of a family's network: how it sees an image, reads a text and gives an answer."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from corefnmn.core import model_folder, plugins, results
from corefnmn.core.bound_program import available_modules
from corefnmn.core.config import ModelConfig
from corefnmn.core.plugins import Implementation
from corefnmn.io import weights
from corefnmn.io.images import Picture
from corefnmn.nn.library import ModuleLibrary
from corefnmn.nn.plugin_module import PluginModule, refuse_weights
from corefnmn.text.stored_vocabulary import StoredVocabulary
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend import Executor, Images
from nmn_lang.backend.calls import Trace
from nmn_lang.backend.execute import AnswerEncoder, AnswerHistory
from nmn_lang.backend.plan import Plan
from nmn_lang.backend.table import Argument, Table
from nmn_lang.backend.values import Candidates
from nmn_lang.compiler.lowering import Dag, Step


class ImageEncoding(NamedTuple):
    """What a network makes of one picture."""

    images: Images  # a batch of one
    map_shape: tuple[int, ...]  # of a map as users get and give it: the grid, or (regions,)
    warnings: tuple[str, ...] = ()
    regions: NDArray[np.float32] | None = None  # as in `Result`
    region_names: tuple[str, ...] | None = None


class Subject(NamedTuple):
    """The entry of the pool that holds what a round, or the caption, was about."""

    place: int  # in the pool
    step: results.Step
    finds: tuple[str | None, ...]  # the texts of its round's Finds and Filters
    answer: str | None
    round: int


class DialogInputs(NamedTuple):
    """What is known of one dialog of a batch, beside its table."""

    dag: Dag
    questions: Sequence[str | None]  # the English of its caption and rounds
    replaced: Collection[int]  # the steps whose maps the user has given
    told: Sequence[str | None] | None  # true answers as text, for a pool that hears any words


class AnswerReader(Protocol):
    """Puts one dialog's contexts into words. `Network` explains the methods."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    def choose_answer(
        self, last: Step, probabilities: NDArray[np.float32]
    ) -> tuple[Sequence[str], int]: ...

    def referent(self, step: int) -> str | None: ...

    def warnings(
        self, rounds: Sequence[results.Round], subjects: Sequence[Subject], images: Images
    ) -> Iterable[str]: ...


@dataclass(frozen=True)
class ProgramBatch:
    """Scheduled programs, one for each image. The network adds text vectors, and executes it."""

    library: ModuleLibrary
    executor: Executor
    plan: Plan
    images: Images
    arguments: tuple[Argument, ...]  # the distinct (module, text) pairs
    tables: Sequence[Table]  # each dialog's program
    dialogs: Sequence[DialogInputs]
    true_answers: Tensor | None  # [rounds] for the pool to hear, in place of the model's own
    earlier: Trace | None  # of the rounds that have been run before
    replaced: Tensor | None  # [steps, N] sets to put in the place of steps' own; NaN elsewhere

    def execute(
        self,
        texts: Tensor,
        history: AnswerHistory | AnswerEncoder | None = None,
        *,
        candidates: Candidates | None = None,
    ) -> Trace:
        """`texts` [arguments, T] are the vectors, and `history` gives the pool the answers.

        `candidates` gives the words of a step's attribute, if not all attributes have the same.
        """
        replaced = self.replaced
        if replaced is not None:
            replaced = self.library.from_membership(replaced.to(texts.dtype))
        return self.executor.run_plan(
            self.plan,
            self.library.prepare_images(self.images),
            texts,
            strings=[argument.text for argument in self.arguments],
            history=history,
            earlier=self.earlier,
            replaced=replaced,
            candidates=candidates,
        )


class Network(nn.Module, ABC):
    """A family's layers. A subclass makes `encoder` and `library`, and then calls `add_plugins`.

    One that can be trained is built from a config and a vocabulary alone, with random weights.
    """

    title: ClassVar[str]  # the family's name in messages
    format: ClassVar[str] = model_folder.FORMAT  # of its folder
    # Programs that are run at once. With 1, images differ in their positions, and only programs
    # about the same image share a batch.
    batch_size = 64
    name = "untrained"  # or what it was loaded by
    origin: Path | None = None  # the folder that it was loaded from
    encoder: nn.Module
    library: ModuleLibrary

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary
        # What pictures are scaled to: a height and a width, or the most for the longer side.
        self.image_size: tuple[int, int] | int = config.image_size

    @abstractmethod
    def encode_images(self, pictures: Sequence[Picture]) -> list[ImageEncoding]:
        """Do all the work that depends on an image alone."""

    @abstractmethod
    def run(self, batch: ProgramBatch) -> Trace:
        """Encode the batch's text arguments, and call its `execute`."""

    def score_answers(self, contexts: Tensor) -> Tensor:
        """A trace's contexts [rounds, C] to log-probabilities [rounds, A]."""
        return self.library.answer(contexts)

    def decode_answers(self, contexts: Tensor) -> tuple[Sequence[Sequence[str]], Tensor]:
        """The answers that it writes for each round, if any, the best first; and the scores."""
        return (), self.score_answers(contexts)

    def answer_reader(self, trace: Trace, dialog: int) -> AnswerReader:
        """The network itself, unless the words of a dialog's answers are found as it runs."""
        return self

    def choose_answer(
        self, last: Step, probabilities: NDArray[np.float32]
    ) -> tuple[Sequence[str], int]:
        """The answers that one round's probabilities are of, and the place of the one to give."""
        return self.vocabulary.answers, int(probabilities.argmax())

    def referent(self, step: int) -> str | None:
        """The words of the thing that a Refer chose, if a pool entry can name several things."""
        return None

    def warnings(
        self, rounds: Sequence[results.Round], subjects: Sequence[Subject], images: Images
    ) -> Iterable[str]:
        """Reasons to doubt the answers about one image. They never change an answer."""
        return ()

    def trainable_parts(self) -> dict[str, list[nn.Module]]:
        """What `--train-only` may name, besides single modules."""
        return {"encoder": [self.encoder], "library": [self.library]}

    def folder_contents(self, path: Path) -> dict[Path, str | bytes]:
        """The files that save it in this folder."""
        assert isinstance(self.vocabulary, StoredVocabulary)
        stored = weights.as_bytes(self.state_dict())
        return model_folder.folder_contents(path, self.config, self.vocabulary, stored, self.format)

    def load_weights(self, folder: Path) -> Self:
        """Fill every layer from a model folder, or name the first tensor that does not fit."""
        path = folder / model_folder.WEIGHTS
        weights.load_state(self, weights.read_tensors(path)[0], path)
        return self

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    @property
    def images_at_once(self) -> int:
        """The most that `encode_images` is given."""
        return self.batch_size

    @property
    def module_names(self) -> set[str]:
        return available_modules(self.config, self.vocabulary)

    def add_plugins(self) -> None:
        """Build the plug-ins' networks that the config names. Their weights are saved with it."""
        for module, plugin in plugins.chosen(self.config.modules).items():
            self.library.own[module] = PluginModule(
                plugin, self.config, self.vocabulary_for(plugin), self.library
            )

    def vocabulary_for(self, plugin: Implementation) -> Vocabulary:
        """The vocabulary whose answers are the columns of a plug-in's contexts."""
        return self.vocabulary

    def untrained_plugin(self, module: str, plugin: Implementation) -> PluginModule:
        """A plug-in's network that this one was not trained with. It may have no weights."""
        with torch.random.fork_rng(devices=[]):
            net = PluginModule(plugin, self.config, self.vocabulary_for(plugin), self.library)
        refuse_weights(net, plugin.name, module)
        return net.eval()

    def require_plugins(self, modules: Iterable[str]) -> dict[str, nn.Module]:
        """Networks for those of these modules that are registered, but not part of this one."""
        additions, extra = plugins.additions(), dict[str, nn.Module]()
        for name in additions.keys() & set(modules) - self.config.modules.keys():
            built = _untrained_plugins.setdefault(self, {})
            if additions[name] not in built:
                built[additions[name]] = self.untrained_plugin(name, additions[name])
            extra[name] = built[additions[name]].to(self.device)
        return extra

    def executor(self, modules: Iterable[str]) -> Executor:
        """An executor for programs of these modules."""
        return self.library.executor(self.require_plugins(modules))


# They are built once for each network, and kept outside it, so that running changes no model.
_untrained_plugins: WeakKeyDictionary[Network, dict[Implementation, PluginModule]]
_untrained_plugins = WeakKeyDictionary()
