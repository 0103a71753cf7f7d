from pathlib import Path

from corefnmn.families.toy import tasks
from corefnmn.families.toy.network import StripeNetwork
from corefnmn.families.toy.parser import KeywordParser

from corefnmn.families.interface import Family
from corefnmn.text.closed_vocabulary import ClosedVocabulary


class ToyFamily(Family):
    def owns_folder(self, folder):
        return folder.stored.get("format") == StripeNetwork.format

    def owns_data(self, data):
        return Path(data).suffix == ".stripes"

    def read_folder(self, folder):
        return folder.read(ClosedVocabulary, StripeNetwork.format)

    def load_network(self, folder):
        return StripeNetwork(*self.read_folder(folder)).load_weights(folder.path)

    def build_parser(self, network):
        return KeywordParser()

    def tasks(self, verb):
        return tasks


FAMILY = ToyFamily()
