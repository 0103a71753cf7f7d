"""The MNIST digits of LeCun, Cortes and Burges: from a folder, or downloaded and checked."""

import gzip
import hashlib
import logging
import struct
import urllib.request
import zlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corefnmn.io import files
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError

MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)
CHECKSUMS = {  # MD5 of the uncompressed bytes, so that a copy compressed anew still passes
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Digits:
    """The images and labels of one MNIST split."""

    images: NDArray[np.uint8]  # [n, 28, 28]
    labels: NDArray[np.uint8]  # [n]


@dataclass(frozen=True)
class Mnist:
    train: Digits
    test: Digits


def load(folder: Path | None = None) -> Mnist:
    """Read the four IDX files, gzipped or not. With no folder, download them to the cache."""
    folder = folder or download(files.cache_folder("mnist"))
    if not folder.is_dir():
        raise NmnError(f"there is no folder {folder}")
    arrays = [_array(_read(folder, name)) for name in CHECKSUMS]
    return Mnist(Digits(*arrays[:2]), Digits(*arrays[2:]))


def download(folder: Path) -> Path:
    """Fetch each file that `folder` lacks or holds damaged, trying each mirror twice."""
    for name in CHECKSUMS:
        path = folder / f"{name}.gz"
        if path.is_file() and _verified(name, path.read_bytes()):
            continue
        faults = []
        for url in (f"{mirror}{name}.gz" for mirror in MIRRORS * 2):
            log.info("downloading %s", url)
            try:
                with urllib.request.urlopen(url, timeout=30) as response:
                    data = response.read()
            except (OSError, HTTPException) as error:
                faults.append(f"{url}: {error}")
                continue
            if _verified(name, data):
                files.write(path, data)
                break
            faults.append(f"{url}: the checksum is wrong")
        else:
            raise NmnError(
                f"cannot download MNIST ({'; '.join(dict.fromkeys(faults))})",
                hint="try again, or put the four IDX files in a folder and pass --mnist DIR",
            )
    return folder


def _read(folder: Path, name: str) -> bytes:
    spellings = (name, f"{name}.gz", name.replace("-idx", ".idx"))
    path = next((folder / s for s in spellings if (folder / s).is_file()), None)
    if path is None:
        raise NmnError(f"{folder} has no {name} or {name}.gz", hint="it needs MNIST's four files")
    note_inputs(path)
    with files.os_errors("read", path):
        data = _verified(name, path.read_bytes())
    if data is None:
        raise NmnError(f"{path} is damaged or is not MNIST: its checksum is wrong")
    return data


def _verified(name: str, data: bytes) -> bytes | None:
    """The file's uncompressed bytes, or None if their checksum is wrong."""
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return None
    return data if hashlib.md5(data, usedforsecurity=False).hexdigest() == CHECKSUMS[name] else None


def _array(idx: bytes) -> NDArray[np.uint8]:
    shape = struct.unpack_from(f">{idx[3]}I", idx, 4)
    return np.frombuffer(idx, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
