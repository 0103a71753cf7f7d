"""Reads one feature file, written by `nmn features` or by another tool."""

import os
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from corefnmn.io import hdf5
from corefnmn.io.features import FORMAT, NO_IMAGE, VERSION
from nmn_lang.errors import NmnError

_IMAGE_SIZE_KEYS = (("image_w", "image_h"), ("width", "height"), ("w", "h"))
_LARGEST_FRACTION = 1.5  # a detector's boxes may stand a little outside the picture


class Shard:
    """One feature file. Its layout is checked at once, and its rows are read on demand."""

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, path.absolute()
        self._opened: tuple[int, dict[str, Any]] | None = None  # pid, and the open datasets
        try:
            self._identity = self._identify()
            with h5py.File(path, "r") as file:
                self._read_origin(file)
                self._read_shape(file)
                self.image_ids = self._read_ids(file)
                self._find_boxes(file)
        except hdf5.DAMAGE as error:
            raise hdf5.unreadable(self.path, error) from None

    def features(self, row: int) -> NDArray[np.float16]:
        """One image's features, [positions, dim]."""
        found = self._row("features", row)
        if self._channels_first:
            found = found.transpose(1, 2, 0)
        with np.errstate(over="ignore"):
            half = found.astype(np.float16, copy=False).reshape(self.positions, self.dim)
        if not self._is_ours and not np.isfinite(half).all():  # ours were checked when written
            raise NmnError(
                f"{self.path}: the features of image {self.image_ids[row]} hold NaN, "
                "or numbers too large for half precision"
            )
        return half

    def boxes(self, row: int) -> NDArray[np.float32]:
        """One image's boxes, [positions, 4]: x0, y0, x1, y1 as fractions of the picture."""
        boxes = np.nan_to_num(self._row("boxes", row)[:, :4].astype(np.float32))
        if boxes.max() > _LARGEST_FRACTION:
            # Without the picture's size, the reach of its boxes is the best guess at it.
            size = [self._row(name, row).item() for name in self._size_keys] or boxes[:, 2:].max(
                axis=0
            )
            boxes /= np.tile(np.maximum(size, 1), 2)
        return boxes.clip(0, 1)

    def _close(self) -> None:
        if self._opened is not None:
            self._opened[1]["features"].file.close()
            self._opened = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None}

    def _row(self, name: str, row: int) -> NDArray[Any]:
        """Read a row of the dataset `name`. A forked process first opens the file for itself."""
        try:
            if self._opened is None or self._opened[0] != os.getpid():
                self._close()
                if self._identify() != self._identity:
                    raise NmnError(f"{self.path} was replaced while it was in use")
                file = h5py.File(self._absolute, "r")
                names = ("features", "boxes", *self._size_keys) if self.has_boxes else ("features",)
                self._opened = os.getpid(), {name: file[name] for name in names}
            return np.asarray(self._opened[1][name][row])
        except hdf5.DAMAGE as error:
            raise hdf5.unreadable(self.path, error) from None

    def _identify(self) -> tuple[int, int]:
        """The file's inode and size, which change if it is replaced."""
        status = self._absolute.stat()
        return status.st_ino, status.st_size

    def _read_origin(self, file: h5py.File) -> None:
        """Read which backbone made the file. Other tools' files do not say."""
        self.backbone: str | None = None
        self.weights: str | None = None
        self.image_size: int | None = None
        self._is_ours = str(file.attrs.get("format")) == FORMAT
        if not self._is_ours:
            return
        hdf5.check_format(self.path, file, FORMAT, VERSION)
        if not file["finished"][0]:
            hint = "run the same nmn features command again, and it goes on"
            raise NmnError(f"{self.path} is unfinished", hint=hint)
        self.backbone, self.weights = str(file.attrs["backbone"]), str(file.attrs["weights"])
        self.image_size = int(file.attrs["image_size"])

    def _read_shape(self, file: h5py.File) -> None:
        shape = _shape(file, "features")
        if not 2 <= len(shape) <= 4 or not all(shape):
            raise NmnError(
                f"{self.path} needs features, numbers of shape [images, regions, dim] "
                "or [images, H, W, dim]"
            )
        self._rows, *inner = shape
        self._channels_first = (
            not self._is_ours and len(inner) == 3 and inner[0] > inner[1] == inner[2]
        )
        *spatial, dim = [*inner[1:], inner[0]] if self._channels_first else inner
        self.dim: int = dim
        self.positions = int(np.prod(spatial))
        self.grid: tuple[int, int] | None = (spatial[0], spatial[1]) if len(spatial) == 2 else None

    def _read_ids(self, file: h5py.File) -> NDArray[np.int64]:
        name = "image_id" if "image_id" in file else "image_ids"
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
        self.has_boxes = "boxes" in file
        shape, wanted = _shape(file, "boxes"), (self._rows, self.positions)
        if self.has_boxes and not (len(shape) == 3 and shape[:2] == wanted and shape[2] >= 4):
            raise NmnError(f"{self.path}: boxes must have shape {[*wanted, 4]}, not {list(shape)}")
        present = (
            p for p in _IMAGE_SIZE_KEYS if all(_shape(file, name) == (self._rows,) for name in p)
        )
        self._size_keys: tuple[str, ...] = next(present, ())


def _shape(file: h5py.File, name: str) -> tuple[int, ...]:
    """The shape of the dataset `name`, or () if there is no such array of numbers."""
    found = file.get(name)
    is_numbers = isinstance(found, h5py.Dataset) and found.dtype.kind in "fiu"
    return tuple(found.shape or ()) if is_numbers else ()
