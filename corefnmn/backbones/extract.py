"""Runs images through a backbone, and writes their features to a file."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from corefnmn.backbones.backbone import Backbone
from corefnmn.backbones.hub import DEFAULT_BACKBONE
from corefnmn.io.blank_images import DataImageReader
from corefnmn.io.features.sources import Source, find_sources
from corefnmn.io.features.writer import (
    Settings,
    byte_size,
    refuse_other_file,
    size_in_bytes,
    writing,
)
from corefnmn.io.progress import progress
from corefnmn.io.protection import protecting_inputs
from nmn_lang.errors import NmnError, printable

Pixels = NDArray[np.uint8]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extraction:
    """What a call of `extract` did."""

    images: int  # in the file
    added: int  # by this run
    unreadable: tuple[str, ...]


@protecting_inputs()
def extract(
    images: Iterable[str | Path],
    out: str | Path,
    backbone: str | Path = DEFAULT_BACKBONE,
    *,
    image_size: int | None = None,
    batch_size: int = 16,
    shard: tuple[int, int] = (0, 1),
    device: str | torch.device = "auto",
    force: bool = False,
    show_progress: bool = False,
) -> Extraction:
    """Write the images' features to `out`, resuming the file if it is unfinished.

    Unreadable images are logged, and tried again by the next run.
    """
    if batch_size < 1:
        raise NmnError(f"the batch size must be at least 1, not {batch_size}")
    out, sources = Path(out), find_sources(images, shard)
    refuse_other_file(out, force)
    network = Backbone(backbone, image_size, device)
    shape = (*network.grid, network.dim)
    settings = Settings(
        backbone=network.name,
        weights=network.weights,
        image_size=network.image_size,
        shard="{}/{}".format(*shard),
    )
    plan = (
        f"{out}: {len(sources):,} images through {network.name} at {network.image_size} pixels, "
        f"{'x'.join(map(str, shape))} each, {byte_size(size_in_bytes(len(sources), shape))} in all"
    )
    _log.info("%s", printable(plan))
    unreadable = []
    with writing(out, sources, shape=shape, settings=settings, force=force) as writer:
        done = len(sources) - len(writer.pending)
        with progress("features", len(sources), done=done, shown=show_progress) as advance:
            for batch in _decoded_batches(sources, writer.pending, network.image_size, batch_size):
                readable = {}
                for row, result in batch.items():
                    if isinstance(result, NmnError):
                        _log.error("%s", result)
                        unreadable.append(sources[row].path)
                    else:
                        readable[row] = result
                for row, features in zip(
                    readable, _encode(network, list(readable.values())), strict=True
                ):
                    writer.write(row, sources[row], features)
                advance(len(batch))
        writer.finish()
    failed = len(unreadable)
    return Extraction(
        images=len(sources) - failed,
        added=len(writer.pending) - failed,
        unreadable=tuple(unreadable),
    )


def _encode(network: Backbone, pictures: list[Pixels]) -> list[NDArray[np.float16]]:
    if not pictures:
        return []
    try:
        features = network(torch.from_numpy(np.stack(pictures))).half()
    except torch.OutOfMemoryError:
        hint = "the same command with a smaller --batch-size goes on from here"
        raise NmnError(f"{network.device} ran out of memory", hint=hint) from None
    if not features.isfinite().all():
        raise NmnError(f"{network.name} gives NaN, or numbers too large for half precision")
    return list(features.cpu().numpy())


def _decoded_batches(
    sources: Sequence[Source], rows: Sequence[int], size: int, batch_size: int
) -> Iterator[dict[int, Pixels | NmnError]]:
    """Yield batches of row -> pixels or error. Threads decode one batch ahead of the network."""

    read_image = DataImageReader()

    def read(row: int) -> tuple[int, Pixels | NmnError]:
        try:
            return row, read_image(sources[row].path, (size, size)).pixels
        except NmnError as error:
            return row, error

    # read_image changes the warning filters, which threads restore out of order.
    with warnings.catch_warnings(), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        ahead = pool.map(read, rows[:batch_size])
        for start in range(batch_size, len(rows) + batch_size, batch_size):
            current, ahead = ahead, pool.map(read, rows[start : start + batch_size])
            yield dict(current)
