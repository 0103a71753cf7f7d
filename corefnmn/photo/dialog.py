"""Dialogs in English with the photo model, whose programs come from the labeller."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from corefnmn.english.asking import Utterance
from corefnmn.images import Picture
from corefnmn.labelling.labeller import Labeller
from corefnmn.nets.network import Network
from corefnmn.photo import reader
from corefnmn.results import Result
from corefnmn.running.dialog import Dialog

labeller = cache(Labeller)


class PhotoDialog(Dialog):
    def _question(self, text: str) -> Utterance:
        return reader.question(labeller(), text, self.result.turns)

    def _caption(self, text: str) -> Utterance:
        return reader.caption(labeller(), text)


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
