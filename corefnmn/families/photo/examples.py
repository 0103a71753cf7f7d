"""A split of JSON Lines as a photo model learns from it, and is probed on it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from corefnmn.core import plugins
from corefnmn.datasets import locations
from corefnmn.datasets.ground_truth import GroundTruth, Positions
from corefnmn.datasets.image_folders import Missing
from corefnmn.datasets.jsonl import records
from corefnmn.datasets.jsonl.records import Record, Round
from corefnmn.datasets.jsonl.true_maps import TrueMaps, with_truth
from corefnmn.datasets.split_names import split_named
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.vocabulary import MAX_REGIONS, PhotoVocabulary
from corefnmn.families.photo.wording import as_said
from corefnmn.io.blank_images import DataImageReader
from corefnmn.io.formats import errors_at
from corefnmn.io.images import Picture
from nmn_lang.errors import NmnError, printable
from nmn_lang.signatures import is_built_in
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

_LEAST_OVERLAP = 0.4  # the IoU at which a region is a true box's thing
_log = logging.getLogger(__name__)


class Examples:
    """Its programs have been checked. One that the model cannot read gives way to its question."""

    def __init__(
        self,
        network: PhotoNetwork,
        data: str | Path,
        split: str,
        missing: Missing = "refuse absent",
    ) -> None:
        path = locations.json_lines_file(data)
        if path is None:
            fault = "is not JSON Lines" if Path(data).exists() else "does not exist"
            hint = "a photo model takes a .jsonl file, or the folder of nmn data gqa"
            raise NmnError(f"{data} {fault}", hint=hint)
        self.path, self.stored = path, records.read(path, split_named(split), missing=missing)
        self._network, faults = network, list[NmnError]()
        self._read_image = DataImageReader()
        records.require_fit(self.stored.records, (MAX_REGIONS,))
        about: dict[str, list[Record]] = {}
        for record in self.stored.records:
            about.setdefault(record.image, []).append(_readable(record, faults))
        self.photos = list(about.values())  # the dialogs about each
        if unasked := len(self.stored.objects.keys() - about.keys()):
            _log.warning("photos that have objects but no dialog, and so are not used: %d", unasked)
        self.without_image = [_readable(record, faults) for record in self.stored.without_image]
        if faults:
            first = printable(f"{faults[0].diagnostics[0].place}{faults[0].message}")
            _log.warning("programs that give way to their questions: %d, as %s", len(faults), first)

    def placed_rounds(self) -> Iterator[tuple[str, Round]]:
        """Each round about a photo, after its location for error messages."""
        for dialogs in self.photos:
            for record in dialogs:
                for number, round_ in enumerate(record.rounds, 1):
                    yield record.place(number), round_

    def __len__(self) -> int:
        return len(self.photos)

    def image_name(self, index: int) -> str:
        return self.photos[index][0].image

    def pictures(self, indices: Sequence[int]) -> list[Picture]:
        found = []
        for record in (self.photos[index][0] for index in indices):
            with errors_at(record.origin):
                found.append(self._read_image(record.image, self._network.image_size))
        return found

    def true_maps(self, index: int, positions: Positions) -> TrueMaps:
        """The truth about one photo. The whole picture is no region, so no box is put on it."""
        has_whole = not self._network.encoder.settings.detector_alone
        boxes = positions.boxes[:-1] if has_whole else positions.boxes
        regions = Positions(boxes, positions.count, _LEAST_OVERLAP, has_whole)
        return TrueMaps(regions, self.stored.objects.get(self.image_name(index)), self._labels)

    def has_ground_truth(self, index: int) -> bool:
        return bool(self._with_truth(index))

    def ground_truth(self, index: int, positions: Positions) -> list[GroundTruth]:
        truth = self.true_maps(index, positions)
        found = (truth.of_dialog(record.rounds) for record in self._with_truth(index))
        return [replace(each, answers=tuple(map(as_said, each.answers))) for each in found]

    def _with_truth(self, index: int) -> list[Record]:
        return with_truth(self.photos[index], self.image_name(index) in self.stored.objects)

    @cached_property
    def _labels(self) -> set[str]:
        things = (thing for listed in self.stored.objects.values() for thing in listed)
        return {label for thing in things for label in thing.labels}


def plugins_in(program: Node | None) -> list[str]:
    """The modules of a program that plug-ins have added to the language."""
    nodes = () if program is None else Program([program]).nodes()
    return [node.module for node in nodes if not is_built_in(node.signature)]


def _readable(record: Record, faults: list[NmnError]) -> Record:
    """Without the programs whose texts the model refuses. Their errors are added to `faults`."""
    rounds, vocabulary = [], PhotoVocabulary()
    for number, round_ in enumerate(record.rounds, 1):
        place = record.place(number)
        if missing := [m for m in plugins_in(round_.program) if m not in plugins.additions()]:
            hint = "give it one with corefnmn.register"
            raise NmnError(f"{place}: {missing[0]} has a signature, but no network", hint=hint)
        try:
            with errors_at(place):
                for node in () if round_.program is None else Program([round_.program]).nodes():
                    if node.signature.text != "none":
                        vocabulary.read(node.module, node.argument, node.word_span)
            rounds.append(round_)
        except NmnError as error:
            if round_.question is None:
                raise
            faults.append(error)
            rounds.append(replace(round_, program=None, maps={}))
    return replace(record, rounds=tuple(rounds))
