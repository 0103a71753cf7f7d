"""Writes and scores the ranks file that the VisDial challenge takes. Rounds count from 1."""

import json
import logging
import zlib
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corefnmn.datasets.visdial.official import DialogFile
from corefnmn.datasets.visdial.round_files import (
    RoundId,
    are_numbers,
    read_dense,
    round_name,
    round_records,
)
from corefnmn.evaluation.ranking.measures import Metrics, metrics, ndcg
from corefnmn.io import files
from corefnmn.io.files import OneOrMore
from nmn_lang.errors import NmnError

_log = logging.getLogger(__name__)


class RankedRound(NamedTuple):
    """One round's ranks as a file gives them, not yet checked."""

    key: RoundId
    ranks: Any
    options: int | None = None  # the `options_checksum` of what was ranked, if it is known
    place: str | None = None  # in the file, for messages


class _Listed(NamedTuple):
    """What a file of dialogs says of a round's options."""

    size: int
    truth: int | None
    checksum: int


def options_checksum(options: Iterable[str]) -> int:
    """A CRC-32 of a round's options, in order. It tells whether two files rank the same ones."""
    return zlib.crc32("\n".join(options).replace("\0", " ").encode(errors="replace"))


def write_ranks(path: str | Path, rounds: Iterable[tuple[int, int, ArrayLike]]) -> None:
    """Write (image_id, round_id, ranks) as they come. The file appears once it is whole."""
    with files.replacing(Path(path)) as partial, partial.open("w") as file:
        file.write("[")
        for index, (image_id, round_id, ranks) in enumerate(rounds):
            record = {
                "image_id": int(image_id),
                "round_id": int(round_id),
                "ranks": np.asarray(ranks).tolist(),
            }
            file.write((",\n" if index else "") + json.dumps(record, separators=(",", ":")))
        file.write("]\n")


def score(
    ranks_path: str | Path, dialogs_path: OneOrMore, dense_path: OneOrMore | None = None
) -> Metrics:
    """The metrics of a ranks file, which must rank every round that has options, once.

    The dialogs, and the dense labels, may each be in several files.
    """
    records = round_records(Path(ranks_path))
    rounds = (RankedRound(key, record.get("ranks"), place=place) for key, record, place in records)
    return measure(rounds, ranks_path, dialogs_path, dense_path)


def measure(
    rounds: Iterable[RankedRound],
    ranks_path: str | Path,
    dialogs_path: OneOrMore,
    dense_path: OneOrMore | None,
) -> Metrics:
    """Check the rounds that were read from `ranks_path` against the dialogs, and score them."""
    unranked: dict[RoundId, _Listed] = {}
    for path in files.as_paths(dialogs_path):
        unranked |= _rounds(DialogFile(path), earlier=unranked)
    dialogs = _named(dialogs_path)
    dense = _dense_labels(dense_path, unranked, dialogs) if dense_path else {}
    true_ranks, ndcgs = [], []
    for key, given, options, place in rounds:
        place = place or f"{ranks_path}: {round_name(key)}"
        if key not in unranked:
            raise NmnError(f"{place} is not among the rounds with options in {dialogs}")
        size, truth, checksum = unranked.pop(key)
        if options not in (None, checksum):
            raise NmnError(f"{place} was scored on other options than those in {dialogs}")
        ranks = _permutation(given, size, place)
        if truth is not None:
            true_ranks.append(ranks[truth])
        if key in dense:
            ndcgs.append(ndcg(ranks, dense[key]))
    if unranked:
        more = f", nor for {len(unranked) - 1:,} more" if len(unranked) > 1 else ""
        raise NmnError(f"{ranks_path} has no ranks for {round_name(next(iter(unranked)))}{more}")
    return metrics(true_ranks, ndcgs)


def _named(paths: OneOrMore) -> str:
    return " and ".join(map(str, files.as_paths(paths)))


def _rounds(dialogs: DialogFile, earlier: Container[RoundId]) -> dict[RoundId, _Listed]:
    """The rounds that have options. None may be among those of the `earlier` files."""
    found: dict[RoundId, _Listed] = {}
    for dialog in dialogs:
        for number, turn in enumerate(dialog.rounds, 1):
            if turn.options is None:
                continue
            if (dialog.image_id, number) in found:
                raise NmnError(
                    f"{dialogs.path} has two dialogs about image {dialog.image_id}, "
                    "which a ranks file cannot tell apart"
                )
            if (dialog.image_id, number) in earlier:
                raise NmnError(f"{dialogs.path} repeats an earlier file's image {dialog.image_id}")
            checksum = options_checksum(map(dialogs.answers.__getitem__, turn.options.tolist()))
            found[dialog.image_id, number] = _Listed(len(turn.options), turn.truth, checksum)
    if not found:
        raise NmnError(f"{dialogs.path} has no answer_options, so there is nothing to rank")
    if all(listed.truth is None for listed in found.values()):
        hint = (
            "the test split's answers are not public: submit its ranks to EvalAI. "
            "An ensemble's are written by --ranks-out, without --dialogs"
        )
        raise NmnError(f"{dialogs.path} does not say which options are true", hint=hint)
    return found


def _dense_labels(
    paths: OneOrMore, rounds: dict[RoundId, _Listed], dialogs: str
) -> dict[RoundId, NDArray[np.float64]]:
    given, path = read_dense(paths), _named(paths)
    labels = {key: relevance for key, relevance in given.items() if key in rounds}
    if not labels:
        raise NmnError(f"{path} labels no round of {dialogs}")
    for key, relevance in labels.items():
        if len(relevance) != (options := rounds[key].size):
            raise NmnError(f"{path}: {round_name(key)} has {options} options, not {len(relevance)}")
    if others := len(given) - len(labels):
        _log.warning("%s lacks %d of the rounds in %s", dialogs, others, path)
    return labels


def _permutation(ranks: Any, options: int, place: str) -> list[float]:
    if not are_numbers(ranks) or len(ranks) != options:
        raise NmnError(f"{place} needs ranks, a list of {options} numbers, one for each option")
    if absent := set(range(1, options + 1)).difference(ranks):
        tied = "has tied ranks" if len(set(ranks)) < options else "has a rank out of range"
        hint = f"ranks[i] is option i's rank, and each of 1 to {options} occurs once"
        raise NmnError(f"{place} {tied}: no option has rank {min(absent)}", hint=hint)
    return ranks
