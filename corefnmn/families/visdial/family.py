"""The VisDial family's entry in the registry."""

from pathlib import Path
from typing import TYPE_CHECKING

from corefnmn.core.config import ModelConfig
from corefnmn.core.model_folder import ModelFolder
from corefnmn.families.interface import Family, Tasks
from corefnmn.families.visdial.vocabulary import OpenVocabulary

if TYPE_CHECKING:
    from corefnmn.inference.network import Network
    from corefnmn.parsing.span_parser import SpanParser


class VisDialFamily(Family):
    """VisDial models. Their folders have the classifier's format, but name another decoder."""

    def owns_folder(self, folder: ModelFolder) -> bool:
        settings = folder.stored.get("model")
        decoder = settings.get("decoder") if isinstance(settings, dict) else None
        return decoder in ("discriminative", "generative")

    def owns_data(self, data: str | Path) -> bool:
        from corefnmn.datasets.visdial import store

        return store.is_at(data)

    def read_folder(self, folder: ModelFolder) -> tuple[ModelConfig, OpenVocabulary]:
        return folder.read(OpenVocabulary)

    def load_network(self, folder: ModelFolder) -> "Network":
        from corefnmn.families.visdial.network import VisDialNetwork

        return VisDialNetwork(*self.read_folder(folder)).load_weights(folder.path)

    def build_parser(self, network: "Network") -> "SpanParser":
        from corefnmn.families.visdial.network import VisDialNetwork
        from corefnmn.parsing.span_parser import SpanParser

        assert isinstance(network, VisDialNetwork)
        return SpanParser(network.generator)

    def tasks(self, verb: str) -> Tasks:
        from corefnmn.families.visdial import tasks

        return tasks


FAMILY = VisDialFamily()
