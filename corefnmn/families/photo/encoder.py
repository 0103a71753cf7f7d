"""Photographs to their regions, by the detector, and to the VQA network's tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import pad

from corefnmn.backbones.embedders import Describer, Detector, Pixels, PretrainedNetwork
from corefnmn.backbones.on_demand import OnDemand
from corefnmn.families.photo import nouns, regions
from corefnmn.families.photo.finding import Finder
from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.settings import Settings
from corefnmn.families.photo.steering import SteeredVqa
from corefnmn.families.photo.vqa import Vqa


class PhotoEncoder(nn.Module):
    """Encodes photographs as `Scene`s. Each network is loaded when it is first needed."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self._detector = OnDemand(partial(Detector, settings.detector, bf16=settings.bf16))
        self._vqa = OnDemand(partial(Vqa, settings.vqa, bf16=settings.bf16))
        name = settings.describer
        self._describer = None if name is None else OnDemand(partial(Describer, name))

    @property
    def detector(self) -> Detector:
        return self._detector.get()

    @property
    def vqa(self) -> Vqa:
        return self._vqa.get()

    def forward(self, photos: Sequence[Pixels], *, on_disk: bool = False) -> list[Scene]:
        """The detector runs now, and the VQA network when one of the photos is first asked about.

        With `on_disk` the networks' outputs are kept in the user's cache, 2 MB for a photo.
        """
        detected = _outputs(self.detector, self.detector.detect, photos, on_disk)
        queries = self.detector.queries(nouns.NOUNS, keep=True)
        tokens = _VqaTokens(self._vqa, photos, on_disk)
        return [
            self._scene(
                photos[place],
                regions.group(features, corners, queries, self.settings),
                partial(tokens.of_photo, place),
            )
            for place, (features, corners) in enumerate(detected)
        ]

    def _scene(
        self, pixels: Pixels, found: regions.Regions, for_vqa: Callable[[], tuple[Vqa, Tensor]]
    ) -> Scene:
        has_whole = not self.settings.detector_alone
        padding, valid = (0, 0, 0, int(has_whole or not len(found))), None
        boxes = pad(found.boxes, padding)
        if has_whole:
            boxes[-1, 2:] = 1
        elif not len(found):
            valid = torch.zeros(1, 1, dtype=torch.bool, device=boxes.device)
        return Scene(
            features=pad(found.looks, padding)[None],
            boxes=boxes[None],
            valid=valid,
            pixels=torch.from_numpy(pixels)[None].to(boxes.device),
            photo=Image.fromarray(pixels),
            regions=found,
            has_whole=has_whole,
            finder=Finder(self.detector, self.settings),
            vqa=SteeredVqa(for_vqa, boxes),
            describer=None if self._describer is None else self._describer.get,
        )


@dataclass
class _VqaTokens:
    """A batch of photos as the VQA network sees them. All are encoded when one is first needed."""

    network: OnDemand[Vqa]
    photos: Sequence[Pixels]
    on_disk: bool

    def of_photo(self, place: int) -> tuple[Vqa, Tensor]:
        return self.network.get(), self._encoded[place][0]

    @cached_property
    def _encoded(self) -> list[tuple[Tensor, ...]]:
        vqa = self.network.get()
        return _outputs(vqa, lambda *given: (vqa.encode_image(*given),), self.photos, self.on_disk)


def _outputs(
    network: PretrainedNetwork,
    encode: Callable[..., tuple[Tensor, ...]],
    photos: Sequence[Pixels],
    on_disk: bool,
) -> list[tuple[Tensor, ...]]:
    """Each photo's share of what `encode` gives for them. The cache on disk takes one at a time."""
    if not on_disk:
        return list(zip(*(part.chunk(len(photos)) for part in encode(*photos)), strict=True))

    def cached(pixels: Pixels) -> tuple[Tensor, ...]:
        key = repr(pixels.shape).encode() + pixels.tobytes()
        kept = network.cached(key, lambda: {str(i): part for i, part in enumerate(encode(pixels))})
        return tuple(kept[name] for name in sorted(kept))

    return list(map(cached, photos))
