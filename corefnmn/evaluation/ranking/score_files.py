"""Files of every option's score, and ensembles of them.

A file is HDF5, with the attributes `format` and `version`, and a row for each round in each of:

    image_id, round_id  the round, which counts from 1
    scores              its options' log-probabilities, up to a constant
    options             the CRC-32 of their texts, joined by newlines, in UTF-8
    tie_key             a number that fixes the order of tied options
    tuned               whether the model was fine-tuned on this dialog

Version 2 adds the checksums of io/checked_file.py.
"""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from corefnmn.datasets.visdial.round_files import RoundId, round_name
from corefnmn.evaluation.ranking import challenge, measures
from corefnmn.io import hdf5
from corefnmn.io.files import OneOrMore
from nmn_lang.errors import NmnError

FORMAT = hdf5.Format(
    "corefnmn-scores",
    version=2,
    checked_since=2,
    label="a file of scores",
    command="nmn eval --scores-out",
)
_log = logging.getLogger(__name__)


class ScoredRound(NamedTuple):
    """A model's scores for one round's options. Each field is a dataset of the file."""

    image_id: int
    round_id: int
    scores: NDArray[np.floating[Any]]  # log-probabilities, up to a constant
    options: int  # their `options_checksum`
    tie_key: int  # for `measures.ranks`
    tuned: bool = False  # whether the model was tuned on this dialog's dense labels

    @property
    def ranks(self) -> NDArray[np.int64]:
        ranks: NDArray[np.int64] = measures.ranks([self.scores], [self.tie_key])[0]
        return ranks


def write_ranking(
    rounds: Sequence[ScoredRound], *, ranks_out: Path | None, scores_out: Path | None = None
) -> None:
    """Write the challenge's ranks file, a scores file, or both."""
    if not rounds and (ranks_out or scores_out):
        raise NmnError("these dialogs list no answer_options to rank")
    if ranks_out is not None:
        challenge.write_ranks(ranks_out, ((r.image_id, r.round_id, r.ranks) for r in rounds))
    if scores_out is not None:
        with hdf5.writing(scores_out) as file:
            file.attrs.update(format=FORMAT.name, version=FORMAT.version)
            for name, column in zip(ScoredRound._fields, zip(*rounds, strict=True), strict=True):
                file.create_dataset(name, data=np.array(column), fletcher32=True)


def may_hold_ranks(path: Path) -> bool:
    """Whether a file is no HDF5, whole or zeroed, and so is to be read as the challenge's JSON."""
    if not os.path.isfile(path):
        return os.path.exists(path)
    with hdf5.named_errors(path, FORMAT), path.open("rb") as file:
        return any(file.read(4)) and not h5py.is_hdf5(path)


def ensemble(paths: Sequence[Path], weights: Sequence[float] = ()) -> list[ScoredRound]:
    """The weighted sum of these files' scores, which ranks as the product of their distributions.

    The files must be of the same rounds and options, in any order. The weights default to 1.
    """
    weights = weights or [1.0] * len(paths)
    if (
        len(weights) != len(paths)
        or not any(weights)
        or not all(0 <= w < math.inf for w in weights)
    ):
        raise NmnError(f"give {len(paths)} weights, one for each file: from 0, and not all 0")
    total: dict[RoundId, ScoredRound] = {}
    for path, weight in zip(paths, weights, strict=True):
        rounds = _read(path)
        if count := len({found.image_id for found in rounds.values() if found.tuned}):
            message = "the model of %s was tuned on %d of its dialogs, so the figures are too high"
            _log.warning(message, path, count)
        total = total or {k: r._replace(scores=np.zeros(len(r.scores))) for k, r in rounds.items()}
        for key in sorted(total.keys() ^ rounds.keys())[:1]:
            has, lacks = (path, paths[0]) if key in rounds else (paths[0], path)
            raise NmnError(f"{has} scores {round_name(key)}, and {lacks} does not")
        for key, found in rounds.items():
            summed = total[key]
            if (found.options, len(found.scores)) != (summed.options, len(summed.scores)):
                raise NmnError(f"{paths[0]} and {path} score other options in {round_name(key)}")
            summed.scores[:] += weight * found.scores.astype(np.float64)
    return list(total.values())


def metrics_of(
    rounds: Sequence[ScoredRound], origin: Path, dialogs: OneOrMore, dense: OneOrMore | None
) -> measures.Metrics:
    """The metrics of these rounds, from the file `origin`, which must be all that have options."""
    return challenge.measure(
        (
            challenge.RankedRound((r.image_id, r.round_id), r.ranks.tolist(), r.options)
            for r in rounds
        ),
        origin,
        dialogs,
        dense,
    )


def _read(path: Path) -> dict[RoundId, ScoredRound]:
    rounds: dict[RoundId, ScoredRound] = {}
    with hdf5.reading(path, FORMAT) as file:
        columns = {name: file[name][:] for name in ScoredRound._fields}
        scores = columns["scores"]
        if scores.ndim != 2 or not scores.size or not np.isfinite(scores).all():
            raise NmnError(f"{path}: scores must be finite numbers, of shape [rounds, options]")
        rows = (column if column is scores else map(int, column) for column in columns.values())
        for found in map(ScoredRound._make, zip(*rows, strict=True)):
            if rounds.setdefault(key := (found.image_id, found.round_id), found) is not found:
                raise NmnError(f"{path} scores {round_name(key)} twice")
    return rounds
