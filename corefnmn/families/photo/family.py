"""The photo family's entry in the registry."""

from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from corefnmn.core.config import ModelConfig
from corefnmn.core.model_folder import ModelFolder
from corefnmn.families.interface import Family
from corefnmn.families.photo import settings
from corefnmn.families.photo.vocabulary import PhotoVocabulary
from nmn_lang.errors import NmnError

if TYPE_CHECKING:
    from corefnmn.families.photo.parser import RuleParser
    from corefnmn.inference.network import Network


class PhotoFamily(Family):
    """The family of photo models, which run on pretrained networks and cannot be trained."""

    def owns_folder(self, folder: ModelFolder) -> bool:
        return folder.stored.get("format") == settings.FORMAT

    def owns_data(self, data: str | Path) -> bool:
        return False

    def read_folder(self, folder: ModelFolder) -> tuple[ModelConfig, PhotoVocabulary]:
        settings.read(folder)  # for its errors
        return ModelConfig(digit_grids=False), PhotoVocabulary()

    def load_network(self, folder: ModelFolder) -> "Network":
        from corefnmn.families.photo.network import PhotoNetwork

        return PhotoNetwork(settings.read(folder))

    def build_parser(self, network: "Network") -> "RuleParser":
        from corefnmn.families.photo.parser import RuleParser

        return RuleParser()

    def tasks(self, verb: str) -> NoReturn:
        hint = "it has no weights of its own; benchmarks/photo.py measures it"
        raise NmnError(f"a photo model cannot be {verb} on a data set", hint=hint)


FAMILY = PhotoFamily()
