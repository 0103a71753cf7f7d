"""Checks what a caller gives an `Executor`, and turns it into what a plan runs on."""

from collections.abc import Sequence, Sized
from typing import Any

import torch
from torch import Tensor

from nmn_lang.backend.calls import Images
from nmn_lang.errors import NmnError


def image_batch(
    features: Tensor,
    *,
    boxes: Tensor | None,
    valid: Tensor | None,
    pixels: Tensor | Sequence[Any] | None,
) -> Images:
    """Boxes that are not given have the width 0, which `Calls.boxes` reports if they are read."""
    if not (isinstance(features, Tensor) and features.ndim == 3 and features.shape[1]):
        hint = "for a CNN's [B, D, H, W], give features.flatten(2).mT"
        raise NmnError(f"features must be a tensor [B, N, D], not {describe(features)}", hint=hint)
    if not features.is_floating_point():
        raise NmnError(f"features must be floats, not {features.dtype}")
    count, positions = features.shape[:2]
    if boxes is None:
        boxes = features.new_zeros(1, positions, 0)
    else:
        _require_shape("boxes", boxes, (count, positions, 4), (1, positions, 4), (positions, 4))
        boxes = boxes.to(features).reshape(-1, positions, 4)
    if valid is not None:
        _require_shape("valid", valid, (count, positions))
        valid = valid.to(features.device, torch.bool)
    if pixels is not None and not (isinstance(pixels, Sized) and len(pixels) == count):
        raise NmnError(f"pixels must hold {count} images, one for each row of features")
    return Images(features, boxes, valid, pixels)


def require_one_each(programs: object, images: int) -> None:
    """Raise `NmnError` unless there is a program for each image."""
    if isinstance(programs, str) or not isinstance(programs, Sequence):
        hint = "to run one program on all, write [program] * len(features)"
        raise NmnError("programs must be a list, with one for each row of features", hint=hint)
    if len(programs) != images:
        raise NmnError(
            f"the number of programs is {len(programs)}, but features has {images} rows",
            hint="give one program for each row; a program may hold several rounds",
        )


def describe(value: object) -> str:
    return str(list(value.shape)) if isinstance(value, Tensor) else type(value).__name__


def _require_shape(name: str, value: object, *shapes: tuple[int, ...]) -> None:
    if not (isinstance(value, Tensor) and value.shape in shapes):
        raise NmnError(f"{name} must be a tensor {list(shapes[0])}, not {describe(value)}")
