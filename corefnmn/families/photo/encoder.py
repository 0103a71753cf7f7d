"""A photograph to its regions, by the detector, and to the VQA network's tokens."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import pad

from corefnmn.backbones.embedders import Describer, Detector, PretrainedNetwork
from corefnmn.backbones.on_demand import OnDemand
from corefnmn.families.photo import nouns, regions
from corefnmn.families.photo.finding import Finder
from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.settings import Settings
from corefnmn.families.photo.steering import SteeredVqa
from corefnmn.families.photo.vqa import Vqa

Pixels = NDArray[np.uint8]


class PhotoEncoder(nn.Module):
    """Encodes a photograph as a `Scene`. Only the detector is loaded at once."""

    queries: Tensor  # the detector's, for the listed nouns

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self._detector = OnDemand(partial(Detector, settings.detector, bf16=settings.bf16))
        self._vqa = OnDemand(partial(Vqa, settings.vqa, bf16=settings.bf16))
        name = settings.describer
        self._describer = None if name is None else OnDemand(partial(Describer, name))
        self.register_buffer("queries", self.detector.queries(nouns.NOUNS, keep=True), False)

    @property
    def detector(self) -> Detector:
        return self._detector.get()

    @property
    def vqa(self) -> Vqa:
        return self._vqa.get()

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
            describer=None if self._describer is None else self._describer.get,
        )

    def _encode_for_vqa(self, pixels: Pixels, on_disk: bool) -> tuple[Vqa, Tensor]:
        (tokens,) = _outputs(self.vqa, lambda x: (self.vqa.encode_image(x),), pixels, on_disk)
        return self.vqa, tokens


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
