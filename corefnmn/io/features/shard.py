"""Reads one feature file, written by `nmn features` or by another tool."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from corefnmn.io import hdf5
from corefnmn.io.checked_file import CheckedFile
from corefnmn.io.features import FORMAT, NO_IMAGE, id_table
from corefnmn.io.features.checksums import row_checksum
from nmn_lang.errors import NmnError

# The datasets that may hold the features, each with those that may hold its boxes, the best first.
_LAYOUTS = {
    "features": ("boxes",),
    "image_features": ("boxes", "spatial_features", "image_bb"),  # the last is in pixels
}
_SPANS = "pos_boxes"  # each image's first and past-the-last region, where their numbers vary
_IMAGE_SIZE_KEYS = (("image_w", "image_h"), ("width", "height"), ("w", "h"))
_LARGEST_FRACTION = 1.5  # a detector's boxes may stand a little outside the picture


class Shard:
    """One feature file. Its layout is checked at once, and its rows are read on demand."""

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, path.absolute()
        self._opened: tuple[int, dict[str, Any]] | None = None  # pid, and the open datasets
        with hdf5.opened(path, FORMAT) as (checked, raw):
            self._identity = self._identify()
            self._read_origin(checked, raw)
            # Other tools' files may link to further files, which HDF5 finds only from a path.
            with nullcontext(checked) if raw.has_table else self._open() as file:
                self._read_shape(file)
                self.image_ids = self._read_ids(file)
                self._find_boxes(file)
        if self._spans is not None:  # the converters leave such rows for images they lacked
            self.image_ids[self._spans[:, 0] == self._spans[:, 1]] = NO_IMAGE

    def features(self, row: int) -> NDArray[np.float16]:
        """One image's features, [its positions, dim]."""
        found = self._read(self._features_key, self._place(row))
        self._check(row, found)
        if self._channels_first:
            found = found.transpose(1, 2, 0)
        with np.errstate(over="ignore"):
            half = found.astype(np.float16, copy=False).reshape(-1, self.dim)
        if not self._is_ours and not np.isfinite(half).all():  # ours were checked when written
            raise NmnError(
                f"{self.path}: the features of image {self.image_ids[row]} hold NaN, "
                "or numbers too large for half precision"
            )
        return half

    def boxes(self, row: int) -> NDArray[np.float32]:
        """One image's boxes, [its positions, 4]: x0, y0, x1, y1 as fractions of the picture."""
        assert self._boxes_key is not None
        boxes = self._read(self._boxes_key, self._place(row))
        boxes = np.nan_to_num(boxes[:, :4].astype(np.float32))
        if boxes.max() > _LARGEST_FRACTION:
            size = [self._read(name, row).item() for name in self._size_keys]
            # Without the picture's size, the reach of its boxes is the best guess at it.
            boxes /= np.tile(np.maximum(size or boxes[:, 2:].max(axis=0), 1), 2)
        return boxes.clip(0, 1)

    def count(self, row: int) -> int:
        """How many positions one image has."""
        return self.positions if self._spans is None else int(np.ptp(self._spans[row]))

    @property
    def has_boxes(self) -> bool:
        return self._boxes_key is not None

    @property
    def is_adaptive(self) -> bool:
        """Whether each image has its own number of regions, of which `positions` is the most."""
        return self._spans is not None

    def _place(self, row: int) -> int | slice:
        """Where an image stands in the datasets of features and of boxes."""
        return row if self._spans is None else slice(*self._spans[row].tolist())

    def _check(self, row: int, features: NDArray[np.float16]) -> None:
        if self._row_checks is None:
            return
        image_id, (sizes, checksums) = int(self.image_ids[row]), self._row_checks
        if row_checksum(image_id, int(sizes[row]), features) != int(checksums[row]):
            raise NmnError(
                f"{self.path} is damaged: the checksum of image {image_id} is wrong",
                hint="copy it again, or run the same nmn features command again, which mends it",
            )

    def _open(self) -> h5py.File:
        """With a lock if one can be had, since HDF5 refuses to open one file both ways."""
        try:
            return h5py.File(self._absolute, "r")
        except OSError:
            return h5py.File(self._absolute, "r", locking=False)

    def _close(self) -> None:
        if self._opened is not None:
            self._opened[1][self._features_key].file.close()
            self._opened = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None}

    def _read(self, name: str, place: int | slice) -> NDArray[Any]:
        """Read from the dataset `name`. A forked process first opens the file for itself."""
        with hdf5.named_errors(self.path, FORMAT):
            if self._opened is None or self._opened[0] != os.getpid():
                self._close()
                if self._identify() != self._identity:
                    raise NmnError(f"{self.path} was replaced while it was in use")
                file = self._open()
                names = filter(None, (self._features_key, self._boxes_key, *self._size_keys))
                self._opened = os.getpid(), {name: file[name] for name in names}
            return np.asarray(self._opened[1][name][place])

    def _identify(self) -> tuple[int, int]:
        """The file's inode and size, which change if it is replaced."""
        status = self._absolute.stat()
        return status.st_ino, status.st_size

    def _read_origin(self, file: h5py.File, raw: CheckedFile) -> None:
        """Read which backbone made the file. Other tools' files do not say."""
        self.backbone: str | None = None
        self.weights: str | None = None
        self.image_size: int | None = None
        self._row_checks: tuple[NDArray[Any], NDArray[Any]] | None = None  # file sizes, checksums
        self._is_ours = str(file.attrs.get("format")) == FORMAT.name
        if not self._is_ours:
            return
        hdf5.check_format(self.path, file, raw, FORMAT)
        if not file["finished"][0]:
            hint = "run the same nmn features command again, and it goes on"
            raise NmnError(f"{self.path} is unfinished", hint=hint)
        hdf5.warn_if_edited(self.path, file, raw, FORMAT)
        if raw.has_table:
            self._row_checks = file["file_size"][:], file["checksum"][:]
        self.backbone, self.weights = str(file.attrs["backbone"]), str(file.attrs["weights"])
        self.image_size = int(file.attrs["image_size"])

    def _read_shape(self, file: h5py.File) -> None:
        self._features_key = next((key for key in _LAYOUTS if key in file), "features")
        shape = _shape(file, self._features_key)
        if not 2 <= len(shape) <= 4 or not all(shape):
            raise NmnError(
                f"{self.path} needs features or image_features, numbers of shape "
                "[images, regions, dim] or [images, H, W, dim]"
            )
        self._spans: NDArray[np.int64] | None = None
        if len(shape) == 2 and _SPANS in file:
            self._spans = self._read_spans(file, regions=shape[0])
            shape = len(self._spans), int(np.ptp(self._spans, axis=1).max()), shape[1]
        self._rows, *inner = shape
        self._channels_first = (
            not self._is_ours and len(inner) == 3 and inner[0] > inner[1] == inner[2]
        )
        *spatial, dim = [*inner[1:], inner[0]] if self._channels_first else inner
        self.dim: int = dim
        self.positions = int(np.prod(spatial))
        self.grid: tuple[int, int] | None = (spatial[0], spatial[1]) if len(spatial) == 2 else None

    def _read_spans(self, file: h5py.File, regions: int) -> NDArray[np.int64]:
        shape = _shape(file, _SPANS)
        if len(shape) != 2 or shape[1] != 2 or not shape[0]:
            raise NmnError(f"{self.path}: {_SPANS} must have shape [images, 2], not {list(shape)}")
        spans: NDArray[np.int64] = file[_SPANS][:].astype(np.int64)
        first, end = spans.T
        for row in np.flatnonzero((first < 0) | (end < first) | (end > regions))[:1]:
            raise NmnError(
                f"{self.path}: row {row} of {_SPANS} is {spans[row].tolist()}, "
                f"which is no run of its {regions:,} regions"
            )
        return spans

    def _read_ids(self, file: h5py.File) -> NDArray[np.int64]:
        """Each row's image, from the file itself, or else from the table beside it."""
        name = "image_id" if "image_id" in file else "image_ids"
        if name not in file:
            tables = id_table.table_paths(self.path)
            for table in filter(Path.is_file, tables):
                return id_table.read_ids(table, self._rows)
            raise NmnError(
                f"{self.path} needs image_id or image_ids, or a table of ids beside it",
                hint=f"name the table {tables[-1].name} or {tables[-2].name}",
            )
        if _shape(file, name) not in ((self._rows,), (self._rows, 1)):
            raise NmnError(
                f"{self.path} needs image_id or image_ids, a number for each of its "
                f"{self._rows:,} rows of features"
            )
        given = file[name][:].ravel()
        with np.errstate(invalid="ignore"):
            ids: NDArray[np.int64] = given.astype(np.int64)
        if (ids != given).any() or ids.min() < NO_IMAGE:
            raise NmnError(f"{self.path}: {name} must hold whole numbers, from 0")
        return ids

    def _find_boxes(self, file: h5py.File) -> None:
        self._boxes_key = key = next((k for k in _LAYOUTS[self._features_key] if k in file), None)
        wanted: tuple[int, ...] = self._rows, self.positions
        if self.is_adaptive:
            wanted = _shape(file, self._features_key)[:1]
        if key and not ((shape := _shape(file, key))[:-1] == wanted and shape[-1] >= 4):
            raise NmnError(f"{self.path}: {key} must have shape {[*wanted, 4]}, not {list(shape)}")
        present = (
            p for p in _IMAGE_SIZE_KEYS if all(_shape(file, name) == (self._rows,) for name in p)
        )
        self._size_keys: tuple[str, ...] = next(present, ())


def _shape(file: h5py.File, name: str) -> tuple[int, ...]:
    """The shape of the dataset `name`, or () if there is no such array of numbers."""
    found = file.get(name)
    is_numbers = isinstance(found, h5py.Dataset) and found.dtype.kind in "fiu"
    return tuple(found.shape or ()) if is_numbers else ()
