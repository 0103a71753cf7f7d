"""Validates a whole VisDial file before it is labelled, since labelling takes long."""

import logging
from collections import Counter
from typing import Any

from numpy.typing import NDArray

from corefnmn.datasets.visdial.official import DialogFile
from corefnmn.io.features.store import FeatureFiles
from nmn_lang.errors import NmnError

Dense = dict[tuple[int, int], NDArray[Any]]  # by image and round
_log = logging.getLogger(__name__)


def check(file: DialogFile, features: FeatureFiles | None, dense: Dense, trains: bool) -> list[int]:
    """Raise an error if the file is unusable or does not match its features and dense labels.

    `trains` says whether it is the train split, which needs answers. Lesser faults are logged.
    It returns the image id of each dialog that is kept.
    """
    widths, first_of_width = Counter[int](), dict[int, str]()
    unmatched, image_ids, has_answers = set(dense), [], False
    empty, odd_truths, first_odd_truth = 0, 0, ""
    for index, dialog in enumerate(file, 1):
        place = file.place(index, dialog.image_id)
        if dialog.rounds:
            image_ids.append(dialog.image_id)
        empty += not dialog.rounds
        if features is not None and dialog.rounds and dialog.image_id not in features:
            raise NmnError(f"{place} has no features", hint="nmn features makes them")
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
            widths[width] += 1
            first_of_width.setdefault(width, here)
            truth, answer = round_.truth, round_.answer
            if truth is not None and file.answers[options[truth]] != file.answers[answer or 0]:
                odd_truths, first_odd_truth = odd_truths + 1, first_odd_truth or here
    if len(widths) > 1:
        usual = widths.most_common(1)[0][0]
        odd = next(width for width in first_of_width if width != usual)
        raise NmnError(f"{first_of_width[odd]} has {odd} answer_options, and others have {usual}")
    if not image_ids:
        raise NmnError(f"{file.path} has no dialog with a round")
    if trains and not has_answers:
        raise NmnError(f"{file.path} has no answers to train on")
    if dense and len(unmatched) == len(dense):
        raise NmnError(f"{'--train-dense' if trains else '--dense'} labels no round of {file.path}")
    if empty:
        _log.warning("%s: dialogs left out, as they have no round: %d", file.path, empty)
    if odd_truths:
        message = "%s: gt_index, which counts from 0, is not its answer's place; such rounds: %d"
        _log.warning(message, first_odd_truth, odd_truths)
    if unmatched:
        option = "--train" if trains else "--val"
        _log.warning("dense labels for rounds that %s lacks: %d", option, len(unmatched))
    return image_ids
