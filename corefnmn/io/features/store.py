"""Features by image id, from one file or several. Only the ids are held in memory."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corefnmn.io.features import NO_IMAGE
from corefnmn.io.features.shard import Shard
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError


class FeatureFiles:
    """Several feature files, read as one table by image id.

    In *adaptive* files, images differ in their number of regions. Each is then padded with zeros to
    `positions`, and `valid` tells regions from padding.

    It may be forked or pickled: each process opens the files for itself.
    """

    def __init__(self, paths: Sequence[str | Path]) -> None:
        self.paths = [Path(path) for path in paths]
        if not self.paths:
            raise NmnError("no feature file was given")
        note_inputs(*self.paths)
        for place, path in enumerate(resolved := [path.resolve() for path in self.paths]):
            if path in resolved[:place]:
                raise NmnError(f"the feature file {self.paths[place]} is given twice")
        self._shards = [Shard(path) for path in self.paths]
        first = self._shards[0]
        for shard in self._shards[1:]:
            _refuse_mismatch(first, shard)
        self.dim, self.is_adaptive = first.dim, first.is_adaptive
        self.positions = max(shard.positions for shard in self._shards)
        self.grid = first.grid  # (H, W), or None for regions
        self.backbone, self.image_size = first.backbone, first.image_size  # None in others' files
        self.weights = first.weights  # the backbone's `weights`, a hash
        self._build_index()

    def __len__(self) -> int:
        return len(self.image_ids)

    def __contains__(self, image_id: int) -> bool:
        return self._find(int(image_id)) is not None

    def read(self, image_ids: Iterable[int]) -> NDArray[np.float16]:
        """The images' features, [B, positions, dim]. A grid's positions go row by row."""
        places = self._locate(image_ids)
        found = np.zeros((len(places), self.positions, self.dim), np.float16)
        for index, (shard, row) in enumerate(places):
            found[index, : shard.count(row)] = shard.features(row)
        return found

    def boxes(self, image_ids: Iterable[int]) -> NDArray[np.float32] | None:
        """The images' boxes, [B, positions, 4]: x0, y0, x1, y1 as fractions. None without boxes."""
        if not all(shard.has_boxes for shard in self._shards):
            return None
        places = self._locate(image_ids)
        found = np.zeros((len(places), self.positions, 4), np.float32)
        for index, (shard, row) in enumerate(places):
            found[index, : shard.count(row)] = shard.boxes(row)
        return found

    def valid(self, image_ids: Iterable[int]) -> NDArray[np.bool_] | None:
        """[B, positions], false where a position is padding. None unless the files are adaptive."""
        if not self.is_adaptive:
            return None
        counts = np.array([shard.count(row) for shard, row in self._locate(image_ids)], np.int64)
        return np.arange(self.positions) < counts[:, None]

    def pad_to(self, positions: int) -> None:
        """Give adaptive files' images at least so many positions, as a trained model expects."""
        if self.is_adaptive:
            self.positions = max(self.positions, positions)

    def _build_index(self) -> None:
        """Sort the ids of all files, note each one's file and row, and refuse a repeated id."""
        ids = np.concatenate([shard.image_ids for shard in self._shards])
        counts = [len(shard.image_ids) for shard in self._shards]
        order = np.argsort(ids, kind="stable")
        order = order[ids[order] != NO_IMAGE]
        self.image_ids = ids[order]  # ascending
        self._files = np.repeat(np.arange(len(counts)), counts)[order]
        self._rows = np.concatenate([np.arange(count) for count in counts])[order]
        for at in np.flatnonzero(np.diff(self.image_ids) == 0)[:1]:
            one, other = self._files[at : at + 2]
            where = f"in {self.paths[one]} and again in {self.paths[other]}"
            where = f"twice in {self.paths[one]}" if one == other else where
            raise NmnError(f"image {self.image_ids[at]} is {where}")

    def _find(self, image_id: int) -> int | None:
        at = int(np.searchsorted(self.image_ids, image_id))
        return at if at < len(self) and self.image_ids[at] == image_id else None

    def _locate(self, image_ids: Iterable[int]) -> list[tuple[Shard, int]]:
        """The file and the row of each image."""
        places = []
        for image_id in map(int, image_ids):
            if (at := self._find(image_id)) is None:
                more = f" or the other {len(self.paths) - 1}" if len(self.paths) > 1 else ""
                raise NmnError(f"image {image_id} has no features in {self.paths[0]}{more}")
            places.append((self._shards[self._files[at]], int(self._rows[at])))
        return places


def _refuse_mismatch(one: Shard, other: Shard) -> None:
    if _signature(one) != _signature(other):
        raise NmnError(
            f"{one.path} and {other.path} do not belong together: "
            f"one has {_described(one)}, the other {_described(other)}"
        )


def _signature(shard: Shard) -> tuple[object, ...]:
    """What must be equal in files that are read together."""
    has_boxes = shard.has_boxes and not shard.grid
    positions = None if shard.is_adaptive else shard.positions
    return shard.grid, positions, shard.dim, shard.weights, shard.image_size, has_boxes


def _described(shard: Shard) -> str:
    places = "{}x{} grids".format(*shard.grid) if shard.grid else f"{shard.positions} regions"
    if shard.is_adaptive:
        places = f"up to {places}"
    if shard.has_boxes and not shard.grid:
        places += " with boxes"
    origin = f" from {shard.backbone} (weights {shard.weights}) at {shard.image_size} pixels"
    return f"{places} of {shard.dim} numbers{origin if shard.backbone else ''}"
