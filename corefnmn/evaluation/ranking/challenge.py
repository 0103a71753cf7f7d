"""The challenge's files: dense labels, and the ranks that EvalAI takes. Rounds count from 1."""

import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corefnmn.datasets.visdial.official import DialogFile
from corefnmn.evaluation.ranking.measures import Metrics, metrics, ndcg
from corefnmn.io import files
from corefnmn.io.formats import json_items
from nmn_lang.errors import NmnError

RoundId = tuple[int, int]  # an image_id and a round_id

_log = logging.getLogger(__name__)


def read_dense(path: str | Path) -> dict[RoundId, NDArray[np.float64]]:
    """Each option's relevance. A round in which none is relevant has no NDCG, and is left out."""
    labels = {}
    for key, record, place in _records(Path(path)):
        given = record.get("gt_relevance", record.get("relevance"))  # as val and train name it
        if not _are_numbers(given) or not all(0 <= value <= 1 for value in given):
            raise NmnError(f"{place} needs gt_relevance, a list of numbers from 0 to 1")
        if any(given):
            labels[key] = np.array(given, np.float64)
        else:
            _log.warning("%s has no relevant option, so NDCG leaves it out", place)
    return labels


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
    ranks_path: str | Path, dialogs_path: str | Path, dense_path: str | Path | None = None
) -> Metrics:
    """The metrics of a ranks file, which must rank every round that has options, once."""
    unranked = _rounds(DialogFile(dialogs_path))
    dense = {} if dense_path is None else _dense_labels(dense_path, unranked, dialogs_path)
    true_ranks, ndcgs = [], []
    for key, record, place in _records(Path(ranks_path)):
        if key not in unranked:
            raise NmnError(f"{place} is not among the rounds with options in {dialogs_path}")
        options, truth = unranked.pop(key)
        ranks = _permutation(record.get("ranks"), options, place)
        if truth is not None:
            true_ranks.append(ranks[truth])
        if key in dense:
            ndcgs.append(ndcg(ranks, dense[key]))
    if unranked:
        more = f", nor for {len(unranked) - 1:,} more" if len(unranked) > 1 else ""
        raise NmnError(f"{ranks_path} has no ranks for {_named(next(iter(unranked)))}{more}")
    return metrics(true_ranks, ndcgs)


def _rounds(dialogs: DialogFile) -> dict[RoundId, tuple[int, int | None]]:
    """For each round with options: how many, and which is true."""
    found: dict[RoundId, tuple[int, int | None]] = {}
    for dialog in dialogs:
        for number, turn in enumerate(dialog.rounds, 1):
            if turn.options is None:
                continue
            if (dialog.image_id, number) in found:
                raise NmnError(
                    f"{dialogs.path} has two dialogs about image {dialog.image_id}, "
                    "which a ranks file cannot tell apart"
                )
            found[dialog.image_id, number] = len(turn.options), turn.truth
    if not found:
        raise NmnError(f"{dialogs.path} has no answer_options, so there is nothing to rank")
    if all(truth is None for _, truth in found.values()):
        hint = "the test split's answers are not public: submit its ranks to EvalAI"
        raise NmnError(f"{dialogs.path} does not say which options are true", hint=hint)
    return found


def _dense_labels(
    path: str | Path, rounds: dict[RoundId, tuple[int, int | None]], dialogs_path: str | Path
) -> dict[RoundId, NDArray[np.float64]]:
    given = read_dense(path)
    labels = {key: relevance for key, relevance in given.items() if key in rounds}
    if not labels:
        raise NmnError(f"{path} labels no round of {dialogs_path}")
    for key, relevance in labels.items():
        if len(relevance) != (options := rounds[key][0]):
            raise NmnError(f"{path}: {_named(key)} has {options} options, not {len(relevance)}")
    if others := len(given) - len(labels):
        _log.warning("%s lacks %d of the rounds in %s", dialogs_path, others, path)
    return labels


def _permutation(ranks: Any, options: int, place: str) -> list[float]:
    if not _are_numbers(ranks) or len(ranks) != options:
        raise NmnError(f"{place} needs ranks, a list of {options} numbers, one for each option")
    if absent := set(range(1, options + 1)).difference(ranks):
        tied = "has tied ranks" if len(set(ranks)) < options else "has a rank out of range"
        hint = f"ranks[i] is option i's rank, and each of 1 to {options} occurs once"
        raise NmnError(f"{place} {tied}: no option has rank {min(absent)}", hint=hint)
    return ranks


def _records(path: Path) -> Iterator[tuple[RoundId, dict[str, Any], str]]:
    """Each record of a list, with its round and its name for messages."""
    seen: dict[RoundId, int] = {}
    for number, (record, _) in enumerate(json_items(path, "item"), 1):
        place = f"{path}: record {number}"
        if not isinstance(record, dict) or not all(
            type(record.get(name)) is int for name in ("image_id", "round_id")
        ):
            raise NmnError(f"{place} needs an image_id and a round_id, both whole numbers")
        key = record["image_id"], record["round_id"]
        place += f" ({_named(key)})"
        if seen.setdefault(key, number) != number:
            raise NmnError(f"{place} repeats the round of record {seen[key]}")
        yield key, record, place
    if not seen:
        raise NmnError(f"{path} must hold a JSON list of records, each with image_id and round_id")


def _are_numbers(value: object) -> TypeGuard[list[float]]:
    return isinstance(value, list) and bool(value) and set(map(type, value)) <= {int, float}


def _named(key: RoundId) -> str:
    return f"image {key[0]}, round {key[1]}"
