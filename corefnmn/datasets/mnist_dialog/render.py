"""Scenes to pixels.

With the digit's mask m in [0, 1], a pixel is background · (1 - m) + color · m². The style `stroke`
first multiplies the background by 1 - (the 3x3 maximum of m). text/digits.py has the palette.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from corefnmn.text.digits import ATTRIBUTES, BACKGROUNDS, CELL_PIXELS, COLORS, IMAGE_PIXELS, SIDE

_STROKE = ATTRIBUTES["style"].index("stroke")


def render(ink: Tensor, cells: Tensor, is_linear: Tensor | None = None) -> Tensor:
    """Digits [B, 16, 28, 28] in [0, 1] and attributes [B, 16, 4] -> [B, 112, 112, 3] uint8.

    The data set's digits darken towards their edges. Those that `is_linear` [B, 16] marks fade into
    the background instead, as drawn text does.
    """
    _, color, background, style = cells.long().unbind(-1)
    inks, papers = _palette(ink.device)
    colors, backgrounds = inks[color], papers[background]  # [B, 16, 3]
    outline = _spread(ink) * (style == _STROKE)[..., None, None]
    cover = ink**2 if is_linear is None else torch.where(is_linear[..., None, None], ink, ink**2)
    shares = torch.stack([(1 - outline) * (1 - ink), cover], dim=2).flatten(3)
    planes = (torch.stack([backgrounds, colors], dim=3) @ shares).round_().to(torch.uint8)
    planes = planes.view(-1, SIDE, SIDE, 3, CELL_PIXELS, CELL_PIXELS).permute(3, 0, 1, 4, 2, 5)
    pixels = torch.stack(planes.unbind(), dim=-1)
    return pixels.reshape(-1, IMAGE_PIXELS, IMAGE_PIXELS, 3)


@cache
def _palette(device: torch.device) -> Tensor:
    return torch.tensor([list(COLORS.values()), list(BACKGROUNDS.values())]).float().to(device)


def _spread(ink: Tensor) -> Tensor:
    """The 3x3 maximum, by shifts: on a CPU, max_pool2d is far slower on single channels."""
    wide = pad(ink, (1, 1, 1, 1))
    rows = wide[..., :-2].maximum(wide[..., 1:-1]).maximum(wide[..., 2:])
    return rows[..., :-2, :].maximum(rows[..., 1:-1, :]).maximum(rows[..., 2:, :])
