"""The photo model as a `Model`: it runs, asks, holds dialogs and saves as the others do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from corefnmn import files
from corefnmn.cautions import Subject
from corefnmn.config import ModelConfig
from corefnmn.dialog import Dialog
from corefnmn.encoder import Encoder
from corefnmn.folder import CONFIG
from corefnmn.images import ImageLike, Picture, read_image
from corefnmn.model import Model, Runner
from corefnmn.photo import attributes, cautions, nouns, regions, settings
from corefnmn.photo.dialog import PhotoDialog, interviewed, labeller
from corefnmn.photo.finding import Finder
from corefnmn.photo.library import PhotoLibrary
from corefnmn.photo.networks import Describer, Detector
from corefnmn.photo.scene import Scene
from corefnmn.photo.vocabulary import PhotoVocabulary
from corefnmn.prompts import Sentence
from corefnmn.results import Result, Round
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.backend.execute import Heard, execute
from nmn_lang.backend.join import join
from nmn_lang.backend.packing import moved
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import Table

_LONGEST_SIDE = 1024  # pixels; a larger photograph is scaled down as it is read
_WITHOUT_NOUNS = {"Relocate", "Describe", "Exist", "Count"}


class PhotoModel(Model):
    """The pretrained networks are no submodules: nothing trains them, and nothing saves them."""

    learns = False
    images_at_once = 1

    def __init__(self, chosen: settings.Settings, device: torch.device) -> None:
        self.settings, self.detector = chosen, Detector(chosen.detector)
        self._describer = cache(partial(Describer, chosen.describer))
        size, most = self.detector.size, chosen.most_regions
        config = ModelConfig(
            feature_size=size - 1, text_size=size, regions=max(2, most), digit_grids=False
        )
        super().__init__(config, PhotoVocabulary())
        self.detector.net.to(device)
        self._nouns = self.detector.queries(nouns.NOUNS, keep=True)

    def _build(self) -> None:
        self.encoder, self.library = Encoder(self.config), PhotoLibrary(self.config.text_size)
        self.generator = self.baseline = None

    def dialog(self, image: ImageLike) -> Dialog:
        return PhotoDialog(self, self.picture(image))

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        files.refuse_to_overwrite(Path(folder) / CONFIG, force)
        settings.write(Path(folder) / CONFIG, self.settings)

    def picture(self, image: ImageLike) -> Picture:
        return read_image(image, _LONGEST_SIDE)

    def look(self, pictures: Sequence[Picture]) -> Scene:
        (picture,), device = pictures, self.device
        self.detector.net.to(device)  # as the model may have been moved
        features, boxes = self.detector.detect(picture.pixels)
        found = regions.group(features, boxes, self._nouns.to(device), self.settings)
        rows = 0, 0, 0, int(not len(found))
        return Scene(
            pad(found.looks, rows)[None],
            pad(found.boxes, rows)[None],
            None if len(found) else torch.zeros(1, 1, dtype=torch.bool, device=device),
            photo=Image.fromarray(picture.pixels),
            regions=found,
            finder=Finder(self.detector, self.settings),
            describer=partial(self._describer_on, device),
        )

    def trace(
        self,
        tables: Sequence[Table],
        images: Images,
        done: tuple[Table, Trace] | None = None,
        given: Tensor | None = None,
        answers: Tensor | None = None,
        asked: Sequence[Sentence | None] = (),
    ) -> Trace:
        """The pool hears no answers: a subject's map says all that Refer needs."""
        batch, (table, earlier) = join(tables), done or (None, None)
        self.adopt(argument.signature.name for argument in batch.arguments)
        plan, given = moved((schedule(batch, in_turn=True, done=table), given), self.device)
        phrases = [
            nouns.phrase(text) if text and signature.name not in _WITHOUT_NOUNS else nouns.ANYTHING
            for signature, text in batch.arguments
        ]
        scene = replace(_scene(images), texts=[text or "" for _, text in batch.arguments])
        texts = self.detector.queries(phrases)
        unheard = Heard(texts[:1] * 0, lambda contexts: contexts[:, 0].long() * 0)
        return execute(plan, self.library, scene, texts, unheard, earlier, given)

    def map_shape(self, images: Images) -> tuple[int, ...]:
        return (len(_scene(images).regions),)

    def blank(self, picture: Picture, images: Images | None = None) -> Result:
        scene, size = _scene(images), picture.size or picture.pixels.shape[1::-1]
        boxes = scene.regions.boxes.cpu().numpy() * np.array(size * 2, np.float32)
        bare = super().blank(picture)
        return replace(bare, regions=boxes, region_names=scene.names, size=picture.size)

    def answers_of(self, module: str, text: str | None) -> Sequence[str]:
        is_ours = module == "Describe" and module not in self.library.own
        asked = attributes.question(text or "") if is_ours else None
        return self.vocabulary.answers if asked is None else asked.answers

    def doubts(
        self, rounds: Sequence[Round], subjects: Sequence[Subject], images: Images
    ) -> Iterator[str]:
        return cautions.about_rounds(rounds, _scene(images))

    def _interview(self, questions: Sequence[str], caption: str | None) -> Runner:
        labeller()  # so that its absence is told before any image is encoded
        return partial(interviewed, self, questions, caption)

    def _describer_on(self, device: torch.device) -> Describer:
        describer = self._describer()
        describer.net.to(device)
        return describer


def _scene(images: Images | None) -> Scene:
    assert isinstance(images, Scene)
    return images
