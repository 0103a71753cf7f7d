"""The true maps of a dialog's steps, from its rounds' `maps` and its image's `objects`."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from corefnmn.datasets.boxes import assign
from corefnmn.datasets.ground_truth import (
    ALGEBRA,
    Cells,
    GroundTruth,
    Positions,
    derive_ground_truth,
)
from corefnmn.datasets.jsonl.marks import Box, Places, Thing
from corefnmn.datasets.jsonl.records import Record, Round
from corefnmn.text.vocabulary import plain_words
from nmn_lang.backend.arrays import Index
from nmn_lang.signatures import BUILT_IN
from nmn_lang.syntax.tree import Node


def with_truth(dialogs: Sequence[Record], has_objects: bool) -> list[Record]:
    """Those of one image's dialogs that `TrueMaps.of_dialog` can say something of."""
    return [
        record
        for record in dialogs
        if has_objects or any(round_.maps for round_ in record.rounds)
        if all(round_.program is not None for round_ in record.rounds)
    ]


class TrueMaps:
    """The truth about one image, on a model's positions.

    `things` is None if the image's objects are not listed. `labels` are those of the whole split:
    the objects say nothing about a Find of any other text.
    """

    def __init__(
        self, positions: Positions, things: Sequence[Thing] | None, labels: Container[str]
    ) -> None:
        self._positions, self._things, self._labels = positions, things, labels
        self._places, self._unplaced = self._assign([t.box for t in things or ()]), set[Node]()

    def of_dialog(self, rounds: Sequence[Round]) -> GroundTruth:
        """Every round must have a program."""
        programs = [round_.program for round_ in rounds if round_.program is not None]
        answers = [round_.answer for round_ in rounds]
        self._unplaced.clear()
        known = derive_ground_truth(programs, answers, lambda n, t: self.of_part(rounds[n - 1], t))
        return replace(known, unplaced=len(self._unplaced))

    def of_part(self, round_: Round, tree: Node) -> Cells | None:
        """The true map of a lowered tree in this round, if the data settles it."""
        if (given := round_.maps.get(tree)) is not None:
            if isinstance(given, Places):
                return self._if_placed(tree, self._assign(given.boxes))
            return given.ravel()
        if tree.signature != BUILT_IN.get(tree.module):
            return None
        if tree.module == "Scene":
            return self._cells(range(len(self._positions.boxes) + self._positions.has_whole))
        known = (self.of_part(round_, part) for part in tree.inputs if isinstance(part, Node))
        inputs = [cells for cells in known if cells is not None]
        if len(inputs) < len(tree.inputs):
            return None
        if tree.module in ALGEBRA:
            return ALGEBRA[tree.module](*inputs) & self._cells(range(len(self._positions.boxes)))
        chosen = self._chosen(tree.module, " ".join(plain_words(tree.text or "")), inputs)
        return None if chosen is None else self._if_placed(tree, self._places[sorted(chosen)])

    def _chosen(self, module: str, text: str, inputs: Sequence[Cells]) -> set[int] | None:
        """The objects that a module should choose, if the objects settle that."""
        if (things := self._things) is None:
            return None
        given = {i for i, at in enumerate(self._places) if all(at >= 0 and a[at] for a in inputs)}
        if module in ("Find", "Filter") and text in self._labels:
            return {i for i in given if text in things[i].labels}
        if module == "Relocate" and all(text in things[i].relations for i in given):
            return {other for i in given for other in things[i].relations[text]} if given else None
        if module == "Same" and all(text in thing.attributes for thing in things):
            values = {things[i].attributes[text] for i in given}
            return {i for i, thing in enumerate(things) if thing.attributes[text] in values} - given
        return None

    def _assign(self, boxes: Sequence[Box]) -> Index:
        return assign(boxes, self._positions.boxes, self._positions.least_overlap)

    def _if_placed(self, tree: Node, places: Index) -> Cells | None:
        """Where positions may miss a thing, a map without it would say that it is not there."""
        if self._positions.least_overlap is not None and (places < 0).any():
            self._unplaced.add(tree)
            return None
        return self._cells(places)

    def _cells(self, places: Sequence[int] | np.ndarray) -> Cells:
        return np.isin(np.arange(self._positions.count), places)
