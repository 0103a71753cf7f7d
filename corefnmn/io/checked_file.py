"""An HDF5 file's bytes, checked on their way to the HDF5 library.

The library trusts what it reads. On damaged bytes it may loop for ever, or give zeros for an array
whose index is lost, and its own Fletcher checksum cannot tell -1 from 0. So a file of ours ends in
a table of CRCs, one for each block, and a block is checked when the library first asks for it.
The table lies past the end that HDF5 knows of, where other tools ignore it.

The table is the 8 bytes `CRC32/16`, the number of bytes that it covers from the file's start
(uint64), and a CRC-32 (uint32) of each 16 KiB of those. All numbers are little-endian.
"""

import io
import os
import struct
import zlib
from pathlib import Path
from typing import Any, NoReturn

_BLOCK = 2**14
_TABLE = struct.Struct("<8sQ")  # a mark, and how many bytes from the start the CRCs cover
_MARK = b"CRC32/16"
_CRC = struct.Struct("<I")
# From the HDF5 file format specification: the superblock of version 0, the global heap of
# strings, and a node of the B-tree that finds an array's chunks.
_SUPERBLOCK = struct.Struct("<9s31xQ")  # a signature, and where the file ends
_SUPERBLOCK_SIGNATURE = b"\x89HDF\r\n\x1a\n\0"
_HEAP_ENTRY = struct.Struct("<H6xQ")  # an object's number, or 0 for the free space, and its size
_HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
_NODE = struct.Struct("<5xBH16x")  # its level, and its number of children, each between two keys
_NODE_SIGNATURE = b"TREE\x01"
_MOST_CHILDREN, _ADDRESS_BYTES = 64, 8
_CHUNK_SIZE_BYTES = 4  # with which a leaf's key begins


class DamageError(OSError):
    """What the bytes say of themselves is not so."""


def checksum_table(content: bytes | memoryview) -> bytes:
    """What to append to an HDF5 file that begins with `content`, so that this much is checked."""
    blocks = (content[start : start + _BLOCK] for start in range(0, len(content), _BLOCK))
    return _TABLE.pack(_MARK, len(content)) + b"".join(_CRC.pack(zlib.crc32(b)) for b in blocks)


class CheckedFile(io.BufferedReader):
    """A file for `h5py.File` to read, which raises `DamageError` rather than hand over bad bytes.

    In a file without a table, only the heaps of strings and the indexes of chunks are checked, and
    only for their form. That keeps the read from looping, but cannot find all damage.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        # Kept, since h5py takes some errors for "absent". An exception's traceback would keep
        # HDF5's hold on this file until the process exits, which crashes older releases of h5py.
        self.damage: str | None = None
        self.size = os.fstat(self.fileno()).st_size
        signature, end = self._unpack(_SUPERBLOCK, 0)
        self.end: int = end if signature == _SUPERBLOCK_SIGNATURE else self.size  # of HDF5's part
        mark, covered = self._unpack(_TABLE, min(self.end, self.size))
        table_size = _TABLE.size + _CRC.size * -(-covered // _BLOCK)
        self.has_table: bool = mark == _MARK and self.size >= self.end + table_size
        self._covered: int = covered if self.has_table else 0
        self._sound_blocks: set[int] = set()

    @property
    def has_broken_table(self) -> bool:
        """Whether something that is no whole table follows HDF5's part."""
        return self.size > self.end and not self.has_table

    def readinto(self, buffer: Any, /) -> int:
        start, count = self.tell(), super().readinto(buffer)
        signature = bytes(buffer[: len(_HEAP_SIGNATURE)])
        if start < self._covered:
            self._check_blocks(start, min(start + count, self._covered))
        elif signature == _HEAP_SIGNATURE:
            self._check_heap(start)
        elif signature.startswith(_NODE_SIGNATURE):
            self._check_node(start, bytes(buffer))
        self.seek(start + count)
        return count

    def _check_blocks(self, start: int, stop: int) -> None:
        for number in range(start // _BLOCK, -(-stop // _BLOCK)):
            if number not in self._sound_blocks:
                (stored,) = self._unpack(_CRC, self.end + _TABLE.size + number * _CRC.size)
                first = number * _BLOCK
                if zlib.crc32(self._at(first, min(_BLOCK, self._covered - first))) != stored:
                    self._refuse(f"the checksum of the block at byte {first:,} is wrong")
                self._sound_blocks.add(number)

    def _check_heap(self, start: int) -> None:
        """Walk from object to object as the library will, which a size of 0 would hold for ever."""
        _, size = self._unpack(_HEAP_ENTRY, start)
        heap, at = self._at(start, min(size, self.size - start)), _HEAP_ENTRY.size
        while at + _HEAP_ENTRY.size <= len(heap):
            number, length = _HEAP_ENTRY.unpack_from(heap, at)
            if not number and length < _HEAP_ENTRY.size:
                break
            at += _HEAP_ENTRY.size + (length + 7 & ~7) if number else length
        if not size - _HEAP_ENTRY.size < at <= size:
            self._refuse(f"the strings at byte {start:,} are broken")

    def _check_node(self, start: int, node: bytes) -> None:
        """Refuse zeros in a node. The library would skip chunks, or crash on one of 0 bytes."""
        level, children = _NODE.unpack_from(node.ljust(_NODE.size))
        all_keys = len(node) - _NODE.size - _MOST_CHILDREN * _ADDRESS_BYTES
        key, rest = divmod(all_keys, _MOST_CHILDREN + 1)
        if not children or key <= 0 or rest:  # it is empty, or is not laid out as ours are
            return
        step = key + _ADDRESS_BYTES
        *entries, last = range(_NODE.size, _NODE.size + children * step + 1, step)
        fields = [node[last : last + key], *(node[at + key : at + step] for at in entries)]
        if level == 0:
            fields += [node[at : at + _CHUNK_SIZE_BYTES] for at in entries]
        if not all(map(any, fields)):
            self._refuse(f"the index at byte {start:,} is broken")

    def _refuse(self, reason: str) -> NoReturn:
        self.damage = reason
        raise DamageError(reason)

    def _at(self, offset: int, count: int) -> bytes:
        self.seek(offset)
        return self.read(count)

    def _unpack(self, layout: struct.Struct, offset: int) -> tuple[Any, ...]:
        """The fields at `offset`. Past the end of the file they are zeros."""
        return layout.unpack(self._at(offset, layout.size).ljust(layout.size, b"\0"))
