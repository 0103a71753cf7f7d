"""Dialogs in English with the photo model, whose programs come from the labeller."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from corefnmn.core.results import Result
from corefnmn.families.classifier.network import Network
from corefnmn.families.photo import parser
from corefnmn.inference.dialog import Dialog
from corefnmn.inference.utterances import Utterance
from corefnmn.io.images import Picture
from corefnmn.parsing.labelling.labeller import Labeller

labeller = cache(Labeller)


class PhotoDialog(Dialog):
    def _question(self, text: str) -> Utterance:
        return parser.question(labeller(), text, self.result.turns)

    def _caption(self, text: str) -> Utterance:
        return parser.caption(labeller(), text)


def interviewed(
    network: Network, questions: Sequence[str], caption: str | None, pictures: Iterable[Picture]
) -> Iterator[Result]:
    """A round at a time, since a program depends on the answers before it."""
    for picture in pictures:
        dialog = PhotoDialog(network, picture)
        opening = [] if caption is None else [dialog.caption(caption)]
        parts = [dialog.ask(question) for question in questions]
        warnings = dict.fromkeys(warning for part in opening + parts for warning in part.warnings)
        rounds = [round_ for part in parts for round_ in part.rounds]
        yield replace(dialog.result, warnings=list(warnings), rounds=rounds)
