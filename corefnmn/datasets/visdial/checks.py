"""Validates whole VisDial files before they are labelled, since labelling takes long."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from corefnmn.datasets.image_folders import SKIP_HINT, counted, warn_of_skipping
from corefnmn.datasets.overlap import Overlap, option_for
from corefnmn.datasets.visdial.official import DialogFile
from corefnmn.io.features.store import FeatureFiles
from nmn_lang.errors import NmnError

Dense = dict[tuple[int, int], NDArray[Any]]  # by image and round
_log = logging.getLogger(__name__)


def check(split: str, files: Sequence[DialogFile], dense: Dense, overlap: Overlap) -> list[int]:
    """Raise an error if a split's files are unusable or do not match its dense labels.

    Lesser faults are logged. It returns the image id of each dialog that has a round.
    """
    widths, unmatched, image_ids = _Widths(), set(dense), []
    for file in files:
        image_ids += _check_file(split, file, dense, unmatched, widths, overlap)
    widths.require_one()
    if dense and len(unmatched) == len(dense):
        option = "--train-dense" if split == "train" else "--dense"
        raise NmnError(f"{option} labels no round of {' or '.join(str(f.path) for f in files)}")
    if unmatched:
        _log.warning("dense labels for rounds that %s lacks: %d", option_for(split), len(unmatched))
    return image_ids


def with_features(image_ids: Sequence[int], features: FeatureFiles, *, skip: bool) -> set[int]:
    """The images that have features. Unless they are to be skipped, any others are refused."""
    distinct = dict.fromkeys(image_ids)
    if lacking := [image_id for image_id in distinct if image_id not in features]:
        fault = f"images that have no features: {counted(lacking, len(distinct))}"
        if not skip:
            raise NmnError(fault, hint=f"nmn features makes them; or {SKIP_HINT}")
        warn_of_skipping(fault)
    return distinct.keys() - lacking


class _Widths:
    """The rounds' numbers of options, which must be the same all over a split."""

    def __init__(self) -> None:
        self._counts, self._first = Counter[int](), dict[int, str]()

    def add(self, width: int, place: str) -> None:
        self._counts[width] += 1
        self._first.setdefault(width, place)

    def require_one(self) -> None:
        if len(self._counts) > 1:
            usual = self._counts.most_common(1)[0][0]
            odd = next(width for width in self._first if width != usual)
            raise NmnError(f"{self._first[odd]} has {odd} answer_options, and others have {usual}")


def _check_file(
    split: str,
    file: DialogFile,
    dense: Dense,
    unmatched: set[tuple[int, int]],
    widths: _Widths,
    overlap: Overlap,
) -> list[int]:
    """Takes the file's rounds out of `unmatched`, and adds them to `widths` and `overlap`."""
    part, image_ids, has_answers = overlap.part(f"{option_for(split)} {file.path}"), [], False
    empty, odd_truths, first_odd_truth = 0, 0, ""
    for index, dialog in enumerate(file, 1):
        place = file.place(index, dialog.image_id)
        if dialog.rounds:
            image_ids.append(dialog.image_id)
            part.add(dialog.image_id, (file.questions[r.question] for r in dialog.rounds))
        empty += not dialog.rounds
        for number, round_ in enumerate(dialog.rounds, 1):
            here, options = f"{place}, round {number}", round_.options
            has_answers |= round_.answer is not None
            width = 0 if options is None else len(options)
            if (key := (dialog.image_id, number)) in dense and len(dense[key]) != width:
                counts = f"{width} answer_options, and {len(dense[key])} dense labels"
                raise NmnError(f"{here} has {counts}")
            unmatched.discard(key)
            if options is None:
                continue
            widths.add(width, here)
            truth, answer = round_.truth, round_.answer
            if truth is not None and file.answers[options[truth]] != file.answers[answer or 0]:
                odd_truths, first_odd_truth = odd_truths + 1, first_odd_truth or here
    if not image_ids:
        raise NmnError(f"{file.path} has no dialog with a round")
    if split == "train" and not has_answers:
        raise NmnError(f"{file.path} has no answers to train on")
    if empty:
        _log.warning("%s: dialogs left out, as they have no round: %d", file.path, empty)
    if odd_truths:
        message = "%s: gt_index, which counts from 0, is not its answer's place; such rounds: %d"
        _log.warning(message, first_odd_truth, odd_truths)
    return image_ids
