"""The challenge's files that have a record for each round: dense labels, and ranks."""

import logging
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from corefnmn.io.files import OneOrMore, as_paths
from corefnmn.io.formats import json_items
from nmn_lang.errors import NmnError

RoundId = tuple[int, int]  # an image_id, and a round_id from 1

_log = logging.getLogger(__name__)


def read_dense(path: OneOrMore) -> dict[RoundId, NDArray[np.float64]]:
    """Read dense annotations: the relevance of each option, by image and round.

    `path` is a file, or several. A round in which none is relevant has no NDCG, and is left out.
    """
    labels: dict[RoundId, NDArray[np.float64]] = {}
    for key, record, place in chain.from_iterable(map(round_records, as_paths(path))):
        given = record.get("gt_relevance", record.get("relevance"))  # as val and train name it
        if not are_numbers(given) or not all(0 <= value <= 1 for value in given):
            raise NmnError(f"{place} needs gt_relevance, a list of numbers from 0 to 1")
        if key in labels and labels[key].tolist() != given:
            _log.warning("%s is labelled in an earlier file too; the last labels count", place)
        if any(given):
            labels[key] = np.array(given, np.float64)
        else:
            _log.warning("%s has no relevant option, so NDCG leaves it out", place)
    return labels


def round_records(path: Path) -> Iterator[tuple[RoundId, dict[str, Any], str]]:
    """Yield each record of a JSON list, as (its round, the record, its location for errors)."""
    seen: dict[RoundId, int] = {}
    for number, (record, _) in enumerate(json_items(path, "item"), 1):
        place = f"{path}: record {number}"
        if not isinstance(record, dict) or not all(
            type(record.get(name)) is int for name in ("image_id", "round_id")
        ):
            raise NmnError(f"{place} needs an image_id and a round_id, both whole numbers")
        key = record["image_id"], record["round_id"]
        place += f" ({round_name(key)})"
        if seen.setdefault(key, number) != number:
            raise NmnError(f"{place} repeats the round of record {seen[key]}")
        yield key, record, place
    if not seen:
        raise NmnError(f"{path} must hold a JSON list of records, each with image_id and round_id")


def are_numbers(value: object) -> TypeGuard[list[float]]:
    return isinstance(value, list) and bool(value) and set(map(type, value)) <= {int, float}


def round_name(key: RoundId) -> str:
    return f"image {key[0]}, round {key[1]}"
