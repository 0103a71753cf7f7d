"""One photograph, encoded once, with all that has been worked out about it since."""

from collections.abc import Callable
from dataclasses import dataclass, field

from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from corefnmn.families.photo import nouns
from corefnmn.families.photo.finding import Finder
from corefnmn.families.photo.pretrained import Describer
from corefnmn.families.photo.regions import Regions
from nmn_lang.backend.calls import Calls, Images


@dataclass(frozen=True, kw_only=True)
class Scene(Images):
    """An encoded photograph, as a batch of one. It caches its Finds and its crops.

    A photograph with no regions has one position, of padding.
    """

    photo: Image.Image
    regions: Regions
    finder: Finder
    describer: Callable[[], Describer]  # it is loaded when it is first needed
    _found: dict[str, Tensor] = field(default_factory=dict)
    _crops: dict[int, Tensor] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """Each region's noun, at its widest: "cup" is more often right than "paper cup"."""
        best = self.regions.nouns.argmax(1).tolist()
        return tuple(nouns.NOUNS[nouns.families()[i]] for i in best)

    def find(self, text: str) -> Tensor:  # [N]
        """Each region's probability of being what the text names."""
        if (phrase := nouns.phrase(text)) not in self._found:
            chances = self.finder.find(self.regions, phrase)
            self._found[phrase] = pad(chances, (0, self.features.shape[1] - len(chances)))
        return self._found[phrase]

    def crop(self, region: int) -> Tensor:
        """The describer's vector for a region's pixels."""
        if region not in self._crops:
            box, (width, height) = self.regions.boxes[region].tolist(), self.photo.size
            x0, y0 = min(width - 1, int(box[0] * width)), min(height - 1, int(box[1] * height))
            x1, y1 = max(x0 + 1, round(box[2] * width)), max(y0 + 1, round(box[3] * height))
            self._crops[region] = self.describer().embed_image(self.photo.crop((x0, y0, x1, y1)))
        return self._crops[region]


def scene_of(calls: Calls) -> tuple[Scene, list[str]]:
    """The photograph that these calls are about, and each call's text."""
    scene = calls.images
    assert isinstance(scene, Scene)
    return scene, [text or "" for text in calls.strings]
