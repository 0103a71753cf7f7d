"""A photograph to its regions, by the detector, and to the VQA network's tokens."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import pad

from corefnmn.families.photo import nouns, regions
from corefnmn.families.photo.finding import Finder
from corefnmn.families.photo.pretrained import Describer, Detector, PretrainedNetwork
from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.settings import Settings
from corefnmn.families.photo.steering import SteeredVqa
from corefnmn.families.photo.vqa import Vqa

Pixels = NDArray[np.uint8]


class PhotoEncoder(nn.Module):
    """Encodes a photograph as a `Scene`.

    The pretrained networks are not submodules, so that nothing trains or saves them. All but the
    detector are loaded when they are first needed.
    """

    queries: Tensor  # the detector's, for the listed nouns

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings, self.detector = settings, Detector(settings.detector, bf16=settings.bf16)
        self.register_buffer("queries", self.detector.queries(nouns.NOUNS, keep=True), False)

    @cached_property
    def vqa(self) -> Vqa:
        vqa = Vqa(self.settings.vqa, bf16=self.settings.bf16)
        vqa.net.to(self.queries.device)
        return vqa

    @cached_property
    def describer(self) -> Describer:
        assert self.settings.describer is not None
        describer = Describer(self.settings.describer)
        describer.net.to(self.queries.device)
        return describer

    def forward(self, pixels: Pixels, *, on_disk: bool = False) -> Scene:
        """With `on_disk` the networks' outputs are kept in the user's cache, 2 MB for a photo."""
        features, corners = _outputs(self.detector, self.detector.detect, pixels, on_disk)
        found = regions.group(features, corners, self.queries, self.settings)
        has_whole = not self.settings.detector_alone
        padding, valid = (0, 0, 0, int(has_whole or not len(found))), None
        boxes = pad(found.boxes, padding)
        if has_whole:
            boxes[-1, 2:] = 1
        elif not len(found):
            valid = torch.zeros(1, 1, dtype=torch.bool, device=boxes.device)
        vqa = SteeredVqa(partial(self._encode_for_vqa, pixels, on_disk), boxes)
        if has_whole and not on_disk:  # nearly every program will need it
            vqa.encode()
        return Scene(
            features=pad(found.looks, padding)[None],
            boxes=boxes[None],
            valid=valid,
            pixels=torch.from_numpy(pixels)[None].to(boxes.device),
            photo=Image.fromarray(pixels),
            regions=found,
            has_whole=has_whole,
            finder=Finder(self.detector, self.settings),
            vqa=vqa,
            describer=None if self.settings.describer is None else lambda: self.describer,
        )

    def _encode_for_vqa(self, pixels: Pixels, on_disk: bool) -> tuple[Vqa, Tensor]:
        (tokens,) = _outputs(self.vqa, lambda x: (self.vqa.encode_image(x),), pixels, on_disk)
        return self.vqa, tokens

    def _apply(self, fn: Any, recurse: bool = True) -> Self:
        """So that `to`, `cuda` and `cpu` move the pretrained networks too."""
        for loaded in vars(self).values():
            if isinstance(loaded, PretrainedNetwork):
                loaded.net._apply(fn)
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self


def _outputs(
    network: PretrainedNetwork,
    encode: Callable[[Pixels], tuple[Tensor, ...]],
    pixels: Pixels,
    on_disk: bool,
) -> tuple[Tensor, ...]:
    if not on_disk:
        return encode(pixels)
    key = repr(pixels.shape).encode() + pixels.tobytes()
    kept = network.cached(key, lambda: {str(i): part for i, part in enumerate(encode(pixels))})
    return tuple(kept[name] for name in sorted(kept))
