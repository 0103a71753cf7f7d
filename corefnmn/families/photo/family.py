"""The photo family's entry in the registry."""

from pathlib import Path
from typing import TYPE_CHECKING

from corefnmn.core.config import ModelConfig
from corefnmn.core.model_folder import ModelFolder
from corefnmn.families.interface import Family, Tasks
from corefnmn.families.photo import settings
from corefnmn.families.photo.vocabulary import PhotoVocabulary

if TYPE_CHECKING:
    from corefnmn.families.photo.network import PhotoNetwork
    from corefnmn.families.photo.parser import PhotoParser
    from corefnmn.inference.network import Network


class PhotoFamily(Family):
    """Photo models. They run on pretrained networks, and `tuning` fine-tunes the rest."""

    reads_any_data = True

    def owns_folder(self, folder: ModelFolder) -> bool:
        return folder.stored.get("format") == settings.FORMAT

    def owns_data(self, data: str | Path) -> bool:
        return False

    def read_folder(self, folder: ModelFolder) -> tuple[ModelConfig, PhotoVocabulary]:
        config = ModelConfig(digit_grids=False, modules=settings.read(folder).modules)
        return config, PhotoVocabulary(taught=settings.read_word_lists(folder.path).taught)

    def load_network(self, folder: ModelFolder) -> "PhotoNetwork":
        from corefnmn.families.photo.network import PhotoNetwork

        words, heads = settings.read_word_lists(folder.path), settings.read_heads(folder.path)
        return PhotoNetwork(settings.read(folder), words, heads).load_weights(folder.path)

    def build_parser(self, network: "Network") -> "PhotoParser":
        from corefnmn.families.photo.network import PhotoNetwork
        from corefnmn.families.photo.parser import PhotoParser

        assert isinstance(network, PhotoNetwork)
        return PhotoParser(network.reader)

    def tasks(self, verb: str) -> Tasks:
        from corefnmn.families.photo import tasks

        return tasks


FAMILY = PhotoFamily()
