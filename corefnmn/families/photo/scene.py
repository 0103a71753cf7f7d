"""One photograph, encoded once, with all that has been worked out about it since."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from corefnmn.backbones.embedders import Describer
from corefnmn.families.photo import nouns
from corefnmn.families.photo.finding import Finder
from corefnmn.families.photo.regions import Regions
from corefnmn.families.photo.steering import SteeredVqa
from nmn_lang.backend.calls import Images

WHOLE = "whole picture"  # the name of the position that holds what has no box


@dataclass(frozen=True, kw_only=True)
class Scene(Images):
    """An encoded photograph, as a batch of one. It caches its detections, answers and crops.

    Its positions are its regions, and with `has_whole` one more: the whole picture. Without that, a
    photograph with no regions has one position of padding.
    """

    photo: Image.Image
    regions: Regions
    has_whole: bool
    finder: Finder
    vqa: SteeredVqa
    describer: Callable[[], Describer] | None  # it is loaded when it is first needed
    _detected: dict[str, Tensor] = field(default_factory=dict)
    _crops: dict[int, Tensor] = field(default_factory=dict)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each position's noun, at its widest: "cup" is more often right than "paper cup"."""
        best = self.regions.nouns.argmax(1).tolist()
        return *(nouns.NOUNS[nouns.families()[i]] for i in best), *[WHOLE] * self.has_whole

    def name_of(self, position: int) -> str:
        """What to call a position in a question, if the program has no word for it."""
        return self.names[position] if position < len(self.regions) else "picture"

    def as_map(self, of_regions: Tensor) -> Tensor:
        """A value for each region [.., regions], and 0 for the position after them: [.., N]."""
        return pad(of_regions, (0, self.features.shape[1] - len(self.regions)))

    def of_regions(self, a: Tensor) -> Tensor:
        """A map [.., N] without the position after the regions."""
        return a[..., : len(self.regions)]

    def detect(self, text: str) -> Tensor:  # [N]
        """Each region's probability of being what the text names, by the detector alone."""
        if (phrase := nouns.phrase(text)) not in self._detected:
            self._detected[phrase] = self.as_map(self.finder.find(self.regions, phrase))
        return self._detected[phrase]

    def crop(self, region: int) -> Tensor:
        """The describer's vector for a position's pixels."""
        assert self.describer is not None
        if region not in self._crops:
            box, (width, height) = self.boxes[0, region].tolist(), self.photo.size
            x0, y0 = min(width - 1, int(box[0] * width)), min(height - 1, int(box[1] * height))
            x1, y1 = max(x0 + 1, round(box[2] * width)), max(y0 + 1, round(box[3] * height))
            self._crops[region] = self.describer().embed_image(self.photo.crop((x0, y0, x1, y1)))
        return self._crops[region]
