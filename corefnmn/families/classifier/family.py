"""The classifier family's entry in the registry."""

from pathlib import Path
from typing import TYPE_CHECKING

from corefnmn.core.config import ModelConfig
from corefnmn.core.model_folder import ModelFolder
from corefnmn.families.interface import Family, Tasks
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.phrase_vocabulary import as_read_by

if TYPE_CHECKING:
    from corefnmn.inference.network import Network
    from corefnmn.parsing.word_parser import WordParser


class ClassifierFamily(Family):
    """It owns whatever no other family does, and so is the one to say what is wrong with it."""

    def owns_folder(self, folder: ModelFolder) -> bool:
        return True

    def owns_data(self, data: str | Path) -> bool:
        return True

    def read_folder(self, folder: ModelFolder) -> tuple[ModelConfig, ClosedVocabulary]:
        config, vocabulary = folder.read(ClosedVocabulary)
        return config, as_read_by(config.text_encoder, vocabulary)

    def load_network(self, folder: ModelFolder) -> "Network":
        from corefnmn.families.classifier.network import ClassifierNetwork

        return ClassifierNetwork(*self.read_folder(folder)).load_weights(folder.path)

    def build_parser(self, network: "Network") -> "WordParser":
        from corefnmn.families.classifier.network import ClassifierNetwork

        assert isinstance(network, ClassifierNetwork)
        return network.build_parser()

    def tasks(self, verb: str) -> Tasks:
        from corefnmn.families.classifier import tasks

        return tasks


FAMILY = ClassifierFamily()
