"""A photograph to its regions, by the pretrained detector."""

from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import pad

from corefnmn.families.photo import nouns, regions
from corefnmn.families.photo.finding import Finder
from corefnmn.families.photo.pretrained import Describer, Detector
from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.settings import Settings
from corefnmn.io.images import Picture


class PhotoEncoder(nn.Module):
    """Encodes a photograph as a `Scene`.

    The pretrained networks are not submodules, so that nothing trains or saves them.
    """

    queries: Tensor  # the detector's, for the listed nouns

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings, self.detector = settings, Detector(settings.detector)
        self._describers: list[Describer] = []  # one, once a Describe has needed it
        self.register_buffer("queries", self.detector.queries(nouns.NOUNS, keep=True), False)

    def forward(self, picture: Picture) -> Scene:
        features, boxes = self.detector.detect(picture.pixels)
        found, device = regions.group(features, boxes, self.queries, self.settings), boxes.device
        padding = 0, 0, 0, int(not len(found))
        return Scene(
            features=pad(found.looks, padding)[None],
            boxes=pad(found.boxes, padding)[None],
            valid=None if len(found) else torch.zeros(1, 1, dtype=torch.bool, device=device),
            pixels=torch.from_numpy(picture.pixels)[None].to(device),
            photo=Image.fromarray(picture.pixels),
            regions=found,
            finder=Finder(self.detector, self.settings),
            describer=self.describer,
        )

    def describer(self) -> Describer:
        """The network that Describe uses, which is loaded on first use."""
        if not self._describers:
            describer = Describer(self.settings.describer)
            describer.net.to(self.queries.device)
            self._describers.append(describer)
        return self._describers[0]

    def _apply(self, fn: Any, recurse: bool = True) -> Self:
        """So that `to`, `cuda` and `cpu` move the pretrained networks too."""
        for pretrained in (self.detector, *self._describers):
            pretrained.net._apply(fn)
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self
