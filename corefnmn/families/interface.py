"""What a family of models supplies. docs/architecture.md says where to add one.

Family          which folders and data are its own, and how to load the rest
Vocabulary      what may stand in a module's brackets (text/vocabulary.py)
Network         how an image and a text are encoded, and which modules run (inference/)
QuestionParser  how English becomes a program (parsing/interface.py)
Tasks           its evaluation, and a `TrainingTask`: batches, loss and validation (training/)
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from corefnmn.core.config import ModelConfig
from corefnmn.core.model_folder import ModelFolder
from corefnmn.text.vocabulary import Vocabulary

if TYPE_CHECKING:  # these need torch
    from corefnmn.datasets.image_folders import Missing
    from corefnmn.datasets.split import ProbedSplit
    from corefnmn.evaluation.ranking.report import Ranking
    from corefnmn.evaluation.request import EvaluationRequest
    from corefnmn.evaluation.scores import Evaluation
    from corefnmn.inference.network import Network
    from corefnmn.parsing.interface import QuestionParser
    from corefnmn.training.task import TrainingRequest, TrainingTask


class Tasks(Protocol):
    """A family's work on its data sets. Each refuses, by name, a network of another family."""

    def build_task(self, request: "TrainingRequest") -> "TrainingTask": ...

    def evaluate(
        self, network: "Network", request: "EvaluationRequest"
    ) -> "Evaluation | Ranking": ...

    def open_for_probe(
        self, network: "Network", data: str | Path, split: str, missing: "Missing"
    ) -> "ProbedSplit": ...


class Family(Protocol):
    """The `FAMILY` of a folder's family.py.

    It imports torch only in the last three methods, so that a program's words are checked at once.
    """

    reads_any_data: bool = False  # whether it, and not the data's owner, has its models' tasks

    def owns_folder(self, folder: ModelFolder) -> bool: ...

    def owns_data(self, data: str | Path) -> bool: ...

    def read_folder(self, folder: ModelFolder) -> tuple[ModelConfig, Vocabulary]:
        """What a model can run, without its weights."""

    def load_network(self, folder: ModelFolder) -> "Network":
        """The folder's network, with its weights, on the CPU."""

    def build_parser(self, network: "Network") -> "QuestionParser[Any, Any]":
        """A parser for the network's weights as they are now. Raises if it reads no English."""

    def tasks(self, verb: str) -> Tasks:
        """Raises, if its models cannot be `verb` (trained, scored or probed) on a data set."""
