"""JPEG's loss, simulated in tensor operations: a codec would take each image to the host."""

import io
from functools import cache

import numpy as np
import torch
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

_BLOCK = 8
_UNIT = 2 * _BLOCK  # a block of chroma covers this many pixels
_TO_YCC = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))


def compressed(planes: Tensor, quality: Tensor) -> Tensor:
    """RGB images [B, 3, H, W], from 0 to 255, after JPEG compression at `quality` [B]."""
    height, width = planes.shape[2:]
    if height % _UNIT or width % _UNIT:
        whole = pad(planes, (0, -width % _UNIT, 0, -height % _UNIT), "replicate")
        return compressed(whole, quality)[..., :height, :width]
    to_ycc, to_rgb, steps = _tables(planes.device)
    steps = steps.index_select(0, quality)
    ycc = _mixed(to_ycc, planes - 128)
    luma = _quantised(ycc[:, :1], steps[:, :1])
    chroma = _quantised(avg_pool2d(ycc[:, 1:], 2), steps[:, 1:])
    chroma = interpolate(chroma, planes.shape[2:], mode="bilinear")
    return (_mixed(to_rgb, torch.cat([luma, chroma], 1)) + 128).clamp(0, 255)


def _mixed(matrix: Tensor, planes: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(planes), 3, 3), planes.flatten(2)).view_as(planes)


def _quantised(planes: Tensor, steps: Tensor) -> Tensor:
    down, across = (_cosines(side, planes.device) for side in planes.shape[2:])
    steps = steps.repeat(1, 1, len(down) // _BLOCK, len(across) // _BLOCK)
    kept = (down @ planes @ across.T / steps).round() * steps
    return (down.T @ kept @ across).clamp(-128, 127)


@cache
def _cosines(side: int, device: torch.device) -> Tensor:
    """The cosine transform of each block along one axis."""
    k = np.arange(_BLOCK)
    block = np.cos(np.outer(k, k + 0.5) * np.pi / _BLOCK)
    block /= np.linalg.norm(block, axis=1, keepdims=True)
    return torch.from_numpy(np.kron(np.eye(side // _BLOCK), block)).float().to(device)


@cache
def _tables(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The colour transforms, and Pillow's quantisation tables [quality, luma or chroma, 8, 8]."""
    steps = []
    for quality in range(101):
        encoded = io.BytesIO()
        Image.new("RGB", (1, 1)).save(encoded, "JPEG", quality=quality)
        steps.append(list(JpegImageFile(io.BytesIO(encoded.getvalue())).quantization.values()))
    to_ycc, table = torch.tensor(_TO_YCC), torch.tensor(steps).view(-1, 2, _BLOCK, _BLOCK)
    return to_ycc.to(device), to_ycc.inverse().to(device), table.float().to(device)
