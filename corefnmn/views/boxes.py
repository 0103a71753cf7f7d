"""An image's regions as the views draw them: named boxes, with the values that a map gives them."""

from dataclasses import dataclass

from PIL import Image

from corefnmn.core.results import Result, Step
from nmn_lang.errors import printable, shortened

MEMBER = 0.5  # a box with a higher value counts as selected by the map
VISIBLE = 0.05  # a box with a lower value is not highlighted


@dataclass(frozen=True)
class Box:
    """One region of an image, with the value that an attention map gives it."""

    index: int  # its place in the map
    name: str
    value: float
    corners: tuple[int, ...]  # x0, y0, x1, y1 in the user's pixels
    shares: tuple[float, ...]  # the same, from 0 to 1 of the width and the height

    @property
    def area(self) -> float:
        x0, y0, x1, y1 = self.shares
        return (x1 - x0) * (y1 - y0)

    def __str__(self) -> str:
        return f"{self.name} {self.value:.2f}"


def of(result: Result, step: Step | None = None) -> list[Box]:
    """The image's regions with their values in a step's map, highest first; 0 without a step."""
    assert result.regions is not None
    width, height = result.size or result.pixels.shape[1::-1]
    shares = (result.regions / (width, height, width, height)).clip(0, 1).tolist()
    names = result.region_names or [f"region {index}" for index in range(len(shares))]
    values = [0.0] * len(shares) if step is None or step.membership is None else step.membership
    found = (
        Box(
            index=index,
            name=printable(shortened(name, 24)),
            value=float(value),
            corners=tuple(map(round, corners)),
            shares=tuple(share),
        )
        for index, (name, value, corners, share) in enumerate(
            zip(names, values, result.regions.tolist(), shares, strict=True)
        )
    )
    return sorted(found, key=lambda box: -box.value)


def members(boxes: list[Box]) -> list[Box]:
    """The boxes that the map selects."""
    return [box for box in boxes if box.value > MEMBER]


def lit(boxes: list[Box]) -> list[Box]:
    """The boxes to highlight, lowest value first, so that the highest is painted on top."""
    return [box for box in reversed(boxes) if box.value >= VISIBLE]


def summary(boxes: list[Box], length: int) -> str:
    """A caption for a map, such as `dog 0.98, cat 0.71, +3`, cut to about `length` characters."""
    if not (found := members(boxes)):
        return f"none; at best {boxes[0].value:.2f}" if boxes else "no regions"
    for count in range(len(found), 0, -1):
        rest = [f"+{len(found) - count}"] if count < len(found) else []
        if len(line := ", ".join([*map(str, found[:count]), *rest])) <= length:
            break
    return line


def fitted(result: Result, side: int) -> tuple[int, int]:
    """The image's width and height when its longer side is `side`."""
    width, height = result.size or result.pixels.shape[1::-1]  # the encoder may have seen a square
    scale = side / max(height, width)
    return max(1, round(width * scale)), max(1, round(height * scale))


def photograph(result: Result, side: int) -> Image.Image:
    """The result's image, scaled so that its longer side is `side`."""
    return Image.fromarray(result.pixels).resize(fitted(result, side), Image.Resampling.LANCZOS)
