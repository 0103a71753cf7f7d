"""Users' images, encoded once for all that is asked of them."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from corefnmn.core.results import Result
from corefnmn.inference.network import ImageEncoding, Network
from corefnmn.io.blank_images import blank_warning
from corefnmn.io.images import ImageLike, Picture, read_image
from corefnmn.nn.modes import evaluating
from nmn_lang.backend import Images
from nmn_lang.errors import NmnError


@dataclass(frozen=True, eq=False, repr=False)
class EncodedImage:
    """An image as one model has encoded it, from `Model.see`. Its contents are internal."""

    network: Network
    picture: Picture
    encoding: ImageEncoding

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """The reasons to doubt every answer about it."""
        blank = blank_warning(self.picture.pixels)
        return (*self.encoding.warnings, blank) if blank else self.encoding.warnings

    def empty_result(self) -> Result:
        """The result of a dialog about it that has no rounds yet."""
        picture, encoding = self.picture, self.encoding
        return Result(
            image=picture.name,
            model=self.network.name,
            warnings=list(self.warnings),
            caption=None,
            rounds=[],
            pixels=picture.pixels.copy(),  # a user may draw on it, and use the image again
            regions=None if encoding.regions is None else encoding.regions.copy(),
            region_names=encoding.region_names,
            size=None if encoding.regions is None else picture.size,
        )

    def __repr__(self) -> str:
        return f"<EncodedImage of {self.picture.name or 'an array'}, by {self.network.name}>"


AnyImage = ImageLike | EncodedImage | Picture


def encode(network: Network, images: Iterable[AnyImage]) -> Iterator[list[EncodedImage]]:
    """The images in order, a batch at a time. Those that are encoded already are passed on."""
    remaining = iter(images)
    while batch := [_read(network, image) for image in islice(remaining, network.images_at_once)]:
        pictures = [item for item in batch if isinstance(item, Picture)]
        with evaluating(network):
            encodings = iter(network.encode_images(pictures) if pictures else ())
        yield [
            EncodedImage(network, item, next(encodings)) if isinstance(item, Picture) else item
            for item in batch
        ]


def map_images(
    network: Network,
    images: Sequence[AnyImage],
    run: Callable[[dict[int, EncodedImage]], list[Result]],
) -> list[Result]:
    """A result for each image, in order. An image that repeats is encoded once.

    `run` gets a batch of encoded images by their places in `images`, and gives a result for each.
    """
    places: dict[Hashable, list[int]] = {}
    for place, image in enumerate(images):
        key = os.fspath(image) if isinstance(image, str | os.PathLike) else id(image)
        places.setdefault(key, []).append(place)
    groups, results = iter(places.values()), dict[int, Result]()
    for encoded in encode(network, (images[group[0]] for group in places.values())):
        batch = {place: image for image in encoded for place in next(groups)}
        results.update(zip(batch, run(batch), strict=True))
    return [results[place] for place in range(len(images))]


def split_images(images: Images) -> list[Images]:
    """A batch as batches of one, for a network's `encode_images`."""

    def rows(column: Any) -> Sequence[Any]:
        count = len(images.features)
        return [column] * count if column is None or len(column) == 1 else column.split(1)

    columns = images.features, images.boxes, images.valid, images.pixels
    return [Images(*row) for row in zip(*map(rows, columns), strict=True)]


def join_images(images: Sequence[EncodedImage]) -> Images:
    """As one batch. Boxes that all share keep their single row."""
    first, *_ = parts = [image.encoding.images for image in images]
    if len(parts) == 1:
        return first
    if images[0].network.batch_size == 1:  # they are one image, and its class may hold more

        def repeated(rows: Any) -> Any:
            return None if rows is None else rows.expand(len(parts), *rows.shape[1:])

        columns = {name: repeated(getattr(first, name)) for name in ("features", "valid", "pixels")}
        return replace(first, **columns)

    def joined(column: list[Any]) -> Tensor | None:
        return None if column[0] is None else torch.cat(column)

    shares_boxes = all(part.boxes is first.boxes for part in parts)
    return Images(
        features=torch.cat([part.features for part in parts]),
        boxes=first.boxes if shares_boxes else torch.cat([part.boxes for part in parts]),
        valid=joined([part.valid for part in parts]),
        pixels=joined([part.pixels for part in parts]),
    )


def _read(network: Network, image: AnyImage) -> Picture | EncodedImage:
    if not isinstance(image, EncodedImage):
        return image if isinstance(image, Picture) else read_image(image, network.image_size)
    hint = "give it the image itself, or what its own see() returns now"
    if image.network is not network:
        raise NmnError(f"{image!r} was encoded by another model than this one", hint=hint)
    if image.encoding.images.features.device != network.device:
        raise NmnError(f"the model has moved to {network.device} since it saw the image", hint=hint)
    return image
