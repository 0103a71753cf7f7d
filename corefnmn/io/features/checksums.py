"""The checksum of one row of a feature file. A `CheckedFile` covers all that precedes the rows."""

import numpy as np
from numpy.typing import NDArray


def row_checksum(image_id: int, file_size: int, features: bytes | NDArray[np.float16]) -> int:
    """A sum of 64-bit words. Training reads rows all the time, and a CRC takes 14 times as long.

    It starts from 1, so that a row of nothing but zeros is wrong.
    """
    data = np.frombuffer(features, np.uint8)
    whole = len(data) - len(data) % 8
    words = int(data[:whole].view("<u8").sum()) + int.from_bytes(data[whole:].tobytes(), "little")
    return (1 + image_id + file_size + words) % 2**64
